// Every kernel of every instruction set against the reference, on random convolutions whose
// tensors and workspace lie against guard pages.
// Usage: test_convolution [cases] [first seed] [most products in a case]
#include <cmath>
#include <map>

#include "base/errors.h"
#include "convolution_cases.h"
#include "harness.h"

namespace fused_quant::testing {
namespace {

using reference::Convolution;
using reference::Value;

// How far a stored result may be from the reference's.
double tolerance(const Operand& out, const Value& value, bool exact) {
  if (exact) return 0;
  const double error = 2e-5 * value.magnitude;
  if (out.qparams.quantized()) return 1 + error / std::ranges::min(out.qparams.scale);
  const double precision = out.tensor.dtype == DType::float32   ? 0
                           : out.tensor.dtype == DType::float16 ? 0x1p-10
                                                                : 0x1p-7;
  return error + precision * std::abs(value.real) + 1e-7;
}

// Checks the results, and that the gaps between them are untouched.
std::string compare(const Convolution& convolution, const std::vector<Value>& expected,
                    std::span<std::byte> memory) {
  const Tensor& out = convolution.out.tensor;
  const bool exact = reference::is_exact(convolution);
  std::string fault;
  const Value* value = expected.data();
  double rounded = 0;
  const Tensor scratch{out.dtype, {}, {}, &rounded};
  reference::for_each_element(out.sizes, [&](const Dims& index) {
    Random::write(scratch, {}, value->stored);
    const double want = reference::stored_value(scratch, {});
    const double got = reference::stored_value(out, index);
    if (got != want && !(std::abs(got - want) <= tolerance(convolution.out, *value, exact)) &&
        fault.empty()) {
      fault = join("got ", got, " for ", want, ", off by ", got - want, ", at ", index);
    }
    const int64_t element = element_size(out.dtype);
    const int64_t offset =
        std::inner_product(index.begin(), index.end(), out.strides.begin(), int64_t{0});
    std::memset(const_cast<std::byte*>(static_cast<const std::byte*>(out.data)) + offset * element,
                Guarded::kFill, element);
    ++value;
  });
  const bool untouched =
      std::ranges::all_of(memory, [](std::byte byte) { return byte == std::byte{Guarded::kFill}; });
  return untouched ? fault : "wrote between the output's elements";
}

std::string describe(const Convolution& convolution) {
  const auto of = [](const Tensor& tensor) {
    return join(tensor.dtype, tensor.sizes, tensor.strides);
  };
  const ConvolutionOptions& options = convolution.options;
  return join("form ", static_cast<int>(options.form), " inp ", of(convolution.inp.tensor),
              " weight ", of(convolution.weight.tensor), " out ", of(convolution.out.tensor),
              " stride ", options.stride, " padding ", options.padding, " dilation ",
              options.dilation, " groups ", options.groups);
}

void check_case(int64_t seed, int64_t most_work, Tally& tally,
                std::map<std::string, int64_t>& runs) {
  Random random(seed);
  Convolution convolution = random_convolution(random, most_work);
  Operand& out = convolution.out;
  const std::span<std::byte> memory = random.allocate(out.tensor);
  const std::vector<Value> expected = reference::evaluate(convolution);
  const auto report = [&](const std::string& kernel, const std::string& fault) {
    tally.record(fault.empty()
                     ? ""
                     : join("seed ", seed, " ", kernel, ": ", fault, "; ", describe(convolution)));
  };
  const Result<Weights> weights = Weights::prepare(
      convolution.weight, convolution.options, random.pick({Ownership::copy, Ownership::borrow}));
  if (!weights.ok()) return report("prepare", weights.status().message());
  for (const Isa isa : available_isas()) {
    std::vector<std::string> kernels = convolution_kernels(isa);
    kernels.emplace_back();
    for (const std::string& kernel : kernels) {
      const PlanOptions options{random.pick({1, 1, 2, 5}), isa, kernel};
      const Result<Plan> plan =
          plan_convolution(convolution.inp, *weights, convolution.bias,
                           {out.tensor.dtype, out.qparams, out.tensor.strides}, options);
      if (!plan.ok()) {
        if (kernel.empty() || plan.status().code() != Code::unsupported)
          report(kernel, plan.status().message());
        continue;
      }
      const Guarded workspace(plan->workspace_size(), true);
      const Status status =
          plan->run(convolution.inp.tensor.data, const_cast<void*>(out.tensor.data),
                    workspace.bytes(), real_threads(options.threads));
      report(plan->kernel(),
             status.ok() ? compare(convolution, expected, memory) : status.message());
      ++runs[plan->kernel()];
    }
  }
}

}  // namespace
}  // namespace fused_quant::testing

int main(int argc, char** argv) {
  using namespace fused_quant;
  using namespace fused_quant::testing;
  const int64_t cases = argument(argc, argv, 1, 1500);
  const int64_t first_seed = argument(argc, argv, 2, 0);
  const int64_t most_work = argument(argc, argv, 3, 0);
  Tally tally;
  std::map<std::string, int64_t> runs;
  for (int64_t seed = first_seed; seed < first_seed + cases; ++seed) {
    // A few cases are large enough for several boxes and threads.
    check_case(seed, most_work > 0 ? most_work : (seed % 16 == 0 ? 3000000 : 60000), tally, runs);
  }
  for (const Isa isa : available_isas()) {
    for (const std::string& kernel : convolution_kernels(isa)) {
      const std::string full_name = join(kernel, "/", name(isa));
      std::printf("%8ld %s\n", static_cast<long>(runs[full_name]), full_name.c_str());
      if (cases >= 300 && runs[full_name] == 0) tally.record(full_name + " never ran");
    }
  }
  return tally.finish("convolution");
}
