// How a target lists its dot products and their tiles.
#pragma once

#include "kernels/convolution/dots.h"

namespace fused_quant::targets {

// The pixels in a tile that is one, two, ... vectors wide: as many as the registers hold.
template <int... Counts>
struct Rows {};

// `Centicycles` is the cost of one step of one vector, in hundredths of a cycle.
template <class Dot, int Centicycles, class GemmRows, class LanewiseRows = Rows<>>
struct Use {};

template <class... Uses>
struct Dots {};

}  // namespace fused_quant::targets
