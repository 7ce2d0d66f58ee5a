// Per-tensor qparams of an 8-bit tensor, as its kernels take them.
#pragma once

#include <cstdint>

namespace fused_quant::kernels {

// int8 is handled as uint8 by flipping the top bit, which adds 128 to every field below.
struct ByteFormat {
  uint8_t flip = 0;
  uint8_t zero_point = 0;
  uint8_t low = 0;
  uint8_t high = 0;
};

}  // namespace fused_quant::kernels
