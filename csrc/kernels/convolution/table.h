// The convolution kernels of one instruction set.
#pragma once

#include <cstdint>

#include "fused_quant/tensor.h"
#include "kernels/convolution/jobs.h"
#include "kernels/convolution/sparse_jobs.h"
#include "kernels/convolution/winograd_jobs.h"

namespace fused_quant::kernels {

constexpr int kMaxDots = 6;

template <class Job>
using Kernel = void (*)(const Job&);

// One kernel for each width of panel, up to `max_vectors`.
struct TileKernels {
  int max_vectors;
  int rows[kMaxVectors];
  Kernel<TileJob> run[kMaxVectors];
};

// A way to multiply and add.
struct DotKernels {
  const char* name;
  DType input;       // uint8, int8, int16 or float32.
  DType weight;      // int8, int16 or float32.
  int depth;         // Products per channel in one step.
  int slice;         // How many of their weights adjoin.
  int least_weight;  // If not 0, a lower one could wrap.
  // If not 0, pairs of products from this many steps are added in 16 bits. The number of steps
  // must be a multiple of it, and the weights must prove that nothing saturates.
  int run;
  float cycles;  // For one step of one vector.
  TileKernels gemm;
  TileKernels lanewise;
  Kernel<TileJob> planar;  // May be null.
  int planar_vectors;
  Kernel<InterleaveJob> interleave[2][kMaxVectors];  // By whether it widens, then by width.
};

struct WinogradKernels {
  Kernel<WinogradInputJob> input;
  Kernel<WinogradOutputJob> output;
  Kernel<WinogradOutputJob> output_bytes;
};

struct CrossedKernels {
  DotKernels dot;  // For the format of the weights, and the cost.
  bool (*pays)();  // Whether this processor gains by them. Null if there are none.
  // From products to `sums` in the form of the terms, for F(2x2) and F(4x4).
  Kernel<WinogradOutputJob> transform_terms[2];
  // By the tiles in a block, and for a panel of just one vector with the most.
  Kernel<CrossedJob> multiply[kMostCrossedRows - kLeastCrossedRows + 1];
  Kernel<CrossedJob> multiply_one_vector;
};

struct SparseKernels {
  DotKernels dot;  // For the format of the weights.
  // What one entry of a list takes on this processor, or 0 if it cannot run these kernels.
  // Null if there are none.
  float (*entry_cycles)();
  Kernel<ListJob> list;
  Kernel<SparseJob> multiply[2];  // By the strips of 64 channels in a panel.
};

struct ConvolutionKernels {
  int lanes;
  float cycles_per_op;  // For a simple vector instruction.
  float cache_bytes;    // The second-level cache that such processors usually have.
  int dot_count;
  DotKernels dots[kMaxDots];
  Kernel<StageJob> stage;
  Kernel<StageJob> stage_widened;
  Kernel<StackJob> stack;
  Kernel<SpreadJob> spread;
  Kernel<NarrowJob> narrow[3];  // For one, two and four pixels to a vector. May be null.
  Kernel<SlidingJob> slide[2];  // By the stride of the rows. May be null.
  WinogradKernels winograd2;
  WinogradKernels winograd4;
  CrossedKernels crossed;
  SparseKernels sparse;
  Kernel<FinishJob> finish_bytes[kMaxVectors];
  Kernel<FinishJob> finish;
  // totals[i] += sums[i], for a whole number of vectors.
  void (*add_to_totals)(const int32_t* sums, int64_t* totals, int64_t count);
};

// The kernels that end in TOSA's rescale. Programs that do not use it link none of them.
struct FixedPointKernels {
  struct Tiles {
    // Each runs whole tiles alone, and returns the first pixel left over.
    int64_t (*run[kMaxVectors])(const TileJob&);
  };

  Tiles tiles[kMaxDots][2];  // As ConvolutionKernels::dots, for GEMM and then lanewise.
  Kernel<FinishJob> finish_bytes[kMaxVectors];
};

}  // namespace fused_quant::kernels
