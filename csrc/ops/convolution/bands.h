// A convolution, the depthwise one that reads it, and perhaps a pointwise one after that, run
// together over one band of rows at a time. The wide tensors between them then never leave a
// worker's cache, and the workers meet once instead of three times.
#pragma once

#include <memory>

#include "ops/convolution/driver.h"

namespace fused_quant::convolution {

// Null if the two cannot run by bands, or if the cost model expects no gain.
std::shared_ptr<const Operation> by_bands(const Driver& producer, const Driver& depthwise);

}  // namespace fused_quant::convolution
