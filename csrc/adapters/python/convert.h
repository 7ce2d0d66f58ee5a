// Between Python objects and the core's types. Everything here needs the GIL. For threads, forced
// choices and exceptions, see adapters/torch/host.h.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <vector>

#include "adapters/torch/host.h"
#include "fused_quant/fused_quant.h"

namespace fused_quant::python {

namespace py = pybind11;

using torch::check;
using torch::unwrap;

// From a torch or NumPy dtype.
DType to_dtype(py::handle dtype);

// A new array with the tensor's dtype, sizes and strides, which must be dense.
py::array empty_array(const Tensor& like);

// Keeps alive the objects behind the views that it gives.
class Converter {
 public:
  // From a NumPy array or a torch tensor. A meta tensor gives null data. An array that is
  // unaligned or in foreign byte order is copied.
  Tensor tensor(py::handle object);
  // By the object's type: None, tensor, dtype, bool, int, float, str, or a list of one kind.
  Argument argument(py::handle object);
  std::vector<Argument> arguments(const py::sequence& objects);

 private:
  Argument list(const py::sequence& items);

  std::vector<py::object> owners_;
};

}  // namespace fused_quant::python
