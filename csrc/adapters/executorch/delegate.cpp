// The backend that runs a whole stretch of fused operators as one plan. Each loaded method owns
// its packed weights, so nothing is compared or boxed as it runs.
#include <executorch/runtime/backend/interface.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "adapters/executorch/blob.h"
#include "adapters/executorch/host.h"

namespace fused_quant::et {
namespace {

using Values = std::span<runtime::EValue* const>;

class Delegate {
 public:
  explicit Delegate(Stretch stretch) : stretch_(std::move(stretch)) {}

  // `values` are the inputs, then the outputs.
  Status run(Values values, runtime::MemoryAllocator* scratch) const {
    const Plan& plan = stretch_.plan;
    const size_t input_count = plan.inputs().size();
    if (values.size() != input_count + plan.outputs().size() ||
        !std::ranges::all_of(values, &runtime::EValue::isTensor)) {
      return {Code::invalid_argument, "its arguments are not the tensors that it was exported for"};
    }
    const aten::Tensor& first = values.front()->toTensor();
    const int64_t samples = stretch_.per_sample && first.dim() > 0 ? first.size(0) : 1;
    std::vector<std::byte*> data;
    std::vector<size_t> sample_bytes;
    for (size_t i = 0; i < values.size(); ++i) {
      const bool is_output = i >= input_count;
      const Tensor& planned = is_output ? plan.outputs()[i - input_count] : plan.inputs()[i];
      const aten::Tensor& tensor = values[i]->toTensor();
      if (Status status = fit(tensor, planned, samples, is_output); !status.ok()) return status;
      data.push_back(tensor.mutable_data_ptr<std::byte>());
      sample_bytes.push_back(planned.numel() * element_size(planned.dtype));
    }
    const Result<std::span<std::byte>> workspace = take_scratch(
        plan.workspace_size(),
        [&](size_t bytes) { return scratch != nullptr ? scratch->allocate(bytes) : nullptr; });
    if (!workspace.ok()) return workspace.status();
    std::vector<void*> pointers(values.size());
    const std::span<void* const> all(pointers);
    for (int64_t sample = 0; sample < samples; ++sample) {
      for (size_t i = 0; i < values.size(); ++i) pointers[i] = data[i] + sample * sample_bytes[i];
      Status status =
          plan.run(all.first(input_count), all.subspan(input_count), *workspace, threads());
      if (!status.ok()) return status;
    }
    return {};
  }

 private:
  // Resizes an output, and checks that the tensor lies as the plan expects.
  Status fit(const aten::Tensor& tensor, Tensor expected, int64_t samples, bool is_output) const {
    if (stretch_.per_sample && expected.rank() > 0) {
      expected.strides[0] = expected.numel();
      expected.sizes[0] *= samples;
    }
    if (is_output) {
      if (Status status = resize(tensor, expected.sizes); !status.ok()) return status;
    }
    const Result<Tensor> given = view(tensor, "an argument");
    if (!given.ok() || same_layout(*given, expected)) return given.status();
    return {Code::invalid_argument,
            "it was exported for " + describe(expected) + ", but got " + describe(*given)};
  }

  Stretch stretch_;
};

class Backend final : public runtime::BackendInterface {
 public:
  bool is_available() const override { return true; }

  runtime::Result<runtime::DelegateHandle*> init(
      runtime::BackendInitContext& /*context*/, runtime::FreeableBuffer* processed,
      runtime::ArrayRef<runtime::CompileSpec> /*compile_specs*/) const override {
    const std::span blob(static_cast<const std::byte*>(processed->data()), processed->size());
    Result<Stretch> stretch = load_stretch(blob, {threads().count});
    processed->Free();
    if (!stretch.ok()) return report("delegate", stretch.status());
    return new Delegate(*std::move(stretch));
  }

  runtime::Error execute(runtime::BackendExecutionContext& context, runtime::DelegateHandle* handle,
                         runtime::Span<runtime::EValue*> args) const override {
    const auto& delegate = *static_cast<const Delegate*>(handle);
    return report("delegate",
                  delegate.run({args.data(), args.size()}, context.get_temp_allocator()));
  }

  void destroy(runtime::DelegateHandle* handle) const override {
    delete static_cast<Delegate*>(handle);
  }
};

// Never destroyed, since a method may outlive this library's statics.
[[maybe_unused]] const runtime::Error kRegistered =
    runtime::register_backend({"FusedQuantBackend", new Backend()});

}  // namespace
}  // namespace fused_quant::et
