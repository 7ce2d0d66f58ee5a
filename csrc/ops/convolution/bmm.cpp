// Batched matrix products on the convolution's GEMM kernels. The second operand is known only at
// run time, so each task packs one panel of it at a time. Bytes are staged as words less their
// zero point, which leaves the sums in need of no correction.
#include <algorithm>
#include <limits>
#include <optional>

#include "fused_quant/convolution.h"
#include "ops/convolution/driver.h"
#include "ops/convolution/edges.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

using namespace convolution;

constexpr double kAllowance = 256 << 10;

// [batch, pixels, channels], with the batch as rows.
Problem as_pixels(const CheckedOperand& operand) {
  const Tensor& tensor = operand.tensor;
  const int64_t element = element_size(tensor.dtype);
  Problem problem{.channels = {.group_inputs = tensor.sizes[2]},
                  .input = {tensor.dtype, tensor.strides[2] * element},
                  .zero_point = operand.quantization.zero_point()};
  for (const int i : {0, 1}) {
    problem.axes[kRows + i] = {.input = tensor.sizes[i],
                               .output = tensor.sizes[i],
                               .input_stride = tensor.strides[i] * element};
  }
  return problem;
}

class MatrixProduct final : public Algorithm {
 public:
  MatrixProduct(const Problem& problem, const Problem& other, Isa isa,
                const kernels::DotKernels& dot, const Panels& panels)
      : Algorithm(join("bmm_", dot.name), problem, isa, dot, dot.input, panels),
        step_count_(ceil_div(problem.channels.group_inputs, dot.depth)),
        other_box_{1, 1, 1, step_count_ * dot.depth},
        // Rows past the last are padding, which stages as zero.
        other_(other, StagedForm(other.input.dtype, other.zero_point, dot.weight), other_box_,
               panels.width()) {}

  Extent granule() const override { return {1, 1, 1, 24}; }

  double cache_share(const Extent& box) const override {
    if (box[kRows] > 1) return std::numeric_limits<double>::infinity();
    return static_cast<double>(stager_for(box).staged_bytes() + 16 * volume(box)) / kAllowance;
  }

  BoxCost cost(const Extent& box) const override {
    return {stager_for(box).cycles(kernels()),
            2 * other_.cycles(kernels()) +
                tile_cycles(dot_kernels().gemm, volume(box), static_cast<double>(step_count_)) +
                static_cast<double>(volume(box)) * finish_cycles(),
            0};
  }

  Status lay_out(const Extent& largest_box) {
    stager_ = stager_for(largest_box);
    FQ_TRY(check_step_reach(stager_->staged_bytes()));
    staged_ = reserve(stager_->scratch_bytes());
    staged_other_ = reserve(other_.scratch_bytes());
    packed_ = reserve(other_.staged_bytes() + 2 * kernels::kMaxVectorBytes);
    input_offsets_ = reserve_offsets(volume(largest_box));
    output_offsets_ = reserve_offsets(volume(largest_box));
    FQ_ASSIGN(steps_, Buffer<int32_t>::allocate(step_count_));
    for (int64_t i = 0; i < step_count_; ++i) {
      steps_[i] = static_cast<int32_t>(i * step_bytes(dot_kernels()));
    }
    return {};
  }

  void run(const Task& task) const override {
    if (task.new_size) {
      fill_offsets(task.box.size, stager_->input_strides().outputs,
                   offsets_at(task, input_offsets_));
      fill_offsets(task.box.size, task.output_strides, offsets_at(task, output_offsets_));
    }
    if (task.new_box) {
      stager_->stage(isa(), task.input, task.box, {0, problem().channels.inputs()},
                     task.scratch + staged_);
    }
    for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
      Panel panel = panels()[index];
      panel.vectors = panels().vectors();
      task.epilogue.run(dot_kernels(), dot_kernels().gemm, panel,
                        {.input = task.scratch + staged_,
                         .input_offsets = offsets_at(task, input_offsets_),
                         .steps = steps_.data(),
                         .step_count = step_count_,
                         .weights = pack_panel(task, panel),
                         .out = {output_of(task, panel), offsets_at(task, output_offsets_),
                                 volume(task.box.size), panel.channels}},
                        task.epilogue_scratch);
    }
  }

 private:
  Stager stager_for(const Extent& box) const {
    return {problem(), form(), box, problem().channels.inputs()};
  }

  const std::byte* pack_panel(const Task& task, const Panel& panel) const {
    std::byte* staged = task.scratch + staged_other_;
    other_.stage(isa(), task.other, {{0, 0, task.box.origin[kRows], 0}, other_box_},
                 {panel.first, panel.channels}, staged);
    if (dot_kernels().slice == 1) return staged;
    const int64_t row = other_.strides()[kColumns];
    dot_kernels().interleave[0][panel.vectors - 1]({.lines = {{staged, 0}, {staged + row, 0}},
                                                    .rows = 1,
                                                    .source_pixel_stride = 2 * row,
                                                    .source_bytes = row,
                                                    .readable = other_.scratch_bytes(),
                                                    .pixels = {0, step_count_, 0},
                                                    .destination = task.scratch + packed_,
                                                    .pixel_stride = 2 * row,
                                                    .repeats = 1});
    return task.scratch + packed_;
  }

  int64_t step_count_;
  Extent other_box_;
  Stager other_;
  std::optional<Stager> stager_;
  Buffer<int32_t> steps_;
  // Places in the scratch memory.
  int64_t staged_ = 0;
  int64_t staged_other_ = 0;
  int64_t packed_ = 0;
  int64_t input_offsets_ = 0;
  int64_t output_offsets_ = 0;
};

bool sums_integers(const CheckedOperand& inp, const CheckedOperand& other) {
  const bool centred = element_size(inp.tensor.dtype) == 1 ||
                       (inp.tensor.dtype == DType::int16 && inp.quantization.zero_point() == 0);
  const Quantization& columns = other.quantization;
  return centred && inp.quantization.per_tensor() && element_size(other.tensor.dtype) == 1 &&
         columns.zero_points.size() == 1 && (columns.per_tensor() || columns.axis == 2);
}

Result<std::shared_ptr<const Operation>> make_product(
    const Edges& edges, Isa isa, int threads,
    std::shared_ptr<const IntegerResult> integer_result = nullptr) {
  const CheckedOperand& inp = edges.input(0);
  const CheckedOperand& other = edges.input(1);
  const CheckedOperand& out = edges.output();
  const bool integer = inp.quantization.quantized;
  const auto& kernels = targets::kernels_for<kernels::ConvolutionKernels>(isa);
  const auto& dot = *std::ranges::find(kernels.dots, integer ? DType::int16 : DType::float32,
                                       &kernels::DotKernels::input);
  const int64_t element = element_size(out.tensor.dtype);
  Problem problem = as_pixels(inp);
  problem.channels.group_outputs = out.tensor.sizes[2];
  problem.output = {out.tensor.dtype, out.tensor.strides[2] * element};
  for (const int i : {0, 1})
    problem.axes[kRows + i].output_stride = out.tensor.strides[i] * element;
  const Panels panels(1, out.tensor.sizes[2], kernels.lanes, dot.gemm.max_vectors);
  auto algorithm = std::make_shared<MatrixProduct>(problem, as_pixels(other), isa, dot, panels);
  const Tiling tiling = choose_tiling(*algorithm, {.threads = threads});
  FQ_TRY(algorithm->lay_out(tiling.box));

  const int64_t largest_product = int64_t{algorithm->form().largest} * 255;
  const auto sum = [&](int64_t column) {
    return ChannelSum{.unit = double{inp.quantization.scale()} * other.quantization.scale(column),
                      .bound = largest_product * inp.tensor.sizes[2]};
  };
  FQ_ASSIGN(
      Epilogue epilogue,
      Epilogue::make(kernels, {out.tensor.sizes[2], sum, integer, 0, largest_product,
                               out.tensor.dtype, out.quantization, std::move(integer_result)}));
  return std::shared_ptr<const Operation>(
      std::make_shared<Driver>(Choice{std::move(algorithm), tiling}, std::move(epilogue),
                               std::vector{inp.tensor, other.tensor}, out.tensor));
}

}  // namespace

Result<Plan> plan_bmm(const Operand& inp, const Operand& other, const Output& out,
                      const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_ASSIGN(const CheckedOperand left, check_operand("inp", inp));
  FQ_ASSIGN(const CheckedOperand right, check_operand("other", other));
  const Dims& a = inp.tensor.sizes;
  const Dims& b = other.tensor.sizes;
  FQ_REQUIRE(a.size() == 3 && b.size() == 3 && a[0] == b[0] && a[2] == b[1],
             "inp and other must have sizes [B, M, K] and [B, K, N], got ", a, " and ", b);
  FQ_REQUIRE_AS(unsupported, std::max(a[2], b[2]) <= kMaxFilterSize, "inp has ", a[2],
                " columns and other has ", b[2], "; the most is ", kMaxFilterSize);
  const Dims sizes = {a[0], a[1], b[2]};
  FQ_ASSIGN(const CheckedOperand result, check_output(out, sizes, false));

  Edges edges({left, right}, result, isa, options.threads);
  if (result.tensor.numel() == 0) return edges.plan({});
  for (const size_t i : {0, 1}) {
    const Tensor& tensor = edges.input(i).tensor;
    if (sums_integers(left, right) || tensor.dtype == DType::float32) continue;
    FQ_TRY(edges.replace_input(i, {contiguous(DType::float32, tensor.sizes), {}}));
  }
  if (!result.quantization.per_tensor() && result.quantization.axis != 2) {
    FQ_TRY(edges.replace_output({contiguous(DType::float32, sizes), {}}));
  }
  FQ_ASSIGN(auto product, make_product(edges, isa, options.threads));
  return edges.plan({{std::move(product), 0, 0}});
}

Result<Plan> convolution::plan_integer_bmm(const CheckedOperand& inp, const CheckedOperand& other,
                                           const IntegerOutput& output,
                                           const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  Edges edges({inp, other}, output.out, isa, options.threads);
  if (output.out.tensor.numel() == 0) return edges.plan({});
  FQ_ASSIGN(auto product, make_product(edges, isa, options.threads, output.result));
  return edges.plan({{std::move(product), 0, 0}});
}

}  // namespace fused_quant
