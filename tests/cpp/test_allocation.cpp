// A planned run allocates nothing: on every operator, convolution kernel and instruction set, from
// its first run on. The C allocator itself is replaced, so operator new is counted too.
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "harness.h"

namespace {
std::atomic<long> allocations = 0;
}

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

// The sanitizers bring allocators of their own, and offer a hook instead.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
extern "C" void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }
#else
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) { return ++allocations, __libc_calloc(count, size); }
void* realloc(void* old, size_t size) { return ++allocations, __libc_realloc(old, size); }
void* aligned_alloc(size_t align, size_t size) {
  return ++allocations, __libc_memalign(align, size);
}
int posix_memalign(void** block, size_t align, size_t size) {
  *block = aligned_alloc(align, size);
  return *block != nullptr ? 0 : ENOMEM;
}
}
#endif

namespace fused_quant::testing {
namespace {

constexpr int64_t kChannels = 16;
constexpr int64_t kSize = 20;
const Dims kImage = {2, kChannels, kSize, kSize};
const Dims kVolume = {1, kChannels, 4, kSize, kSize};

using Cases = std::vector<std::pair<std::string, Result<Plan>>>;

QParams qparams_for(DType dtype) { return is_floating(dtype) ? QParams{} : QParams{{0.05F}, {1}}; }

Result<Plan> convolution(const Operand& inp, const Dims& weight_sizes,
                         const ConvolutionOptions& geometry, const Output& out,
                         const PlanOptions& options) {
  static const std::vector<int8_t> kWeights(1 << 16, 3);
  const Result<Weights> weights = Weights::prepare(
      {contiguous(DType::int8, weight_sizes, kWeights.data()), {{0.01F}}}, geometry);
  if (!weights.ok()) return weights.status();
  return plan_convolution(inp, *weights, {}, out, options);
}

Cases products(const Operand& image, const Operand& volume, const Output& out,
               const PlanOptions& options) {
  const Dims dense = {kChannels, kChannels, 3, 3};
  const Operand matrices{contiguous(image.tensor.dtype, {2, kSize, kSize}), image.qparams};
  return {
      {"dense", convolution(image, dense, {.padding = {1}}, out, options)},
      {"pointwise", convolution(image, {kChannels, kChannels, 1, 1}, {}, out, options)},
      {"depthwise", convolution(image, {kChannels, 1, 3, 3}, {.groups = kChannels}, out, options)},
      {"3-D", convolution(volume, {4, kChannels, 2, 2, 2}, {}, out, options)},
      {"transposed", convolution(image, dense, {WeightForm::transposed, {2}}, out, options)},
      {"linear", convolution(matrices, {7, kSize}, {WeightForm::linear}, out, options)},
      {"bmm", plan_bmm(matrices, matrices, out, options)},
  };
}

Cases siblings(const Operand& image, const Operand& volume, const Output& out,
               const PlanOptions& options) {
  static const std::vector<int8_t> kTable(256);
  const Operand bytes{channels_last(DType::int8, kImage), {{1}}};
  const Operand table{contiguous(DType::int8, {256}, kTable.data()), {{1}}};
  const Operand gate{contiguous(image.tensor.dtype, {2, kChannels, 1, 1}), image.qparams};
  const PoolOptions pool{.kernel_size = {2}};
  const PoolOptions pool3d{.spatial_axes = 3, .kernel_size = {2}};
  const ResizeOptions larger{.output_size = Dims{33}};
  return {
      {"convert", plan_convert(image, {DType::int16, {{1}}, contiguous_strides(kImage)}, options)},
      {"add", plan_add(image, image, 2, out, options)},
      {"mul", plan_mul(image, gate, out, options)},
      {"relu", plan_relu(image, out, options)},
      {"hardswish", plan_hardswish(image, out, options)},
      {"lookup_table", plan_lookup_table(bytes, table, out, options)},
      {"max_pool2d", plan_max_pool(image, pool, out, options)},
      {"max_pool3d", plan_max_pool(volume, pool3d, out, options)},
      {"max_pool_with_indices", plan_max_pool_with_indices(image, pool, out, {}, options)},
      {"max_unpool",
       plan_max_unpool(image, contiguous(DType::int64, kImage), {40, 40}, out, options)},
      {"avg_pool2d", plan_avg_pool(image, pool, out, options)},
      {"avg_pool3d", plan_avg_pool(volume, pool3d, out, options)},
      {"adaptive_avg_pool", plan_adaptive_avg_pool(image, 2, {3}, out, options)},
      {"nearest", plan_upsample_nearest(image, larger, out, options)},
      {"bilinear", plan_upsample_bilinear(image, larger, out, options)},
      {"cat", plan_cat(std::vector{image, bytes}, 1, out, options)},
      {"pad", plan_pad(image, {{1, 2, 3, 4}, PadMode::reflect}, out, options)},
  };
}

Result<Plan> residual_block(const Operand& image, const Output& out, const PlanOptions& options) {
  const Result<Plan> conv =
      convolution(image, {kChannels, kChannels, 3, 3}, {.padding = {1}}, out, options);
  if (!conv.ok()) return conv;
  const Result<Plan> add = plan_add({conv->output(), out.qparams}, image, 1, out, options);
  if (!add.ok()) return add;
  return plan_program({{image.tensor},
                       {add->output()},
                       {{"conv", *conv, {Place::input()}, {Place::temporary(0)}},
                        {"add", *add, {Place::temporary(0), Place::input()}, {Place::output()}}}});
}

std::string fault_of(const std::string& label, const Result<Plan>& plan) {
  if (!plan.ok()) return label + ": " + plan.status().message();
  std::vector<std::vector<std::byte>> memory;
  const auto reserve = [&](const Tensor& tensor) {
    return memory.emplace_back(tensor.numel() * element_size(tensor.dtype)).data();
  };
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  const long at_start = allocations;
  for (const Tensor& tensor : plan->inputs()) inputs.push_back(reserve(tensor));
  for (const Tensor& tensor : plan->outputs()) outputs.push_back(reserve(tensor));
  std::vector<std::byte> workspace(plan->workspace_size());
  // Starting a thread would allocate.
  const Threads in_turn{2, [](void*, int workers, Threads::Work work, void* state) {
                          for (int worker = 0; worker < workers; ++worker) work(state, worker);
                        }};
  const long before = allocations;
  if (before == at_start) return "allocations are not being counted";
  const bool ran = plan->run(inputs, outputs, workspace).ok() &&
                   plan->run(inputs, outputs, workspace, in_turn).ok();
  const bool allocated = allocations != before;
  if (ran && !allocated) return {};
  return label + " on " + plan->kernel() + (ran ? " allocated" : " failed");
}

void check_all(Isa isa, DType dtype, bool is_channels_last, Tally& tally) {
  const auto layout = is_channels_last ? channels_last : contiguous;
  const Operand image{layout(dtype, kImage, nullptr), qparams_for(dtype)};
  const Operand volume{layout(dtype, kVolume, nullptr), qparams_for(dtype)};
  const Output out{dtype, qparams_for(dtype)};
  const PlanOptions options{2, isa};
  for (const auto cases : {products, siblings}) {
    for (const auto& [label, plan] : cases(image, volume, out, options)) {
      tally.record(fault_of(label, plan));
    }
  }
  tally.record(fault_of("program", residual_block(image, out, options)));
  for (const std::string& kernel : convolution_kernels(isa)) {
    for (const auto& [label, plan] : products(image, volume, out, {2, isa, kernel})) {
      if (plan.status().code() != Code::unsupported) tally.record(fault_of(label, plan));
    }
  }
}

}  // namespace
}  // namespace fused_quant::testing

int main() {
  using namespace fused_quant;
  testing::Tally tally;
  for (const Isa isa : available_isas()) {
    for (const DType dtype : {DType::uint8, DType::int16, DType::float16}) {
      testing::check_all(isa, dtype, true, tally);
    }
    testing::check_all(isa, DType::int8, false, tally);
  }
  return tally.finish("allocation");
}
