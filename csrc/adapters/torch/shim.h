// The part of PyTorch's stable C interface that we use. It is looked up in the running process, so
// the build needs no torch and one binary serves every release from 2.13 on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "fused_quant/tensor.h"

namespace fused_quant::torch {

// One argument or result on the dispatcher's stack: a number or an owning pointer.
using Value = uint64_t;
using Kernel = void (*)(Value* stack, uint64_t arguments, uint64_t results);

struct TensorHandle;
struct ListHandle;
struct StringHandle;
struct LibraryHandle;

// NOLINTBEGIN(performance-no-int-to-ptr): the stack holds pointers as integers.
template <class Handle>
Handle* to_handle(Value value) {
  return reinterpret_cast<Handle*>(value);
}
// NOLINTEND(performance-no-int-to-ptr)

inline Value to_value(const void* handle) { return reinterpret_cast<Value>(handle); }

// The release whose encoding of values we speak.
constexpr uint64_t kAbiVersion = (uint64_t{2} << 56U) | (uint64_t{13} << 48U);

// Throws if torch is not loaded or lacks the symbol.
void* find_symbol(const char* name);
[[noreturn]] void throw_last_error();

// A function that returns an error code. Calling it throws on failure.
template <class... Parameters>
class Function {
 public:
  explicit Function(const char* name) : pointer_(reinterpret_cast<Pointer>(find_symbol(name))) {}

  void operator()(Parameters... parameters) const {
    if (pointer_(parameters...) != 0) throw_last_error();
  }
  // For destructors.
  void ignoring_failure(Parameters... parameters) const { pointer_(parameters...); }

 private:
  using Pointer = int32_t (*)(Parameters...);
  Pointer pointer_;
};

// The value of an enumerator, such as "aoti_torch_dtype_int8".
int32_t find_constant(const char* name);

struct Shim {
  Function<const char*, const char*, const char*, uint32_t, LibraryHandle**> open_library{
      "aoti_torch_library_init_impl"};
  Function<LibraryHandle*, const char*, Kernel, uint64_t> add_kernel{"torch_library_impl"};
  Function<const char*, const char*, Value*, uint64_t> call{"torch_call_dispatcher"};

  Function<TensorHandle*, bool*> is_defined{"aoti_torch_is_defined"};
  Function<TensorHandle*, int32_t*> device_type{"aoti_torch_get_device_type"};
  Function<TensorHandle*, int32_t*> dtype{"aoti_torch_get_dtype"};
  Function<TensorHandle*, int64_t*> rank{"aoti_torch_get_dim"};
  Function<TensorHandle*, int64_t**> sizes{"aoti_torch_get_sizes"};
  Function<TensorHandle*, int64_t**> strides{"aoti_torch_get_strides"};
  Function<TensorHandle*, const void**> data{"torch_get_const_data_ptr"};
  Function<TensorHandle*, void**> mutable_data{"torch_get_mutable_data_ptr"};
  Function<int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, TensorHandle**>
      empty_strided{"aoti_torch_empty_strided"};
  Function<TensorHandle*, TensorHandle**> share_tensor{"aoti_torch_new_tensor_handle"};
  Function<TensorHandle*> delete_tensor{"aoti_torch_delete_tensor_object"};

  Function<size_t, ListHandle**> new_list{"torch_new_list_reserve_size"};
  Function<ListHandle*, Value> append{"torch_list_push_back"};
  Function<ListHandle*, size_t*> list_size{"torch_list_size"};
  Function<ListHandle*, size_t, Value*> list_item{"torch_list_get_item"};
  Function<ListHandle*> delete_list{"torch_delete_list"};

  Function<StringHandle*, size_t*> string_size{"torch_string_length"};
  Function<StringHandle*, const char**> string_data{"torch_string_c_str"};
  Function<StringHandle*> delete_string{"torch_delete_string"};

  Function<Value**> new_box{"torch_new_stable_ivalue"};
  Function<Value*> delete_box{"torch_delete_stable_ivalue"};

  Function<uint32_t*> thread_count{"torch_get_num_threads"};
  Function<int64_t, int64_t, int64_t, void (*)(int64_t, int64_t, void*), void*> parallel_for{
      "torch_parallel_for"};

  int32_t cpu = find_constant("aoti_torch_device_type_cpu");
  int32_t contiguous_format = find_constant("aoti_torch_memory_format_contiguous_format");
  int32_t channels_last = find_constant("aoti_torch_memory_format_channels_last");
  int32_t channels_last_3d = find_constant("aoti_torch_memory_format_channels_last_3d");
};

const Shim& shim();

int32_t to_scalar_type(DType dtype);
std::optional<DType> from_scalar_type(int32_t scalar_type);

}  // namespace fused_quant::torch
