// Copying and filling runs of bytes. A ragged end is covered by a move that overlaps the last.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/elements.h"
#include "kernels/copy/family.h"
#include "simd/vector.h"

namespace fused_quant::kernels {

using namespace simd;

// By value, so that stores of bytes do not force the strides to be read again.
template <class Move>
FQ_INLINE void for_each_item(CopyPlane plane, const std::byte* source, std::byte* destination,
                             Move move) {
  for (int64_t o = 0; o < plane.outer.size; ++o) {
    const std::byte* from = source + o * plane.outer.source_stride;
    std::byte* to = destination + o * plane.outer.destination_stride;
    for (int64_t i = 0; i < plane.inner.size; ++i) {
      move(from + i * plane.inner.source_stride, to + i * plane.inner.destination_stride);
    }
  }
}

// For items of at most 2 * Piece bytes.
template <class S, int Piece>
void copy_short_runs(const CopyPlane& plane, const std::byte* source, std::byte* destination) {
  const int64_t last = plane.item_bytes - Piece;
  using Bytes = Vector<uint8_t, Piece>;
  if (last == 0) {
    for_each_item(plane, source, destination,
                  [](const std::byte* from, std::byte* to)
                      FQ_INLINE_LAMBDA { store(to, load<Bytes>(from)); });
  } else if (last > 0) {
    for_each_item(plane, source, destination,
                  [last](const std::byte* from, std::byte* to) FQ_INLINE_LAMBDA {
                    store(to, load<Bytes>(from));
                    store(to + last, load<Bytes>(from + last));
                  });
  } else if constexpr (Piece > 1) {
    copy_short_runs<S, Piece / 2>(plane, source, destination);
  }
}

template <class S>
void copy_runs(const CopyPlane& plane, const std::byte* source, std::byte* destination) {
  constexpr int64_t kWorthACall = 32 * S::kBytes;
  const int64_t bytes = plane.item_bytes;
  if (bytes <= 2 * S::kBytes) return copy_short_runs<S, S::kBytes>(plane, source, destination);
  for_each_item(plane, source, destination,
                [bytes](const std::byte* from, std::byte* to) FQ_INLINE_LAMBDA {
                  if (bytes >= kWorthACall) {
                    std::memcpy(to, from, bytes);
                    return;
                  }
                  const int64_t last = bytes - S::kBytes;
                  for (int64_t i = 0; i < last; i += S::kBytes) {
                    store(to + i, load<typename S::U8>(from + i));
                  }
                  store(to + last, load<typename S::U8>(from + last));
                });
}

template <class S, class T>
void fill_runs_of(const CopyPlane& plane, const std::byte* source, std::byte* destination) {
  const int64_t bytes = plane.inner.size * plane.item_bytes;
  for_each_item({bytes, plane.outer, {}}, source, destination,
                [bytes](const std::byte* from, std::byte* to) FQ_INLINE_LAMBDA {
                  const auto value =
                      as<typename S::U8>(splat<Vector<T, S::kBytes / sizeof(T)>>(load<T>(from)));
                  if (bytes < S::kBytes) return S::store_partial(to, value, bytes);
                  const int64_t last = bytes - S::kBytes;
                  for (int64_t i = 0; i < last; i += S::kBytes) store(to + i, value);
                  store(to + last, value);
                });
}

template <class S>
void fill_runs(const CopyPlane& plane, const std::byte* source, std::byte* destination) {
  visit_unsigned(plane.item_bytes, [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
    fill_runs_of<S, T>(plane, source, destination);
  });
}

}  // namespace fused_quant::kernels
