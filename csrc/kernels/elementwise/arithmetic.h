// The elementwise formulas, on runs of floats and on runs of bytes.
#pragma once

#include <cstdint>

#include "kernels/byte_lanes.h"
#include "kernels/convert.h"
#include "kernels/elementwise/family.h"

namespace fused_quant::kernels {

// Calls body(function), where function(a, b) is a binary formula on vectors.
template <class Body>
FQ_INLINE void visit_binary(Formula formula, float alpha, Body body) {
  if (formula == Formula::add) return body([](auto a, auto b) FQ_INLINE_LAMBDA { return a + b; });
  if (formula == Formula::mul) return body([](auto a, auto b) FQ_INLINE_LAMBDA { return a * b; });
  body([alpha](auto a, auto b) FQ_INLINE_LAMBDA { return a + alpha * b; });
}

template <class S>
void compute_run(Formula formula, float alpha, const float* first, const float* second, float* out,
                 int64_t count) {
  using F32 = typename S::F32;
  const auto run = [&](auto function) FQ_INLINE_LAMBDA {
    for_each_piece<S::kLanes>(count, [&](int64_t start, int64_t length) FQ_INLINE_LAMBDA {
      const F32 value =
          function(load_lanes<S>(first + start, length), load_lanes<S>(second + start, length));
      store_packed<S>(out + start, value, length);
    });
  };
  switch (formula) {
    case Formula::identity:
      return run([](F32 a, F32) FQ_INLINE_LAMBDA { return a; });
    case Formula::relu:
      return run([](F32 a, F32) FQ_INLINE_LAMBDA { return max(F32{}, a); });
    case Formula::hardswish:
      return run([](F32 a, F32)
                     FQ_INLINE_LAMBDA { return a * min(max(a + 3, F32{}), splat<F32>(6)) / 6; });
    default:
      return visit_binary(formula, alpha, run);
  }
}

// The same roundings as dequantize_run, compute_run and quantize_run, without leaving registers.
template <class S>
void combine_bytes(const ByteArithmetic& arithmetic, const uint8_t* first, const uint8_t* second,
                   uint8_t* out, int64_t count, int64_t period) {
  using F32 = typename S::F32;
  const ByteReader<S> first_reader(arithmetic.first);
  const ByteReader<S> second_reader(arithmetic.second);
  const ByteWriter<S> writer(arithmetic.out);
  const float first_scale = arithmetic.first_scale;
  const float second_scale = arithmetic.second_scale;
  const float reciprocal = arithmetic.reciprocal;
  const int64_t whole = count - count % S::kBytes;
  visit_binary(arithmetic.formula, arithmetic.alpha, [&](auto function) FQ_INLINE_LAMBDA {
    F32 others[4];
    const auto read_others = [&](const uint8_t* bytes) FQ_INLINE_LAMBDA {
      second_reader.all_centred(bytes, others);
      unroll<4>([&](int quarter) FQ_INLINE_LAMBDA { others[quarter] *= second_scale; });
    };
    const auto combine = [&](const uint8_t* bytes) FQ_INLINE_LAMBDA {
      F32 values[4];
      first_reader.all_centred(bytes, values);
      return writer.narrow_all([&](int64_t quarter) FQ_INLINE_LAMBDA {
        return function(values[quarter] * first_scale, others[quarter]) * reciprocal;
      });
    };
    if (period == 0) {
      for (int64_t i = 0; i < whole; i += S::kBytes) {
        read_others(second + i);
        store(out + i, combine(first + i));
      }
    }
    for (int64_t phase = 0; phase < min(period, whole); phase += S::kBytes) {
      read_others(second + phase);
      for (int64_t i = phase; i < whole; i += period) store(out + i, combine(first + i));
    }
    if (whole < count) {
      uint8_t rest[2][S::kBytes];
      store(rest[0], S::load_partial(first + whole, count - whole));
      store(rest[1], S::load_partial(second + whole, count - whole));
      read_others(rest[1]);
      S::store_partial(out + whole, combine(rest[0]), count - whole);
    }
  });
}

// Rows past an index's own see it as negative and give 0, so the differences add up to its row.
template <class S>
FQ_INLINE typename S::U8 look_up_by_shuffles(const ByteTable& table, typename S::U8 bytes) {
  using U8 = typename S::U8;
  U8 index = bytes & 0x7F;
  U8 low{};
  U8 high{};
  unroll<8>([&](int row) FQ_INLINE_LAMBDA {
    low ^= S::shuffle_bytes(load<U8>(table.differences[row]), index);
    high ^= S::shuffle_bytes(load<U8>(table.differences[row + 8]), index);
    index -= 16;
  });
  return as<typename S::I8>(bytes) < 0 ? high : low;
}

template <class S>
void look_up_bytes(const ByteTable& table, const uint8_t* source, uint8_t* out, int64_t count) {
  if constexpr (requires { S::can_look_up(); }) {
    if (S::can_look_up()) return S::look_up(table.values, source, out, count);
  }
  if constexpr (requires(typename S::U8 bytes) { S::shuffle_bytes(bytes, bytes); }) {
    for_each_piece<S::kBytes>(count, [&](int64_t start, int64_t length) FQ_INLINE_LAMBDA {
      const auto value = look_up_by_shuffles<S>(table, load_up_to<S>(source + start, length));
      store_up_to<S>(out + start, value, length);
    });
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = table.values[source[i]];
  }
}

}  // namespace fused_quant::kernels
