#include "kernels/convert.h"
#include "targets/dispatch.h"
#include FUSED_QUANT_TARGET_HEADER
