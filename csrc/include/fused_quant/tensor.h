// Descriptions of the caller's tensors and of what their integers mean.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace fused_quant {

enum class DType : uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  int64,
  uint32,  // For zero points only, as is uint64.
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

std::string_view name(DType dtype);
int64_t element_size(DType dtype);
bool is_floating(DType dtype);

using Dims = std::vector<int64_t>;

// A view of memory that the caller owns. Planning reads `data` only for constants, such as
// weights, biases and tables; for everything else it may be null.
struct Tensor {
  DType dtype = DType::float32;
  Dims sizes;
  Dims strides;  // In elements. Inputs may have any, zero and negative ones included.
  const void* data = nullptr;

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  int64_t numel() const;
};

// Dense strides with the last axis innermost.
Dims contiguous_strides(const Dims& sizes);
// Dense strides of [N, C, *spatial] with C innermost.
Dims channels_last_strides(const Dims& sizes);

Tensor contiguous(DType dtype, const Dims& sizes, const void* data = nullptr);
Tensor channels_last(DType dtype, const Dims& sizes, const void* data = nullptr);

// real = (stored - zero_point) * scale. With no scale, the tensor holds real numbers itself.
struct QParams {
  std::vector<float> scale;          // One element, or one per index of `axis`.
  std::vector<int64_t> zero_point;   // The same, or empty for 0.
  std::optional<int64_t> axis;       // May count from the end.
  std::optional<int64_t> quant_min;  // By default, the limits of the stored type.
  std::optional<int64_t> quant_max;

  bool quantized() const { return !scale.empty(); }
};

struct Operand {
  Tensor tensor;
  QParams qparams;
};

// What the caller wants of a result. The operator works out its sizes.
struct Output {
  DType dtype = DType::float32;
  QParams qparams;
  // By default dense: channels-last if the first input is, else contiguous.
  std::optional<Dims> strides;
};

// Whether two views could share a byte, judged by their first and last addresses.
bool may_overlap(const Tensor& first, const Tensor& second);

}  // namespace fused_quant
