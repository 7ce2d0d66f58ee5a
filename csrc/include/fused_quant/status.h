// How calls fail. Nothing in the library throws or aborts on bad input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace fused_quant {

enum class Code : uint8_t {
  ok,
  invalid_argument,  // A value, shape or stride is wrong.
  invalid_type,      // An element type is wrong.
  unsupported,       // Valid, but past a limit of this build or processor.
  out_of_memory,
};

class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == Code::ok; }
  Code code() const { return code_; }
  // Names the offending argument and its value.
  const std::string& message() const { return message_; }

 private:
  Code code_ = Code::ok;
  std::string message_;
};

// A value, or the reason why there is none. Check ok() before dereferencing.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  // NOLINTBEGIN(bugprone-unchecked-optional-access): ok() is the caller's check.
  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }
  // NOLINTEND(bugprone-unchecked-optional-access)

 private:
  std::optional<T> value_;
  Status status_;
};

}  // namespace fused_quant
