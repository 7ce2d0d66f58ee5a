#include "ops/elementwise/byte_maps.h"

#include <algorithm>

#include "base/errors.h"
#include "ops/elementwise/tiling.h"
#include "targets/dispatch.h"

namespace fused_quant {
namespace {

using kernels::ElementwiseKernels;

class TableMap final : public ByteMap {
 public:
  static constexpr std::string_view kName = "table";
  static constexpr double kCyclesPerElement = 0.06;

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
  static constexpr std::string_view kName = "elementwise_bytes";
  static constexpr double kCyclesPerElement = 0.25;

  ArithmeticMap(const kernels::ByteArithmetic& arithmetic, Isa isa)
      : arithmetic_(arithmetic),
        combine_(targets::kernels_for<ElementwiseKernels>(isa).combine_bytes) {}

  void apply(const std::byte* first, const std::byte* second, std::byte* out,
             int64_t count) const override {
    combine_(arithmetic_, reinterpret_cast<const uint8_t*>(first),
             reinterpret_cast<const uint8_t*>(second), reinterpret_cast<uint8_t*>(out), count);
  }

 private:
  kernels::ByteArithmetic arithmetic_;
  decltype(ElementwiseKernels::combine_bytes) combine_;
};

std::vector<Tensor> tiled_tensors(const std::vector<Tensor>& inputs, const Tensor& out) {
  std::vector<Tensor> tensors = {out};
  for (const Tensor& input : inputs) tensors.push_back(broadcast_to(input, out.sizes));
  return tensors;
}

template <class Map>
class Mapping final : public Operation {
 public:
  Mapping(std::shared_ptr<const Map> map, std::vector<Tensor> sources, const Tensor& out, Isa isa,
          int threads)
      : map_(std::move(map)),
        tiling_(tiled_tensors(sources, out), Map::kCyclesPerElement, isa, threads) {
    inputs = std::move(sources);
    outputs = {out};
    kernel = join(Map::kName, "/", name(isa));
    workspace_bytes = tiling_.workspace_bytes();
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    tiling_.for_each_run(
        {Tiling::pointer(arguments.outputs[0]), Tiling::pointer(arguments.inputs.front()),
         Tiling::pointer(arguments.inputs.back())},
        arguments.workspace, threads, [this](const Tiling::Pointers& run, int64_t count) {
          map_->apply(run[1], run[2], run[0], count);
        });
    return {};
  }

  std::shared_ptr<const ByteMap> byte_map() const override {
    const Dims& sizes = outputs[0].sizes;
    return inputs.front().sizes == sizes && inputs.back().sizes == sizes ? map_ : nullptr;
  }

 private:
  std::shared_ptr<const Map> map_;
  Tiling tiling_;
};

}  // namespace

std::shared_ptr<const Operation> make_byte_table(std::span<const uint8_t, 256> values,
                                                 const Tensor& inp, const Tensor& out, Isa isa,
                                                 int threads) {
  return std::make_shared<Mapping<TableMap>>(std::make_shared<TableMap>(values, isa),
                                             std::vector{inp}, out, isa, threads);
}

std::shared_ptr<const Operation> make_byte_arithmetic(const kernels::ByteArithmetic& arithmetic,
                                                      std::vector<Tensor> inputs, const Tensor& out,
                                                      Isa isa, int threads) {
  return std::make_shared<Mapping<ArithmeticMap>>(std::make_shared<ArithmeticMap>(arithmetic, isa),
                                                  std::move(inputs), out, isa, threads);
}

}  // namespace fused_quant
