// Every instruction set, thread count and output layout must give the bytes that `portable` gives
// with one thread and the default layout. Tensors and workspace lie against guard pages.
// The checksum that it prints must be the same on every processor: `make test-cross` compares them.
// Usage: test_siblings [cases] [first seed] [most elements in an input]
#include "base/errors.h"
#include "harness.h"
#include "sibling_cases.h"

namespace fused_quant::testing {
namespace {

// The outputs of one run.
struct Results {
  std::vector<Tensor> tensors;
  std::vector<std::span<std::byte>> memory;
};

Result<Results> run(const Plan& plan, const SiblingCases& cases, int threads, Random& random) {
  Results results{plan.outputs()};
  std::vector<void*> data;
  for (Tensor& tensor : results.tensors) {
    results.memory.push_back(random.allocate(tensor));
    data.push_back(const_cast<void*>(tensor.data));
  }
  const Guarded workspace(plan.workspace_size(), true);
  FQ_TRY(plan.run(cases.inputs(), data, workspace.bytes(), real_threads(threads)));
  return results;
}

// The bytes of the elements in index order. Leaves the fill in their place.
std::string take_elements(const Results& results) {
  std::string bytes;
  for (const Tensor& tensor : results.tensors) {
    const int64_t size = element_size(tensor.dtype);
    reference::for_each_element(tensor.sizes, [&](const Dims& index) {
      const int64_t offset =
          std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
      char* element = const_cast<char*>(static_cast<const char*>(tensor.data)) + offset * size;
      bytes.append(element, size);
      std::memset(element, Guarded::kFill, size);
    });
  }
  return bytes;
}

Result<std::string> evaluate(const SiblingCall& call, const SiblingCases& cases, const Output& out,
                             const PlanOptions& options, Random& random) {
  FQ_ASSIGN(const Plan plan, call(out, options));
  FQ_ASSIGN(const Results results, run(plan, cases, options.threads, random));
  std::string bytes = take_elements(results);
  const auto untouched = [](std::byte byte) { return byte == std::byte{Guarded::kFill}; };
  for (const std::span<std::byte> memory : results.memory) {
    FQ_REQUIRE(std::ranges::all_of(memory, untouched), "wrote between the output's elements");
  }
  return bytes;
}

// Returns the bytes that all agree on.
Result<std::string> check_case(int64_t seed, int64_t most_elements) {
  Random random(seed);
  SiblingCases cases(random, most_elements);
  const SiblingCall call = random_call(cases, random);
  FQ_ASSIGN(const Plan shape, call({}, {}));
  const Output out = cases.output(shape.output().sizes);
  FQ_ASSIGN(std::string expected,
            evaluate(call, cases, {out.dtype, out.qparams}, {1, Isa::portable}, random));
  for (const Isa isa : available_isas()) {
    const int threads = random.pick({1, 1, 2, 5});
    const Result<std::string> got = evaluate(call, cases, out, {threads, isa}, random);
    const Tensor& inp = shape.inputs()[0];
    FQ_REQUIRE(got.ok() && *got == expected, shape.kernel(), " on ", name(isa), " with ", threads,
               " threads: ", got.ok() ? "other bytes" : got.status().message(), "; inp ", inp.dtype,
               inp.sizes, inp.strides, " out ", out.dtype, shape.output().sizes, *out.strides);
  }
  return expected;
}

}  // namespace
}  // namespace fused_quant::testing

int main(int argc, char** argv) {
  using namespace fused_quant;
  using namespace fused_quant::testing;
  const int64_t cases = argument(argc, argv, 1, 3000);
  const int64_t first_seed = argument(argc, argv, 2, 0);
  const int64_t most_elements = argument(argc, argv, 3, 0);
  Tally tally;
  uint32_t checksum = 2166136261U;  // FNV-1a.
  for (int64_t seed = first_seed; seed < first_seed + cases; ++seed) {
    // A few cases are large enough for several tiles and threads.
    const int64_t usual = seed % 32 == 0 ? 300000 : 4000;
    const Result<std::string> bytes = check_case(seed, most_elements > 0 ? most_elements : usual);
    tally.record(bytes.ok() ? "" : join("seed ", seed, " ", bytes.status().message()));
    if (!bytes.ok()) continue;
    for (const char byte : *bytes) checksum = (checksum ^ static_cast<uint8_t>(byte)) * 16777619U;
  }
  std::printf("instruction sets:");
  for (const Isa isa : available_isas()) std::printf(" %s", std::string(name(isa)).c_str());
  std::printf("\nchecksum: %08x\n", checksum);
  return tally.finish("siblings");
}
