// Along each axis the result is three segments: before, inside and after. Every combination of
// segments is a box that one strided copy or fill makes.
#include <algorithm>
#include <array>
#include <vector>

#include "base/errors.h"
#include "base/layout.h"
#include "fused_quant/arrange.h"
#include "ops/conversion.h"
#include "ops/copy.h"
#include "ops/sequence.h"

namespace fused_quant {
namespace {

struct PaddedAxis {
  int64_t size = 0;
  int64_t before = 0;
  int64_t after = 0;

  int64_t padded() const { return before + size + after; }
  // What is left of the input after negative padding.
  int64_t kept() const { return size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0); }
};

// Outputs [begin, end) take the inputs origin + step * output.
struct Segment {
  int64_t begin;
  int64_t end;
  int64_t origin;
  int64_t step;
  bool inside = false;
};

std::array<Segment, 3> segments_of(const PaddedAxis& axis, PadMode mode) {
  const auto& [size, before, after] = axis;
  const int64_t begin = std::clamp<int64_t>(before, 0, axis.padded());
  const int64_t end = std::clamp<int64_t>(before + size, 0, axis.padded());
  const Segment inside{begin, end, -before, 1, true};
  const auto with = [&](int64_t first_origin, int64_t last_origin, int64_t step) {
    return std::array{Segment{0, begin, first_origin, step}, inside,
                      Segment{end, axis.padded(), last_origin, step}};
  };
  if (mode == PadMode::reflect) return with(before, before + 2 * (size - 1), -1);
  if (mode == PadMode::circular) return with(axis.kept() - before, -axis.kept() - before, 1);
  return with(0, size - 1, 0);
}

Result<std::vector<PaddedAxis>> check_padding(const PadOptions& padding, const Dims& sizes) {
  const Dims& pad = padding.pad;
  FQ_REQUIRE(padding.mode <= PadMode::circular, "mode is unknown");
  FQ_REQUIRE(pad.size() % 2 == 0 && pad.size() <= 2 * sizes.size(),
             "pad must have two values for each of at most ", sizes.size(), " axes, got ", pad);
  for (const int64_t amount : pad) {
    FQ_REQUIRE(amount >= -kMaxGeometry && amount <= kMaxGeometry, "pad is too large: ", pad);
  }
  std::vector<PaddedAxis> axes;
  for (size_t index = 0; index < sizes.size(); ++index) {
    const size_t pair = 2 * (sizes.size() - 1 - index);
    const PaddedAxis axis = pair < pad.size() ? PaddedAxis{sizes[index], pad[pair], pad[pair + 1]}
                                              : PaddedAxis{sizes[index]};
    FQ_REQUIRE(axis.padded() >= 0, "pad is ", pad, ", which removes more than there is of inp, ",
               "whose sizes are ", sizes);
    const int64_t widest = std::max(axis.before, axis.after);
    const bool has_sources = padding.mode == PadMode::constant || widest <= 0 ||
                             (padding.mode == PadMode::reflect && widest < axis.size) ||
                             (padding.mode == PadMode::replicate && axis.size > 0) ||
                             (padding.mode == PadMode::circular && widest <= axis.kept());
    FQ_REQUIRE(has_sources, "pad is ", pad, ", which is more than this mode can take from inp, ",
               "whose sizes are ", sizes);
    axes.push_back(axis);
  }
  return axes;
}

// A view of each tensor.
struct Box {
  Tensor from;
  CheckedOperand to;
  Place source = Place::input();
  Place destination = Place::output();

  Box narrowed(size_t axis, const Segment& segment) const {
    const int64_t element = element_size(from.dtype);
    const int64_t first = segment.origin + segment.step * segment.begin;
    Box part{from, to, source + first * from.strides[axis] * element,
             destination + segment.begin * to.tensor.strides[axis] * element};
    part.from.sizes[axis] = part.to.tensor.sizes[axis] = segment.end - segment.begin;
    part.from.strides[axis] *= segment.step;
    return part;
  }
};

struct PadPlanner {
  const std::vector<PaddedAxis>& axes;
  const PadOptions& padding;
  Isa isa;
  int threads;
  Sequence& sequence;

  // Adds the steps for a box that is still whole from `axis` on.
  Status cover(const Box& box, size_t axis) const {
    if (axis == axes.size()) {
      sequence.add_step(make_copy(box.from, box.to.tensor, isa, threads), {box.source},
                        {box.destination});
      return {};
    }
    for (const Segment& segment : segments_of(axes[axis], padding.mode)) {
      if (segment.begin == segment.end) continue;
      const Box part = box.narrowed(axis, segment);
      if (segment.inside || padding.mode != PadMode::constant) {
        FQ_TRY(cover(part, axis + 1));
      } else {
        FQ_ASSIGN(auto fill,
                  make_constant_fill(static_cast<float>(padding.value), part.to, isa, threads));
        sequence.add_step(std::move(fill), {}, {part.destination});
      }
    }
    return {};
  }
};

}  // namespace

Result<Plan> plan_pad(const Operand& inp, const PadOptions& padding, const Output& out,
                      const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_ASSIGN(const CheckedOperand input, check_operand("inp", inp));
  FQ_ASSIGN(const auto axes, check_padding(padding, inp.tensor.sizes));
  Dims sizes(axes.size());
  std::ranges::transform(axes, sizes.begin(), &PaddedAxis::padded);
  FQ_ASSIGN(const CheckedOperand output, check_output(out, sizes, is_channels_last(inp.tensor)));

  const Conversions conversions = Conversions::for_moving(input, output);
  auto sequence = std::make_shared<Sequence>();
  sequence->inputs = {conversions.input().tensor};
  sequence->outputs = {conversions.output().tensor};
  sequence->kernel = join("pad/", name(isa));
  const PadPlanner planner{axes, padding, isa, options.threads, *sequence};
  FQ_TRY(planner.cover({conversions.input().tensor, conversions.output()}, 0));
  return conversions.around(std::move(sequence), isa, options.threads);
}

}  // namespace fused_quant
