// Running one of the elementwise NPU kernels over tensors with any strides.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/npu/family.h"
#include "ops/operation.h"

namespace fused_quant {

struct MapProblem {
  std::string_view name;
  kernels::NpuKernels::Map kernels::NpuKernels::* kernel;
  kernels::MapSettings settings;  // The types and the table are filled in from the fields below.
  std::vector<Tensor> inputs;     // They broadcast to the output's sizes.
  Tensor output;
  // Further inputs of the kernel, with one value for each index of the last axis.
  std::vector<std::vector<int32_t>> channel_values;
  std::vector<int16_t> table;
  std::string complaint;  // For when the kernel finds its inputs invalid.
};

Result<Plan> plan_map(MapProblem problem, const PlanOptions& options);

}  // namespace fused_quant
