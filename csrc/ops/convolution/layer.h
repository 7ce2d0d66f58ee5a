// A convolution on any number of axes and with qparams along any of them, and its reduction to
// problems that an algorithm can take.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ops/convolution/integer_result.h"
#include "ops/convolution/weights.h"
#include "ops/sequence.h"

namespace fused_quant::convolution {

// As a Quantization's axis in a Layer, where other values index Layer::axes.
constexpr int64_t kChannelAxis = kMaxRank;

// What all the parts of one convolution share.
struct LayerContext {
  const PreparedWeights& weights;
  const Buffer<double>& bias;  // Real, for each output channel.
  Tensor inp;
  Tensor out;
  Isa isa;
  const PlanOptions& options;
  std::shared_ptr<const IntegerResult> integer_result;  // Null for the float formula.
};

struct Layer {
  std::vector<Axis> axes;  // The batch, then the spatial ones.
  Elements input;
  Elements output;
  Quantization inp_qparams;  // They may vary along the batch alone.
  Quantization out_qparams;
  // Where its pixels start in the context's tensors, in bytes.
  int64_t input_offset = 0;
  int64_t output_offset = 0;
};

struct LayerStep {
  std::shared_ptr<const Operation> operation;
  int64_t input_offset;
  int64_t output_offset;
};

// Usually there is just one.
Result<std::vector<LayerStep>> plan_layer(const LayerContext& context, const Layer& layer);

}  // namespace fused_quant::convolution
