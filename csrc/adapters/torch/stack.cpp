#include "adapters/torch/stack.h"

#include <bit>
#include <map>
#include <utility>

#include "adapters/torch/host.h"

namespace fused_quant::torch {
namespace {

using Element = Parameter::Element;

// Neither call can fail on a list that the dispatcher made.
template <class Visitor>
void for_each_item(Value list, const Visitor& visit) {
  size_t size = 0;
  shim().list_size.ignoring_failure(to_handle<ListHandle>(list), &size);
  for (size_t i = 0; i < size; ++i) {
    Value item = 0;
    shim().list_item.ignoring_failure(to_handle<ListHandle>(list), i, &item);
    visit(item);
  }
}

template <class Read>
auto read_list(Value list, const Read& read) {
  std::vector<decltype(read(list))> items;
  for_each_item(list, [&](Value item) { items.push_back(read(item)); });
  return items;
}

std::string read_string(StringHandle* string) {
  size_t size = 0;
  const char* data = nullptr;
  shim().string_size(string, &size);
  shim().string_data(string, &data);
  return {data, size};
}

Argument read(const Parameter& parameter, Value value) {
  if (parameter.is_optional) {
    if (value == 0) return {};
    value = *to_handle<Value>(value);
  }
  const auto one_or_list = [&](const auto& read_one) {
    return parameter.is_list ? Argument(read_list(value, read_one)) : Argument(read_one(value));
  };
  switch (parameter.element) {
    case Element::tensor:
      return one_or_list([&](Value v) { return view(to_handle<TensorHandle>(v), parameter.name); });
    case Element::integer:
      return one_or_list([](Value v) { return std::bit_cast<int64_t>(v); });
    case Element::real:
      return one_or_list([](Value v) { return std::bit_cast<double>(v); });
    case Element::dtype:
      return read_dtype(static_cast<int32_t>(value), parameter.name);
    case Element::boolean:
      return value != 0;
    case Element::string:
      return read_string(to_handle<StringHandle>(value));
  }
  return {};
}

void release(const Parameter& parameter, Value value) {
  if (parameter.is_optional) {
    if (value == 0) return;
    auto* box = to_handle<Value>(value);
    value = *box;
    shim().delete_box.ignoring_failure(box);
  }
  const auto release_one = [&](Value item) {
    if (parameter.element == Element::tensor) DeleteTensor()(to_handle<TensorHandle>(item));
    if (parameter.element == Element::string) {
      shim().delete_string.ignoring_failure(to_handle<StringHandle>(item));
    }
  };
  if (parameter.is_list) {
    for_each_item(value, release_one);
    shim().delete_list.ignoring_failure(to_handle<ListHandle>(value));
  } else {
    release_one(value);
  }
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

}  // namespace

Parameter Parameter::parse(std::string name, std::string_view type) {
  static const std::map<std::string_view, Element> kElements = {
      {"Tensor", Element::tensor}, {"ScalarType", Element::dtype}, {"bool", Element::boolean},
      {"int", Element::integer},   {"SymInt", Element::integer},   {"float", Element::real},
      {"str", Element::string}};
  Parameter parameter{std::move(name)};
  parameter.is_optional = remove_suffix(type, "?");
  parameter.is_list = remove_suffix(type, "[]");
  const auto found = kElements.find(type);
  if (found == kElements.end()) throw TypeError("unsupported schema type " + std::string(type));
  parameter.element = found->second;
  return parameter;
}

OwnedStack::~OwnedStack() {
  for (size_t i = 0; i < parameters_.size(); ++i) release(parameters_[i], values_[i]);
}

std::vector<Argument> OwnedStack::arguments(size_t count) const {
  std::vector<Argument> arguments;
  arguments.reserve(count);
  for (size_t i = 0; i < count; ++i) arguments.push_back(read(parameters_[i], values_[i]));
  return arguments;
}

}  // namespace fused_quant::torch
