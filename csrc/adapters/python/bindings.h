// Each topic adds its functions to fused_quant._C from a file of its own.
#pragma once

#include <pybind11/pybind11.h>

namespace fused_quant::python {

void bind_operators(pybind11::module_& module);
void bind_program(pybind11::module_& module);
void bind_settings(pybind11::module_& module);

}  // namespace fused_quant::python
