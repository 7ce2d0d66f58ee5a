// What the driver asks of an algorithm. Work is cut into boxes of output pixels and panels of
// output channels; a task is one box for a range of panels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fused_quant/isa.h"
#include "kernels/convolution/table.h"
#include "ops/convolution/epilogue.h"
#include "ops/convolution/filters.h"
#include "ops/convolution/pack.h"
#include "ops/convolution/problem.h"
#include "ops/convolution/stager.h"

namespace fused_quant::convolution {

struct Task {
  Box box;
  int64_t first_panel;
  int64_t end_panel;
  // If not, this worker's scratch still holds what its last task derived from them.
  bool new_box;
  bool new_size;
  const std::byte* input;  // The whole tensor.
  const std::byte* other;  // The second operand of a matrix product.
  std::byte* output;       // The box's first pixel.
  Extent output_strides;
  std::byte* scratch;
  const Epilogue& epilogue;
  std::byte* epilogue_scratch;
};

// The cost model's view of one box.
struct BoxCost {
  double prepare;       // Cycles spent once for the box.
  double panel;         // Cycles for each panel, with its weights in cache.
  double panel_bytes;   // Of weights.
  double stalling = 0;  // The share of reloading them that no product overlaps.
};

class Algorithm {
 public:
  Algorithm(std::string algorithm_name, const Problem& problem, Isa isa,
            const kernels::DotKernels& dot, DType staged, const Panels& panels);
  virtual ~Algorithm() = default;

  const std::string& name() const { return name_; }
  const Problem& problem() const { return problem_; }
  Isa isa() const { return isa_; }
  const Panels& panels() const { return panels_; }
  const StagedForm& form() const { return form_; }

  // Boxes run best as multiples of this.
  virtual Extent granule() const { return {1, 1, 1, 1}; }
  // The share of its allowance of cache that a box would take.
  virtual double cache_share(const Extent& box) const = 0;
  virtual BoxCost cost(const Extent& box) const = 0;
  // If not, a planar output is written with adjacent channels first, and transposed.
  virtual bool writes_planes() const { return false; }
  // Whether its kernels can end only in a ByteEpilogue.
  virtual bool needs_byte_epilogue() const { return false; }
  // Whether all that it derives from a box's size is tables of its pixels in order. Those of a
  // longer box then serve for one that stops short.
  virtual bool lists_pixels() const { return false; }
  // Whether it has room for boxes up to half as long again as it was prepared for, along the
  // columns.
  virtual bool stretches() const { return false; }
  // The input that the kernels take for real zero.
  virtual int32_t zero_point() const { return form_.zero_point; }

  virtual int64_t table_bytes() const { return 0; }
  int64_t scratch_bytes() const { return scratch_.size(); }
  virtual void run(const Task& task) const = 0;

 protected:
  const kernels::ConvolutionKernels& kernels() const { return kernels_; }
  const kernels::DotKernels& dot_kernels() const { return dot_; }

  // Cycles for `steps` steps of one panel, and for requantizing one pixel of it.
  double tile_cycles(const kernels::TileKernels& tiles, int64_t pixels, double steps) const;
  double finish_cycles() const;

  int64_t reserve(int64_t bytes) { return scratch_.reserve(bytes); }
  int64_t reserve_offsets(int64_t count) { return reserve(count * int64_t{sizeof(int64_t)}); }
  static int64_t* offsets_at(const Task& task, int64_t place) {
    return reinterpret_cast<int64_t*>(task.scratch + place);
  }
  std::byte* output_of(const Task& task, const Panel& panel) const {
    return task.output + panel.first * output_bytes_;
  }

 private:
  std::string name_;
  Problem problem_;
  Isa isa_;
  const kernels::ConvolutionKernels& kernels_;
  const kernels::DotKernels& dot_;
  StagedForm form_;
  Panels panels_;
  int64_t output_bytes_;
  WorkspaceLayout scratch_;
};

// One whose weights are constant, and so are packed when planning.
class PackingAlgorithm : public Algorithm {
 public:
  using Algorithm::Algorithm;

  // Packs the weights and lays out the scratch memory. Unsupported if the result could be inexact.
  virtual Status prepare(const Filters& filters, const Extent& largest_box) = 0;

 protected:
  // `format` must tell apart all the `terms` that this algorithm can give for these filters.
  Status pack_weights(const Filters& filters, const std::string& format, const FilterSource& source,
                      const Terms& terms);
  // The weights of a panel from one of its steps on.
  const std::byte* weights(int64_t index, const Panel& panel, int64_t step = 0) const {
    return weights_->data() + index * panel_bytes_ + step * panel.vectors * vector_bytes_;
  }

 private:
  int64_t vector_bytes_ = 0;  // Of one step's weights.
  int64_t panel_bytes_ = 0;
  PackedWeights weights_;
};

using Algorithms = std::vector<std::unique_ptr<PackingAlgorithm>>;

// Each adds those of its variants that suit the problem, given a dot product that does.
void propose_gemm(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                  Algorithms& found);
void propose_lanewise(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                      Algorithms& found);
void propose_narrow(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                    Algorithms& found);
void propose_planar(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                    Algorithms& found);
void propose_sliding(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                     Algorithms& found);
void propose_winograd(const Problem& problem, Isa isa, const kernels::DotKernels& dot,
                      Algorithms& found);

// Its cost is for an input of which this share is not 0.
void propose_sparse(const Problem& problem, Isa isa, double density, Algorithms& found);

// Step offsets are int32.
Status check_step_reach(int64_t bytes);

}  // namespace fused_quant::convolution
