#include "ops/cache/keys.h"

#include <type_traits>
#include <utility>

#include "ops/boxed/tensors.h"
#include "ops/validate.h"

namespace fused_quant {
namespace {

constexpr int64_t kMaxConstantElements = int64_t{1} << 20;
constexpr size_t kUsualKeyBytes = 2048;

// Every part carries its length or has a fixed one, so different parts never give the same bytes.
class KeyWriter {
 public:
  KeyWriter() { key_.reserve(kUsualKeyBytes); }

  template <class... Parts>
  void write(const Parts&... parts) {
    (write_one(parts), ...);
  }

  bool write_contents(const Tensor& tensor) {
    if (!check_tensor("", tensor).ok() || tensor.data == nullptr) return false;
    const int64_t count = tensor.numel();
    const std::optional<int64_t> stride = vector_stride(tensor);
    if (!stride || count > kMaxConstantElements) return false;
    const int64_t element = element_size(tensor.dtype);
    const int64_t run = *stride == 1 ? count : 1;
    for (int64_t i = 0; i < count; i += run) {
      write_bytes(static_cast<const char*>(tensor.data) + i * *stride * element, run * element);
    }
    return true;
  }

  std::string finish() && { return std::move(key_); }

 private:
  void write_bytes(const void* data, size_t bytes) {
    key_.append(static_cast<const char*>(data), bytes);
  }

  template <class T>
  void write_one(const T& part) {
    if constexpr (std::is_scalar_v<T>) {
      write_bytes(static_cast<const void*>(&part), sizeof(T));
    } else if constexpr (std::is_scalar_v<typename T::value_type>) {
      write_one(part.size());
      write_bytes(part.data(), part.size() * sizeof(typename T::value_type));
    } else {
      write_one(part.size());
      for (const auto& element : part) write_one(element);
    }
  }
  template <class T>
  void write_one(const std::optional<T>& part) {
    write_one(part.has_value());
    if (part) write_one(*part);
  }
  void write_one(std::monostate /*none*/) {}
  void write_one(const Tensor& part) { write(part.dtype, part.sizes, part.strides); }
  void write_one(const Argument& part) {
    write_one(static_cast<uint8_t>(part.index()));
    std::visit([this](const auto& value) { write_one(value); }, part);
  }

  std::string key_;
};

enum class Kind : uint8_t { weights, plan };

}  // namespace

std::string weights_key(const Operand& weight, const ConvolutionOptions& options) {
  const auto& [scale, zero_point, axis, quant_min, quant_max] = weight.qparams;
  const auto& [form, stride, padding, dilation, output_padding, groups] = options;
  KeyWriter key;
  key.write(Kind::weights, weight.tensor.data, weight.tensor);
  key.write(scale, zero_point, axis, quant_min, quant_max);
  key.write(form, stride, padding, dilation, output_padding, groups);
  return std::move(key).finish();
}

std::optional<std::string> plan_key(const Operator& op, std::span<const Argument> arguments,
                                    const CallOptions& options) {
  const bool has_weight = op.has_weight && arguments.size() > kWeightArgument;
  const Tensor* weight = has_weight ? std::get_if<Tensor>(&arguments[kWeightArgument]) : nullptr;
  KeyWriter key;
  // The address comes early, because keys are compared from the front.
  key.write(Kind::plan, weight != nullptr ? weight->data : nullptr, op.name, arguments);
  key.write(options.plan.threads, options.plan.isa, options.plan.kernel, options.plan.whole_model,
            options.out_strides);
  for (size_t position = op.input_arguments; position < arguments.size(); ++position) {
    for (const Tensor& constant : tensors_in(arguments[position])) {
      if (&constant != weight && !key.write_contents(constant)) return std::nullopt;
    }
  }
  return std::move(key).finish();
}

}  // namespace fused_quant
