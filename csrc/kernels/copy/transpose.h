// Transposition. Shuffles are cheap only within 16-byte blocks, so each block of a register works
// on a square tile of its own. Ragged edges are covered by tiles that overlap their neighbours.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/elements.h"
#include "kernels/copy/family.h"
#include "kernels/copy/runs.h"
#include "simd/vector.h"

namespace fused_quant::kernels {

constexpr int kBlockBytes = 16;

template <class T>
constexpr int kTileSide = kBlockBytes / sizeof(T);

// Where the blocks of a register lie in memory, when they step along one axis of a plane.
template <class S, class T>
struct Blocks {
  static constexpr int kCount = S::kBytes / kBlockBytes;
  static constexpr int kItems = kCount * kTileSide<T>;
  using U8 = typename S::U8;

  int64_t offsets[kCount];

  // Tiles that would cross the end of the axis are moved back.
  FQ_INLINE Blocks(int64_t size, int64_t stride) {
    unroll<kCount>([&](int block) FQ_INLINE_LAMBDA {
      offsets[block] = min<int64_t>(block * kTileSide<T>, size - kTileSide<T>) * stride;
    });
  }

  template <bool Adjacent>
  FQ_INLINE U8 read(const std::byte* source) const {
    if constexpr (Adjacent || kCount == 1) {
      return load<U8>(source);
    } else {
      return S::load_blocks(source, offsets);
    }
  }
  template <bool Adjacent>
  FQ_INLINE void write(std::byte* destination, U8 value) const {
    if constexpr (Adjacent || kCount == 1) {
      store(destination, value);
    } else {
      S::store_blocks(destination, offsets, value);
    }
  }
};

// Calls body(start) for pieces of `step` items that cover [0, size).
template <class Body>
FQ_INLINE void for_each_overlapping(int64_t size, int64_t step, Body body) {
  const int64_t last = max<int64_t>(size - step, 0);
  for (int64_t start = 0; start < size; start += step) body(min(start, last));
}

// In each block, alternates the items of the low (0) or high (1) halves of a and b.
template <class T, int Half, class V, int... I>
FQ_INLINE V zip(V a, V b, std::integer_sequence<int, I...> /*items*/) {
  constexpr int kSide = kTileSide<T>;
  constexpr int kLength = sizeof...(I);
  using Items = Vector<T, kLength>;
  return as<V>(__builtin_shufflevector(
      as<Items>(a), as<Items>(b),
      (I / kSide * kSide + Half * kSide / 2 + I % kSide / 2 + I % 2 * kLength)...));
}

// Each round rotates the bits of an item's position by one, until row and column have swapped.
template <class T, int Remaining, class V, int Side>
FQ_INLINE void transpose_tiles(V (&rows)[Side]) {
  if constexpr (Remaining > 1) {
    constexpr auto kItems = std::make_integer_sequence<int, sizeof(V) / sizeof(T)>{};
    V mixed[Side];
    unroll<Side / 2>([&](int i) FQ_INLINE_LAMBDA {
      mixed[2 * i] = zip<T, 0>(rows[i], rows[i + Side / 2], kItems);
      mixed[2 * i + 1] = zip<T, 1>(rows[i], rows[i + Side / 2], kItems);
    });
    transpose_tiles<T, Remaining / 2>(mixed);
    unroll<Side>([&](int i) FQ_INLINE_LAMBDA { rows[i] = mixed[i]; });
  }
}

// Which side of a copy moves whole registers.
enum class Whole : uint8_t { loads, stores, neither };

// A register's tiles lie side by side along `wide`.
template <class S, class T, Whole Side>
void transpose_along(CopyAxis wide, CopyAxis other, CopyPlane plane, const std::byte* source,
                     std::byte* destination) {
  constexpr int kSide = kTileSide<T>;
  const Blocks<S, T> loads(wide.size, wide.source_stride);
  const Blocks<S, T> stores(wide.size, wide.destination_stride);
  for_each_overlapping(wide.size, Blocks<S, T>::kItems, [&](int64_t w) FQ_INLINE_LAMBDA {
    for_each_overlapping(other.size, kSide, [&](int64_t o) FQ_INLINE_LAMBDA {
      const std::byte* from = source + w * wide.source_stride + o * other.source_stride;
      std::byte* to = destination + w * wide.destination_stride + o * other.destination_stride;
      typename S::U8 rows[kSide];
      // The empty statements keep the compiler from holding every row's offset on the stack.
      unroll<kSide>([&](int i) FQ_INLINE_LAMBDA {
        if (i > 0) from += plane.inner.source_stride;
        asm("" : "+r"(from));
        rows[i] = loads.template read<Side == Whole::loads>(from);
      });
      transpose_tiles<T, kSide>(rows);
      unroll<kSide>([&](int i) FQ_INLINE_LAMBDA {
        if (i > 0) to += plane.outer.destination_stride;
        asm("" : "+r"(to));
        stores.template write<Side == Whole::stores>(to, rows[i]);
      });
    });
  });
}

// For planes with at least one tile each way.
template <class S, class T>
void transpose_large(const CopyPlane& plane, const std::byte* source, std::byte* destination) {
  const auto& [item_bytes, inner, outer] = plane;
  constexpr int64_t kItems = Blocks<S, T>::kItems;
  if constexpr (Blocks<S, T>::kCount > 1) {
    if (max(inner.size, outer.size) < kItems) {
      const bool along_inner = inner.size > outer.size;
      return transpose_along<S, T, Whole::neither>(
          along_inner ? inner : outer, along_inner ? outer : inner, plane, source, destination);
    }
  }
  // Rows that lie far apart may share cache sets, so each of their lines is visited only once.
  const bool far_source = inner.source_stride > outer.destination_stride;
  if (outer.size >= kItems && (far_source || inner.size < kItems)) {
    transpose_along<S, T, Whole::loads>(outer, inner, plane, source, destination);
  } else {
    transpose_along<S, T, Whole::stores>(inner, outer, plane, source, destination);
  }
}

// Whether rows this far apart all fall into the same few sets of the L1 cache.
FQ_INLINE bool rows_collide(int64_t stride) { return stride % 1024 == 0; }

// Moves the colliding rows in long runs, through a buffer whose own rows do not collide.
template <class S, class T>
void transpose_colliding(const CopyPlane& plane, const std::byte* source, std::byte* destination) {
  constexpr int64_t kItem = sizeof(T);
  constexpr int64_t kRows = 64;
  constexpr int64_t kRun = 7 * kCacheLine;
  constexpr int64_t kPitch = kRun + kCacheLine;
  alignas(kCacheLine) std::byte buffer[kRows * kPitch];
  const bool source_collides = rows_collide(plane.inner.source_stride);
  const CopyAxis across = source_collides ? plane.inner : plane.outer;
  const CopyAxis along = source_collides ? plane.outer : plane.inner;
  const int64_t rows = min(kRows, across.size);
  const int64_t length = min(kRun / kItem, along.size);
  for_each_overlapping(along.size, length, [&](int64_t a) FQ_INLINE_LAMBDA {
    for_each_overlapping(across.size, rows, [&](int64_t r) FQ_INLINE_LAMBDA {
      const std::byte* from = source + a * along.source_stride + r * across.source_stride;
      std::byte* to = destination + a * along.destination_stride + r * across.destination_stride;
      if (source_collides) {
        copy_runs<S>({length * kItem, {rows, across.source_stride, kPitch}, {}}, from, buffer);
        transpose_large<S, T>(
            {kItem, {rows, kPitch, kItem}, {length, kItem, along.destination_stride}}, buffer, to);
      } else {
        transpose_large<S, T>({kItem, {length, along.source_stride, kItem}, {rows, kItem, kPitch}},
                              from, buffer);
        copy_runs<S>({length * kItem, {rows, kPitch, across.destination_stride}, {}}, buffer, to);
      }
    });
  });
}

// For planes with one side shorter than a tile, which is padded on the stack.
template <class S, class T>
void transpose_narrow(const CopyPlane& plane, const std::byte* source, std::byte* destination) {
  constexpr int64_t kItem = sizeof(T);
  constexpr int64_t kLength = 128;
  alignas(kCacheLine) std::byte before[kLength * kBlockBytes] = {};
  alignas(kCacheLine) std::byte after[kLength * kBlockBytes];
  const auto& [item_bytes, inner, outer] = plane;
  for (int64_t i = 0; i < inner.size; i += kLength) {
    for (int64_t o = 0; o < outer.size; o += kLength) {
      const int64_t rows = min(kLength, inner.size - i);
      const int64_t columns = min(kLength, outer.size - o);
      const int64_t height = max<int64_t>(rows, kTileSide<T>);
      const int64_t width = max<int64_t>(columns, kTileSide<T>);
      copy_runs<S>({columns * kItem, {rows, inner.source_stride, width * kItem}, {}},
                   source + i * inner.source_stride + o * kItem, before);
      transpose_large<S, T>({kItem, {height, width * kItem, kItem}, {width, kItem, height * kItem}},
                            before, after);
      copy_runs<S>({rows * kItem, {columns, height * kItem, outer.destination_stride}, {}}, after,
                   destination + o * outer.destination_stride + i * kItem);
    }
  }
}

// indices[to][from] picks the bytes that block `to` takes from block `from`, when one block of each
// plane becomes `Planes` blocks of whole pixels, or the reverse.
template <class S, class T, int Planes, bool Interleave>
struct Regrouping {
  uint8_t indices[Planes][Planes][S::kBytes];

  consteval Regrouping() : indices{} {
    constexpr int kItem = sizeof(T);
    for (int to = 0; to < Planes; ++to) {
      for (int byte = 0; byte < S::kBytes; ++byte) {
        const int item = byte % kBlockBytes / kItem;
        const int mixed = to * kTileSide<T> + item;
        const int origin =
            Interleave ? mixed % Planes * kTileSide<T> + mixed / Planes : item * Planes + to;
        for (int from = 0; from < Planes; ++from) {
          indices[to][from][byte] =
              origin / kTileSide<T> == from ? origin % kTileSide<T> * kItem + byte % kItem : 0x80;
        }
      }
    }
  }
};

template <class S, class T, int Planes, bool Interleave>
static constexpr Regrouping<S, T, Planes, Interleave> kRegrouping;

// Between a few planes and densely packed pixels.
template <class S, class T, int Planes, bool Interleave>
void regroup(CopyPlane plane, const std::byte* source, std::byte* destination) {
  using U8 = typename S::U8;
  const auto& indices = kRegrouping<S, T, Planes, Interleave>.indices;
  const CopyAxis pixels = Interleave ? plane.outer : plane.inner;
  const int64_t source_step = Interleave ? plane.inner.source_stride : kBlockBytes;
  const int64_t destination_step = Interleave ? kBlockBytes : plane.outer.destination_stride;
  const Blocks<S, T> loads(pixels.size, pixels.source_stride);
  const Blocks<S, T> stores(pixels.size, pixels.destination_stride);
  const bool whole = pixels.size >= Blocks<S, T>::kItems;
  for_each_overlapping(pixels.size, Blocks<S, T>::kItems, [&](int64_t pixel) FQ_INLINE_LAMBDA {
    U8 parts[Planes];
    unroll<Planes>([&](int from) FQ_INLINE_LAMBDA {
      const std::byte* start = source + pixel * pixels.source_stride + from * source_step;
      parts[from] = Interleave && whole ? load<U8>(start) : loads.template read<false>(start);
    });
    unroll<Planes>([&](int to) FQ_INLINE_LAMBDA {
      U8 value{};
      unroll<Planes>([&](int from) FQ_INLINE_LAMBDA {
        value |= S::shuffle_bytes(parts[from], load<U8>(indices[to][from]));
      });
      std::byte* start = destination + pixel * pixels.destination_stride + to * destination_step;
      !Interleave&& whole ? store(start, value) : stores.template write<false>(start, value);
    });
  });
}

// For planes with at least one tile the long way. Returns whether it applied.
template <class S, class T, int Planes = 2>
FQ_INLINE bool try_regroup(const CopyPlane& plane, const std::byte* source,
                           std::byte* destination) {
  if constexpr (Planes <= 4 && Planes < kTileSide<T> &&
                requires(typename S::U8 bytes) { S::shuffle_bytes(bytes, bytes); }) {
    constexpr int64_t kPixelBytes = Planes * sizeof(T);
    if (plane.inner.size == Planes && plane.outer.destination_stride == kPixelBytes) {
      regroup<S, T, Planes, true>(plane, source, destination);
      return true;
    }
    if (plane.outer.size == Planes && plane.inner.source_stride == kPixelBytes) {
      regroup<S, T, Planes, false>(plane, source, destination);
      return true;
    }
    return try_regroup<S, T, Planes + 1>(plane, source, destination);
  }
  return false;
}

template <class S>
void transpose(const CopyPlane& plane, const std::byte* source, std::byte* destination) {
  const int64_t shorter = min(plane.inner.size, plane.outer.size);
  const int64_t longer = max(plane.inner.size, plane.outer.size);
  visit_unsigned(plane.item_bytes, [&]<class T>(TypeTag<T>) FQ_INLINE_LAMBDA {
    if constexpr (sizeof(T) == 1) {
      // Tiles of wider items have few enough rows to share a set.
      const bool collides =
          rows_collide(plane.inner.source_stride) || rows_collide(plane.outer.destination_stride);
      if (collides && shorter >= kTileSide<T>)
        return transpose_colliding<S, T>(plane, source, destination);
    }
    if (shorter >= kTileSide<T>) return transpose_large<S, T>(plane, source, destination);
    if (longer >= kTileSide<T> && try_regroup<S, T>(plane, source, destination)) return;
    if constexpr (kTileSide<T> > 4) {
      if (shorter >= 4 && longer >= 32) return transpose_narrow<S, T>(plane, source, destination);
    }
    const CopyPlane swapped{plane.item_bytes, plane.outer, plane.inner};
    copy_runs<S>(plane.inner.size == longer ? plane : swapped, source, destination);
  });
}

}  // namespace fused_quant::kernels
