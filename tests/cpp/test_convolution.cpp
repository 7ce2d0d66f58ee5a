// Every kernel of every instruction set against the reference, on random convolutions whose
// tensors and workspace lie against guard pages.
// Usage: test_convolution [cases] [first seed] [most products in a case]
#include <map>

#include "base/errors.h"
#include "convolution_cases.h"
#include "convolution_checks.h"
#include "harness.h"
#include "network_cases.h"

namespace fused_quant::testing {
namespace {

void check_case(int64_t seed, int64_t most_work, Tally& tally,
                std::map<std::string, int64_t>& runs) {
  Random random(seed);
  Convolution convolution = seed % 7 == 6
                                ? network_layer(random, std::max<int64_t>(most_work, 600000))
                                : random_convolution(random, most_work);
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
