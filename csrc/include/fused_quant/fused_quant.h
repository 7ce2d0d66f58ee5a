// The whole public API.
#pragma once

#include "fused_quant/arrange.h"
#include "fused_quant/ascend.h"
#include "fused_quant/boxed.h"
#include "fused_quant/cache.h"
#include "fused_quant/convolution.h"
#include "fused_quant/elementwise.h"
#include "fused_quant/isa.h"
#include "fused_quant/plan.h"
#include "fused_quant/pooling.h"
#include "fused_quant/program.h"
#include "fused_quant/resize.h"
#include "fused_quant/status.h"
#include "fused_quant/tensor.h"
#include "fused_quant/tosa.h"
