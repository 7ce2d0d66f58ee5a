#include "adapters/python/convert.h"

#include <string>
#include <string_view>

namespace fused_quant::python {
namespace {

struct Types {
  py::object torch_tensor = py::module_::import("torch").attr("Tensor");
  py::object torch_dtype = py::module_::import("torch").attr("dtype");
  py::object require = py::module_::import("numpy").attr("require");
  py::dict known_dtypes;  // Spelling out a dtype's name takes microseconds.
};

Types& types() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<Types> storage;
  return storage.call_once_and_store_result([] { return Types(); }).get_stored();
}

bool is_tensor(py::handle object) {
  return py::isinstance<py::array>(object) || py::isinstance(object, types().torch_tensor);
}

std::string describe(py::handle object) { return py::str(object); }

DType dtype_named(std::string_view spelling) {
  const std::string_view bare = spelling.substr(spelling.find('.') + 1);
  for (int i = 0; i <= static_cast<int>(DType::float64); ++i) {
    if (name(static_cast<DType>(i)) == bare) return static_cast<DType>(i);
  }
  throw py::type_error("the dtype " + std::string(spelling) + " is not supported");
}

int64_t to_integer(py::handle object) {
  const auto integer = py::reinterpret_steal<py::object>(PyNumber_Index(object.ptr()));
  if (!integer) throw py::error_already_set();
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow != 0) throw py::value_error(describe(object) + " does not fit in 64 bits");
  return value;
}

bool is_integer(py::handle object) { return PyIndex_Check(object.ptr()) != 0; }

template <class Convert>
auto convert_each(const py::sequence& items, const Convert& convert) {
  std::vector<decltype(convert(items))> values;
  values.reserve(items.size());
  for (const py::object item : items) values.push_back(convert(item));
  return values;
}

double to_real(py::handle object) { return py::float_(py::reinterpret_borrow<py::object>(object)); }

Tensor view_array(const py::array& array) {
  Tensor tensor{to_dtype(array.dtype()),
                {array.shape(), array.shape() + array.ndim()},
                {array.strides(), array.strides() + array.ndim()},
                array.data()};
  for (int64_t& stride : tensor.strides) stride /= array.itemsize();
  return tensor;
}

Tensor view_torch_tensor(py::handle object) {
  Tensor tensor{to_dtype(object.attr("dtype")), convert_each(object.attr("shape"), to_integer),
                convert_each(object.attr("stride")(), to_integer)};
  if (object.attr("is_cpu").cast<bool>()) {
    tensor.data = PyLong_AsVoidPtr(object.attr("data_ptr")().ptr());
  } else if (!object.attr("is_meta").cast<bool>()) {
    throw py::value_error("expected a CPU tensor, got one on " + describe(object.attr("device")));
  }
  return tensor;
}

}  // namespace

DType to_dtype(py::handle dtype) {
  py::dict& known = types().known_dtypes;
  if (!known.contains(dtype)) known[dtype] = static_cast<int>(dtype_named(describe(dtype)));
  return static_cast<DType>(known[dtype].cast<int>());
}

py::array empty_array(const Tensor& like) {
  Dims byte_strides = like.strides;
  for (int64_t& stride : byte_strides) stride *= element_size(like.dtype);
  return {py::dtype(std::string(name(like.dtype))), like.sizes, byte_strides};
}

Tensor Converter::tensor(py::handle object) {
  if (!is_tensor(object)) {
    throw py::type_error("expected a tensor or an array, got " + describe(py::type::of(object)));
  }
  owners_.push_back(py::reinterpret_borrow<py::object>(object));
  if (!py::isinstance<py::array>(object)) return view_torch_tensor(object);
  auto array = py::reinterpret_borrow<py::array>(object);
  const bool native = array.dtype().byteorder() == '=' || array.dtype().byteorder() == '|';
  if (!native || (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) == 0) {
    array = types().require(array, array.dtype().attr("newbyteorder")("="), "A");
    owners_.push_back(array);
  }
  return view_array(array);
}

Argument Converter::argument(py::handle object) {
  if (object.is_none()) return {};
  if (py::isinstance<py::bool_>(object)) return object.cast<bool>();
  if (py::isinstance<py::int_>(object)) return to_integer(object);
  if (py::isinstance<py::str>(object)) return object.cast<std::string>();
  if (py::isinstance<py::list>(object) || py::isinstance<py::tuple>(object)) {
    return list(py::reinterpret_borrow<py::sequence>(object));
  }
  if (is_tensor(object)) return tensor(object);
  if (py::isinstance<py::dtype>(object) || py::isinstance(object, types().torch_dtype)) {
    return to_dtype(object);
  }
  if (is_integer(object)) return to_integer(object);
  return to_real(object);
}

Argument Converter::list(const py::sequence& items) {
  if (!items.empty() && is_tensor(py::object(items[0]))) {
    return convert_each(items, [this](py::handle item) { return tensor(item); });
  }
  for (const py::object item : items) {
    if (!is_integer(item)) return convert_each(items, to_real);
  }
  return convert_each(items, to_integer);
}

std::vector<Argument> Converter::arguments(const py::sequence& objects) {
  return convert_each(objects, [this](py::handle object) { return argument(object); });
}

}  // namespace fused_quant::python
