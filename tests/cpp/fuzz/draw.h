// Arguments made from the fuzzer's bytes: mostly plausible, so that they get past the first check,
// and now and then hostile.
#pragma once

#include <cmath>
#include <limits>
#include <string_view>

#include "../random.h"
#include "ops/validate.h"

namespace fused_quant::testing {

class Draw {
 public:
  explicit Draw(std::string_view bytes)
      : bytes_(bytes), rest_(std::hash<std::string_view>()(bytes)) {}

  // From at most 256 values. Once the bytes run out, their hash seeds the rest, so that even the
  // fuzzer's first short inputs are whole and varied calls.
  int64_t between(int64_t low, int64_t high) {
    if (bytes_.empty()) return rest_.between(low, high);
    const auto byte = static_cast<uint8_t>(bytes_.front());
    bytes_.remove_prefix(1);
    return low + byte % (high - low + 1);
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  bool flag() { return between(0, 1) == 1; }
  bool rarely() { return between(0, 255) >= 252; }

  int64_t mostly(int64_t usual) {
    if (!rarely()) return usual;
    const uint64_t power = uint64_t{1} << between(0, 63);
    const uint64_t near = power + between(-2, 1);
    return static_cast<int64_t>(between(0, 3) == 3 ? -near : near);
  }
  int64_t mostly(int64_t low, int64_t high) { return mostly(between(low, high)); }

  template <class Real>
  Real real(Real usual) {
    using Limits = std::numeric_limits<Real>;
    if (!rarely()) return usual;
    extreme_reals_ = true;
    const Real power = std::ldexp(Real{1}, static_cast<int>(between(-128, 127)));
    return pick<Real>({power, 0, -usual, Limits::max(), Limits::infinity(), Limits::quiet_NaN()});
  }
  bool extreme_reals() const { return extreme_reals_; }

  // Unknown enumerators too.
  template <class Enum>
  Enum enumerator(Enum last) {
    return static_cast<Enum>(rarely() ? between(0, 255) : between(0, static_cast<int>(last)));
  }

  Dims list(int64_t length, int64_t low, int64_t high) {
    Dims values(rarely() ? between(0, 10) : length);
    for (int64_t& value : values) value = mostly(low, high);
    return values;
  }

  // Sizes or geometry. Vast values come several at a time, since one alone seldom fits the rest.
  Dims extents(int64_t length, int64_t low, int64_t high) {
    Dims values = list(length, low, high);
    for (int64_t& value : values) {
      if (vast_ && flag()) value = (int64_t{1} << between(1, 31)) - between(0, 1);
    }
    return values;
  }

  Dims like(Dims values) {
    if (rarely()) values.resize(between(0, 10), 1);
    for (int64_t& value : values) value = mostly(value);
    return values;
  }

  DType dtype() {
    if (rarely()) return enumerator(DType::float64);
    return pick({DType::int8, DType::uint8, DType::int16, DType::uint16, DType::int32,
                 DType::float16, DType::bfloat16, DType::float32});
  }

  QParams qparams(DType type, const Dims& sizes) {
    if ((type >= DType::float16) != rarely()) return {};
    QParams qparams;
    int64_t count = 1;
    if (!sizes.empty() && between(0, 3) == 3) {
      const int64_t axis = between(0, std::ssize(sizes) - 1);
      qparams.axis = mostly(axis);
      // Few, since a convolution may make a plan for each.
      count = std::clamp<int64_t>(sizes[axis], 1, 32);
    }
    for (int64_t i = 0; i < count; ++i) qparams.scale.push_back(static_cast<float>(3 + i % 5) / 64);
    qparams.scale[0] = real(qparams.scale[0]);
    qparams.zero_point = list(flag() ? count : 1, 0, 3);
    if (rarely()) qparams.quant_min = mostly(0, 9);
    if (rarely()) qparams.quant_max = mostly(0, 99);
    return qparams;
  }

  // It has data only if it is valid and small.
  Tensor tensor(DType type, const Dims& sizes) {
    Tensor tensor{type, like(sizes)};
    tensor.strides = strides(tensor.sizes);
    if (!is_small(tensor)) return tensor;
    random_.allocate(tensor);
    reference::for_each_element(tensor.sizes, [&](const Dims& index) {
      Random::write(tensor, index, static_cast<double>(random_.between(0, 7)));
    });
    return tensor;
  }

  Operand operand(const Dims& sizes) {
    Operand operand{tensor(dtype(), sizes)};
    operand.qparams = qparams(operand.tensor.dtype, operand.tensor.sizes);
    return operand;
  }

  Output output(const Dims& sizes) {
    Output out{dtype()};
    out.qparams = qparams(out.dtype, sizes);
    if (flag()) out.strides = strides(sizes);
    return out;
  }

  PlanOptions options() {
    const std::vector<Isa>& isas = available_isas();
    PlanOptions options{static_cast<int>(mostly(1, 3)), isas[between(0, std::ssize(isas) - 1)]};
    if (rarely()) options.isa = enumerator(Isa::neon_i8mm);
    return options;
  }

  std::span<std::byte> allocate(Tensor& tensor) { return random_.allocate(tensor); }

  static bool is_small(const Tensor& tensor) {
    return check_tensor("", tensor).ok() && tensor.numel() <= kMostElements &&
           byte_span(tensor).size() <= 64 * kMostElements;
  }

 private:
  static constexpr int64_t kMostElements = 4096;

  Dims strides(const Dims& sizes) {
    return like(flag() && sizes.size() > 2 ? channels_last_strides(sizes)
                                           : contiguous_strides(sizes));
  }

  std::string_view bytes_;
  Random rest_;
  bool vast_ = flag();
  Random random_{0};  // For the tensors' contents.
  bool extreme_reals_ = false;
};

}  // namespace fused_quant::testing
