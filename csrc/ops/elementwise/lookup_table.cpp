#include <algorithm>
#include <array>

#include "base/buffer.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "fused_quant/elementwise.h"
#include "ops/conversion.h"
#include "ops/copy.h"
#include "ops/elementwise/byte_maps.h"
#include "ops/elementwise/tiling.h"

namespace fused_quant {
namespace {

// The table in the given encoding, ordered by the input's bits.
Result<Buffer<std::byte>> encode_table(CheckedOperand table, DType index_type,
                                       const Encoding& encoding, Isa isa) {
  const int64_t entries = table.tensor.numel();
  const int64_t element = element_size(table.tensor.dtype);
  // A constant need not be aligned, and so is copied before it is read.
  FQ_ASSIGN(const auto aligned, Buffer<std::byte>::allocate(entries * element));
  copy_box(isa, {{{entries, table.tensor.strides[0] * element, element}}}, element,
           static_cast<const std::byte*>(table.tensor.data), aligned.data());
  table.tensor = contiguous(table.tensor.dtype, {entries}, aligned.data());

  FQ_ASSIGN(auto values, Buffer<std::byte>::allocate(entries * element_size(encoding.dtype)));
  FQ_TRY(convert_constant(table, {contiguous(encoding.dtype, {entries}), encoding.quantization},
                          isa, values.data()));
  if (range_of(index_type).min < 0) {
    std::byte* middle = values.data() + values.size() / 2;
    std::swap_ranges(values.data(), middle, middle);
  }
  return values;
}

// For indices or values wider than a byte, which no register can hold a table of.
class WideTable final : public Operation {
 public:
  WideTable(Buffer<std::byte> values, const Tensor& inp, const Tensor& out, Isa isa, int threads)
      : values_(std::move(values)), tiling_(std::array{out, inp}, 1, isa, threads) {
    inputs = {inp};
    outputs = {out};
    kernel = join("wide_table/", name(isa));
    workspace_bytes = tiling_.workspace_bytes();
  }

  Status run(const Arguments& arguments, const Threads& threads) const override {
    const bool byte_indices = element_size(inputs[0].dtype) == 1;
    visit_unsigned(element_size(outputs[0].dtype), [&]<class Value>(TypeTag<Value>) {
      tiling_.for_each_run(
          {Tiling::pointer(arguments.outputs[0]), Tiling::pointer(arguments.inputs[0])},
          arguments.workspace, threads, [&](const Tiling::Pointers& run, int64_t count) {
            byte_indices ? gather<uint8_t, Value>(run, count) : gather<uint16_t, Value>(run, count);
          });
    });
    return {};
  }

 private:
  template <class Index, class Value>
  void gather(const Tiling::Pointers& run, int64_t count) const {
    const auto* values = reinterpret_cast<const Value*>(values_.data());
    const auto* indices = reinterpret_cast<const Index*>(run[1]);
    std::transform(indices, indices + count, reinterpret_cast<Value*>(run[0]),
                   [values](Index index) { return values[index]; });
  }

  Buffer<std::byte> values_;
  Tiling tiling_;
};

}  // namespace

Result<Plan> plan_lookup_table(const Operand& inp, const Operand& table, const Output& out,
                               const PlanOptions& options) {
  FQ_ASSIGN(const Isa isa, check_options(options));
  FQ_ASSIGN(const CheckedOperand input, check_operand("inp", inp));
  FQ_ASSIGN(const CheckedOperand checked_table, check_constant("table", table));
  const DType index_type = inp.tensor.dtype;
  FQ_REQUIRE_AS(invalid_type, index_type <= DType::uint16,
                "the dtype of inp must be an 8- or 16-bit integer, got ", index_type);
  const int64_t entries = element_size(index_type) == 1 ? 256 : 65536;
  FQ_REQUIRE(table.tensor.sizes == Dims{entries}, "table must have sizes [", entries, "] for ",
             index_type, " input, got ", table.tensor.sizes);
  FQ_ASSIGN(const CheckedOperand output,
            check_output(out, inp.tensor.sizes, is_channels_last(inp.tensor)));

  const Encoding written = output.quantization.per_tensor() ? Encoding::of(output) : Encoding{};
  const Conversions conversions(input, Encoding::of(input).unclamped(), written, output);
  const Tensor& result = conversions.output().tensor;
  FQ_ASSIGN(auto values, encode_table(checked_table, index_type, written, isa));
  if (values.size() == 256) {
    const std::span<const uint8_t, 256> bytes(reinterpret_cast<uint8_t*>(values.data()), 256);
    return make_plan(make_byte_table(bytes, inp.tensor, result, isa, options.threads));
  }
  return conversions.around(
      std::make_shared<WideTable>(std::move(values), inp.tensor, result, isa, options.threads), isa,
      options.threads);
}

}  // namespace fused_quant
