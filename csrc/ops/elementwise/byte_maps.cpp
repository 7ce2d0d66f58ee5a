#include "ops/elementwise/byte_maps.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "ops/elementwise/tiling.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

using kernels::ElementwiseKernels;

class TableMap final : public ByteMap {
 public:
  static constexpr double kCyclesPerElement = 0.12;

  TableMap(std::span<const uint8_t, 256> values, Isa isa)
      : look_up_(targets::kernels_for<ElementwiseKernels>(isa).look_up) {
    std::ranges::copy(values, table_.values);
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < kCacheLine; ++column) {
        const int entry = row * 16 + column % 16;
        table_.differences[row][column] = values[entry] ^ (row % 8 == 0 ? 0 : values[entry - 16]);
      }
    }
  }

  void apply(const std::byte* first, const std::byte* /*second*/, std::byte* out,
             int64_t count) const override {
    look_up_(table_, reinterpret_cast<const uint8_t*>(first), reinterpret_cast<uint8_t*>(out),
             count);
  }

 private:
  kernels::ByteTable table_{};
  decltype(ElementwiseKernels::look_up) look_up_;
};

class ArithmeticMap final : public ByteMap {
 public:
  static constexpr double kCyclesPerElement = 0.25;

  // The second input repeats after `period` elements, unless that is 0.
  ArithmeticMap(const kernels::ByteArithmetic& arithmetic, int64_t period, Isa isa)
      : arithmetic_(arithmetic),
        period_(std::lcm(period, kCacheLine)),
        combine_(targets::kernels_for<ElementwiseKernels>(isa).combine_bytes) {}

  void apply(const std::byte* first, const std::byte* second, std::byte* out,
             int64_t count) const override {
    combine_(arithmetic_, reinterpret_cast<const uint8_t*>(first),
             reinterpret_cast<const uint8_t*>(second), reinterpret_cast<uint8_t*>(out), count,
             period_);
  }

 private:
  kernels::ByteArithmetic arithmetic_;
  int64_t period_;
  decltype(ElementwiseKernels::combine_bytes) combine_;
};

template <class Map>
FQ_PLANNING Tiling tiling_for(const std::vector<Tensor>& inputs, const Tensor& out, Isa isa,
                              int threads) {
  std::vector<Tensor> tensors = {out};
  for (const Tensor& input : inputs) tensors.push_back(broadcast_to(input, out.sizes));
  return {tensors, Map::kCyclesPerElement, isa, threads};
}

class Mapping final : public Operation {
 public:
  struct Maps {
    std::shared_ptr<const ByteMap> plain;
    std::shared_ptr<const ByteMap> tiled;  // May rely on how the tiling repeats an input.
    bool swapped = false;                  // Whether `tiled` takes the inputs in reverse.
  };

  Mapping(std::string kernel_name, Maps maps, Tiling tiling, std::vector<Tensor> sources,
          const Tensor& out)
      : maps_(std::move(maps)), tiling_(std::move(tiling)) {
    inputs = std::move(sources);
    outputs = {out};
    kernel = std::move(kernel_name);
    workspace_bytes = tiling_.workspace_bytes();
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    tiling_.for_each_run(
        {Tiling::pointer(arguments.outputs[0]), Tiling::pointer(arguments.inputs.front()),
         Tiling::pointer(arguments.inputs.back())},
        arguments.workspace, threads, [this](const Tiling::Pointers& run, int64_t count) {
          maps_.tiled->apply(run[maps_.swapped ? 2 : 1], run[maps_.swapped ? 1 : 2], run[0], count);
        });
    return {};
  }

  std::shared_ptr<const ByteMap> byte_map() const override {
    const Dims& sizes = outputs[0].sizes;
    return inputs.front().sizes == sizes && inputs.back().sizes == sizes ? maps_.plain : nullptr;
  }

 private:
  Maps maps_;
  Tiling tiling_;
};

}  // namespace

FQ_PLANNING std::shared_ptr<const Operation> make_byte_table(std::span<const uint8_t, 256> values,
                                                             const Tensor& inp, const Tensor& out,
                                                             Isa isa, int threads) {
  const auto map = std::make_shared<TableMap>(values, isa);
  return std::make_shared<Mapping>(join("table/", name(isa)), Mapping::Maps{map, map},
                                   tiling_for<TableMap>({inp}, out, isa, threads), std::vector{inp},
                                   out);
}

FQ_PLANNING std::shared_ptr<const Operation> make_byte_arithmetic(
    const kernels::ByteArithmetic& arithmetic, std::vector<Tensor> inputs, const Tensor& out,
    Isa isa, int threads) {
  Tiling tiling = tiling_for<ArithmeticMap>(inputs, out, isa, threads);
  // The kernel saves work only if it is the second input that repeats.
  const bool swaps = tiling.period(2) == 0 && arithmetic.formula != kernels::Formula::scaled_add;
  kernels::ByteArithmetic tiled = arithmetic;
  if (swaps) {
    std::swap(tiled.first, tiled.second);
    std::swap(tiled.first_scale, tiled.second_scale);
  }
  Mapping::Maps maps{std::make_shared<ArithmeticMap>(arithmetic, 0, isa),
                     std::make_shared<ArithmeticMap>(tiled, tiling.period(swaps ? 1 : 2), isa),
                     swaps};
  return std::make_shared<Mapping>(join("elementwise_bytes/", name(isa)), std::move(maps),
                                   std::move(tiling), std::move(inputs), out);
}

}  // namespace fused_quant
