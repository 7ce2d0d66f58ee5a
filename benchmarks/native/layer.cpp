// One convolution through the C++ API, which benchmarks/suites/native.py calls with ctypes.
#include <fused_quant/fused_quant.h>

#include <cstdint>
#include <cstdio>
#include <vector>

using namespace fused_quant;

namespace {

struct Description {
  int64_t batch, in_channels, out_channels, size, kernel, stride, padding, dilation, groups;
  int64_t zero_point, threads;
  float inp_scale, out_scale;
  const void* weight;
  const float* weight_scale;
  const void* bias;
};

struct Layer {
  Plan plan;
  std::vector<std::byte> workspace;
  Threads threads;
};

// OpenMP is also PyTorch's pool, so both sides of the comparison have the same threads.
void run_on_openmp(void* /*context*/, int workers, Threads::Work work, void* state) {
#pragma omp parallel for num_threads(workers)
  for (int worker = 0; worker < workers; ++worker) work(state, worker);
}

Result<Plan> plan_layer(const Description& d) {
  const Dims weight_sizes = {d.out_channels, d.in_channels / d.groups, d.kernel, d.kernel};
  const Result<Weights> weights = Weights::prepare(
      {contiguous(DType::int8, weight_sizes, d.weight),
       {.scale = {d.weight_scale, d.weight_scale + d.out_channels}, .axis = 0}},
      {.stride = {d.stride}, .padding = {d.padding}, .dilation = {d.dilation}, .groups = d.groups});
  if (!weights.ok()) return weights.status();
  const Operand inp{channels_last(DType::uint8, {d.batch, d.in_channels, d.size, d.size}),
                    {{d.inp_scale}, {d.zero_point}}};
  const Operand bias{contiguous(DType::float32, {d.out_channels}, d.bias)};
  return plan_convolution(inp, *weights, bias, {DType::uint8, {{d.out_scale}, {d.zero_point}}},
                          {static_cast<int>(d.threads)});
}

}  // namespace

extern "C" void* create_layer(const void* description) {
  const auto& described = *static_cast<const Description*>(description);
  const Result<Plan> plan = plan_layer(described);
  if (!plan.ok()) {
    std::fprintf(stderr, "%s\n", plan.status().message().c_str());
    return nullptr;
  }
  return new Layer{*plan,
                   std::vector<std::byte>(plan->workspace_size()),
                   {static_cast<int>(described.threads), run_on_openmp}};
}

extern "C" bool run_layer(void* handle, const void* inp, void* out) {
  Layer& layer = *static_cast<Layer*>(handle);
  return layer.plan.run(inp, out, layer.workspace, layer.threads).ok();
}

extern "C" void destroy_layer(void* handle) { delete static_cast<Layer*>(handle); }
