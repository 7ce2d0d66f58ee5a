// The formula that turns sums into results, the same on every instruction set:
//   clamp(round_half_even(float32(sum + offset) * multiplier + addend) + zero_point)
// The product and the addition are fused, and so are rounded once.
#pragma once

#include <cstdint>
#include <utility>

#include "kernels/convert.h"
#include "kernels/convolution/table.h"

namespace fused_quant::kernels {

template <class S>
FQ_INLINE typename S::I32 whole_steps(typename S::I32 sum, typename S::F32 multiplier,
                                      typename S::F32 addend) {
  return S::round(S::multiply_add(convert<typename S::F32>(sum), multiplier, addend));
}

// A panel's multipliers and addends, for a loop that has registers to spare for them.
template <class S, int Vectors>
struct Scales {
  FQ_INLINE explicit Scales(const ByteEpilogue& epilogue) {
    unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
      multiplier[v] = load<typename S::F32>(epilogue.multiplier + v * S::kLanes);
      addend[v] = load<typename S::F32>(epilogue.addend + v * S::kLanes);
    });
  }

  typename S::F32 multiplier[Vectors];
  typename S::F32 addend[Vectors];
};

template <int First, class V, int... Lanes>
FQ_INLINE V rotate_down(V value, std::integer_sequence<int, Lanes...> /*lanes*/) {
  return __builtin_shufflevector(value, value, (First + Lanes) % sizeof...(Lanes)...);
}

FQ_INLINE ByteEpilogue from_channel(ByteEpilogue epilogue, int64_t channel) {
  epilogue.offset += channel;
  epilogue.multiplier += channel;
  epilogue.addend += channel;
  return epilogue;
}

// Whether saturating to uint8 is all the clamping that is needed.
FQ_INLINE bool is_plain(const ByteEpilogue& epilogue) {
  return (epilogue.min | epilogue.flip | (epilogue.max ^ UINT8_MAX)) == 0;
}

template <class U8>
FQ_INLINE U8 clamp_and_flip(U8 bytes, const ByteEpilogue& epilogue) {
  return min(max(bytes, splat<U8>(epilogue.min)), splat<U8>(epilogue.max)) ^ epilogue.flip;
}

// Requantizes a tile in registers. Four vectors narrow into one, so narrow tiles share it among
// several pixels. `scales` is a Scales or a FixedPointScales, or else the epilogue again.
template <class S, int Rows, int Vectors, class AnyScales>
FQ_INLINE void store_bytes(typename S::I32 (&sums)[Rows][Vectors], const AnyScales& scales,
                           const ByteEpilogue& epilogue, const Destination& shared_out,
                           int64_t first_pixel) {
  using U8 = typename S::U8;
  using F32 = typename S::F32;
  unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
    unroll<Rows>([&](int r) FQ_INLINE_LAMBDA {
      if constexpr (requires { &AnyScales::rescale; }) {
        sums[r][v] = scales.rescale(sums[r][v], v);
      } else {
        constexpr int64_t kStride = S::kBytes / sizeof(scales.addend[0]);
        sums[r][v] = whole_steps<S>(sums[r][v], load<F32>(&scales.multiplier[v * kStride]),
                                    load<F32>(&scales.addend[v * kStride]));
      }
    });
  });
  constexpr int kShared = 4 / Vectors;
  constexpr int kWidth = Vectors * S::kLanes;
  // Each choice is made once for the whole tile. After a ReLU, the first two have nothing to do.
  U8 bytes[ceil_div(Rows, kShared)];
  const auto narrow = [&](bool adds) FQ_INLINE_LAMBDA {
    unroll<ceil_div(Rows, kShared)>([&](int batch) FQ_INLINE_LAMBDA {
      const auto part = [&](int i) FQ_INLINE_LAMBDA {
        return sums[min(batch * kShared + min(i / Vectors, kShared - 1), Rows - 1)][i % Vectors];
      };
      bytes[batch] = S::narrow_to_bytes(part(0), part(1), part(2), part(3),
                                        splat<typename S::I16>(epilogue.zero_point), adds);
    });
  };
  if (epilogue.zero_point == 0) [[likely]] {
    narrow(false);
  } else {
    narrow(true);
  }
  if (!is_plain(epilogue)) [[unlikely]] {
    unroll<ceil_div(Rows, kShared)>(
        [&](int batch) FQ_INLINE_LAMBDA { bytes[batch] = clamp_and_flip(bytes[batch], epilogue); });
  }
  const Destination out = shared_out;
  const int64_t* const offsets = opaque(out.offsets + first_pixel);
  const auto store_rows = [&](bool whole) FQ_INLINE_LAMBDA {
    unroll<Rows>([&](auto r) FQ_INLINE_LAMBDA {
      const auto pixel = rotate_down<r % kShared * kWidth / 4>(
          as<typename S::I32>(bytes[r / kShared]), std::make_integer_sequence<int, S::kLanes>{});
      std::byte* destination = out.data + offsets[r];
      if (whole) {
        std::memcpy(destination, &pixel, kWidth);
      } else {
        S::store_partial(destination, as<U8>(pixel), out.channels);
      }
    });
  };
  if (Vectors != 3 && out.channels == kWidth) [[likely]] {
    store_rows(true);
  } else {
    store_rows(false);
  }
}

// int32 sums in memory to bytes.
template <class S, int Vectors, class AnyScales = Scales<S, Vectors>>
void finish_bytes(const FinishJob& shared_job) {
  using I32 = typename S::I32;
  // Local copies, which no store to the output can change.
  const FinishJob job = shared_job;
  const ByteEpilogue epilogue = *job.epilogue;
  const AnyScales scales(epilogue);
  I32 offset[Vectors];
  unroll<Vectors>([&](int v) FQ_INLINE_LAMBDA {
    offset[v] = load<I32>(static_cast<const int32_t*>(job.offset) + v * S::kLanes);
  });
  int64_t pixel = 0;
  const auto finish_rows = [&]<int Rows>() FQ_INLINE_LAMBDA {
    for (; pixel + Rows <= job.out.pixels; pixel += Rows) {
      I32 sums[Rows][Vectors];
      unroll<Rows * Vectors>([&](int i) FQ_INLINE_LAMBDA {
        const auto* row =
            static_cast<const std::byte*>(job.sums) + (pixel + i / Vectors) * job.sum_stride;
        sums[i / Vectors][i % Vectors] =
            load<I32>(row + i % Vectors * S::kBytes) + offset[i % Vectors];
      });
      store_bytes<S>(sums, scales, epilogue, job.out, pixel);
    }
  };
  if constexpr (Vectors < 3) finish_rows.template operator()<4 / Vectors>();
  finish_rows.template operator()<1>();
}

// Calls body(pixel, float32(sum + offset)) for one vector of channels of each pixel.
template <class S, class Body>
FQ_INLINE void for_each_sum(const FinishJob& job, int64_t channel, const Body& body) {
  using F32 = typename S::F32;
  using Wide = Vector<int64_t, S::kLanes>;
  const auto* sums =
      static_cast<const std::byte*>(job.sums) + channel * (job.sum_type == DType::int64 ? 8 : 4);
  const auto offset = load<typename S::I32>(static_cast<const int32_t*>(job.offset) +
                                            (job.one_channel ? 0 : channel));
  for (int64_t pixel = 0; pixel < job.out.pixels; ++pixel, sums += job.sum_stride) {
    F32 sum = load<F32>(sums);
    if (job.sum_type == DType::int32) {
      sum = convert<F32>(as<typename S::I32>(sum) + offset);
    } else if (job.sum_type == DType::int64) [[unlikely]] {
      Wide total;
      Wide wide_offset;
      std::memcpy(&total, sums, sizeof(Wide));
      std::memcpy(&wide_offset, static_cast<const int64_t*>(job.offset) + channel, sizeof(Wide));
      sum = __builtin_convertvector(total + wide_offset, F32);
    }
    body(pixel, sum);
  }
}

// Sums of any type to results of any type.
template <class S>
void finish(const FinishJob& shared_job) {
  using F32 = typename S::F32;
  const FinishJob job = shared_job;
  visit_stored(job.out_type, [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
    for (int64_t c = 0; c < job.out.channels; c += S::kLanes) {
      const int64_t constants = job.one_channel ? 0 : c;
      const auto multiplier = load<F32>(job.multiplier + constants);
      const auto addend = load<F32>(job.addend + constants);
      const auto zero_point = load<typename S::I32>(job.zero_point + constants);
      const int64_t count = min<int64_t>(S::kLanes, job.out.channels - c);
      for_each_sum<S>(job, c, [&](int64_t pixel, F32 sum) FQ_INLINE_LAMBDA {
        T* out = reinterpret_cast<T*>(job.out.data + job.out.offsets[pixel]) + c;
        const F32 real = S::multiply_add(sum, multiplier, addend);
        if constexpr (std::is_integral_v<T>) {
          store_lanes<S>(out, round_and_clamp<S, T>(real, zero_point, job.min, job.max), count);
        } else {
          store_reals<S>(out, real, count);
        }
      });
    }
  });
}

template <class S>
void add_to_totals(const int32_t* sums, int64_t* totals, int64_t count) {
  constexpr int kHalf = S::kLanes / 2;
  using Totals = Vector<int64_t, kHalf>;
  for (int64_t i = 0; i < count; i += kHalf) {
    store(totals + i,
          load<Totals>(totals + i) + convert<Totals>(load<Vector<int32_t, kHalf>>(sums + i)));
  }
}

}  // namespace fused_quant::kernels
