#include "adapters/python/bindings.h"
#include "adapters/torch/host.h"

PYBIND11_MODULE(_C, module) {
  using namespace fused_quant::python;

  module.doc() = "The compiled core of fused_quant.";
  pybind11::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(std::move(error));
    } catch (const fused_quant::torch::TypeError& wrong_type) {
      pybind11::set_error(PyExc_TypeError, wrong_type.what());
    }
  });
  bind_operators(module);
  bind_program(module);
  bind_settings(module);
}
