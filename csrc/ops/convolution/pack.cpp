#include "ops/convolution/pack.h"

#include "base/elements.h"

namespace fused_quant::convolution {
namespace {

// The bound of PairDot: terms 0 and 1 of `run` steps share a 16-bit lane, and so do 2 and 3.
bool pairs_fit(const float* filter, const Terms& terms, int64_t run) {
  constexpr float kMost = 128;
  for (int64_t block = 0; block < std::ssize(terms); block += 4 * run) {
    for (const int64_t lane : {0, 2}) {
      float positive = 0;
      float negative = 0;
      for (int64_t i = 0; i < 2 * run; ++i) {
        const float weight = filter[terms[block + i / 2 * 4 + lane + i % 2]];
        positive += std::max(weight, 0.0F);
        negative += std::max(-weight, 0.0F);
      }
      if (positive > kMost || negative > kMost) return false;
    }
  }
  return true;
}

template <class T>
void scatter(const float* filter, const Terms& terms, int64_t depth, int64_t step_stride, T* out) {
  const int32_t* const end = terms.data() + terms.size();
  for (const int32_t* term = terms.data(); term != end; term += depth, out += step_stride) {
    for (int64_t i = 0; i < depth; ++i) out[i] = static_cast<T>(filter[term[i]]);
  }
}

}  // namespace

FilterSource plain_source(const Filters& filters, const kernels::DotKernels& dot) {
  return {filters.size(),
          [&filters, real = is_floating(dot.weight)](int64_t channel, float* values) {
            filters.read(channel, real, values);
          }};
}

Result<PackedWeights> pack(const FilterSource& source, const Terms& terms, const Panels& panels,
                           const kernels::DotKernels& dot) {
  const int64_t element = element_size(dot.weight);
  const int64_t panel_bytes = std::ssize(terms) * panels.width() * element;
  FQ_ASSIGN(auto packed, Buffer<std::byte>::allocate(saturating_mul(panels.count(), panel_bytes)));
  FQ_ASSIGN(const auto values, Buffer<float>::allocate(source.size + 1));
  float* filter = values.data() - kZeroWeight;  // So that filter[kZeroWeight] is 0.
  for (int64_t index = 0; index < panels.count(); ++index) {
    const Panel panel = panels[index];
    const int64_t step_stride = panel.vectors * panels.lanes() * dot.slice;
    for (int64_t c = 0; c < panel.channels; ++c) {
      source.read(panel.first + c, filter);
      FQ_REQUIRE_AS(unsupported, dot.run == 0 || pairs_fit(filter, terms, dot.run), "filter ",
                    panel.first + c, " could saturate the 16-bit sums of ", dot.name);
      std::byte* out = packed.data() + index * panel_bytes + c * dot.slice * element;
      if (dot.weight == DType::int8) {
        scatter(filter, terms, dot.slice, step_stride, reinterpret_cast<int8_t*>(out));
      } else if (dot.weight == DType::int16) {
        scatter(filter, terms, dot.slice, step_stride, reinterpret_cast<int16_t*>(out));
      } else {
        scatter(filter, terms, dot.slice, step_stride, reinterpret_cast<float*>(out));
      }
    }
  }
  return PackedWeights(std::make_shared<Buffer<std::byte>>(std::move(packed)));
}

}  // namespace fused_quant::convolution
