#include "adapters/executorch/blob.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "adapters/executorch/host.h"

namespace fused_quant::et {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "fused_quant stretch";
constexpr int64_t kVersion = 1;
constexpr size_t kWord = 8;

// Stored numbers: these never change.
enum class Tag : uint8_t {
  none = 0,
  constant = 1,
  activation = 2,
  dtype = 3,
  boolean = 4,
  integer = 5,
  real = 6,
  integers = 7,
  reals = 8,
  text = 9,
};

// After a failure every read gives zeros, so that callers need to check only once.
class Words {
 public:
  explicit Words(std::span<const std::byte> blob) : rest_(blob) {}

  const Status& status() const { return status_; }

  bool require(bool condition, std::string_view otherwise) {
    if (!condition && status_.ok()) {
      status_ = {Code::invalid_argument, "the blob is damaged: " + std::string(otherwise)};
    }
    return status_.ok();
  }

  int64_t integer() {
    int64_t value = 0;
    if (const auto word = take(kWord); !word.empty()) std::memcpy(&value, word.data(), kWord);
    return value;
  }

  // A number in [0, limit), or 0 after a failure.
  size_t below(size_t limit) {
    const auto value = static_cast<uint64_t>(integer());
    return require(value < limit, "a number is out of range") ? value : 0;
  }

  std::span<const std::byte> bytes() {
    const std::span<const std::byte> data = take(below(rest_.size()));
    take(-data.size() % kWord);
    return data;
  }

  std::string text() {
    const std::span<const std::byte> data = bytes();
    return {reinterpret_cast<const char*>(data.data()), data.size()};
  }

  DType dtype() {
    const Result<DType> found = to_dtype(static_cast<aten::ScalarType>(below(INT8_MAX)), "");
    return require(found.ok(), "a dtype is unknown") ? *found : DType::uint8;
  }

  template <class Read>
  auto list(const Read& read) {
    std::vector<decltype(read())> items;
    for (size_t left = below(rest_.size()); left > 0 && status_.ok(); --left) {
      items.push_back(read());
    }
    return items;
  }

  Dims integers() {
    return list([this] { return integer(); });
  }

 private:
  std::span<const std::byte> take(size_t count) {
    if (!require(count <= rest_.size(), "it ends early")) return {};
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  std::span<const std::byte> rest_;
  Status status_;
};

class Loader {
 public:
  Loader(std::span<const std::byte> blob, const PlanOptions& options)
      : words_(blob), options_(options) {}

  Result<Stretch> load() {
    words_.require(words_.text() == kMagic, "it does not start as a stretch does");
    if (const int64_t version = words_.integer(); version > kVersion) {
      return Status(Code::unsupported, "a later release wrote this program, in format " +
                                           std::to_string(version) + "; this one reads up to " +
                                           std::to_string(kVersion));
    }
    const bool per_sample = words_.integer() != 0;
    constants_ = words_.list([this] { return constant(); });
    Program program;
    program.inputs = words_.list([this] { return layout(); });
    program.outputs = words_.list([this] { return layout(); });
    for (int64_t left = words_.integer(); left > 0; --left) {
      Result<ProgramStep> next = step();
      if (!next.ok()) return next.status();
      program.steps.push_back(*std::move(next));
    }
    if (!words_.status().ok()) return words_.status();
    Result<Plan> plan = plan_program(std::move(program));
    if (!plan.ok()) return plan.status();
    return Stretch{*std::move(plan), per_sample, std::move(operands_)};
  }

 private:
  Tensor layout() { return {words_.dtype(), words_.integers(), words_.integers()}; }

  Tensor constant() {
    const DType dtype = words_.dtype();
    const Dims sizes = words_.integers();
    const std::span<const std::byte> data = words_.bytes();
    int64_t bytes = element_size(dtype);
    bool fits = true;
    for (const int64_t size : sizes) {
      fits = fits && size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes);
    }
    fits = fits && std::cmp_equal(bytes, data.size());
    if (!words_.require(fits, "a constant does not match its sizes")) return {};
    return contiguous(dtype, sizes, data.data());
  }

  Place place() {
    static constexpr std::array kKinds = {Place::Kind::input, Place::Kind::output,
                                          Place::Kind::temporary};
    return {kKinds[words_.below(kKinds.size())], words_.below(SIZE_MAX), words_.integer()};
  }

  // Adds its place to `inputs` if it is a tensor that the plan takes as it runs.
  Argument argument(bool is_input, std::vector<Place>& inputs) {
    switch (static_cast<Tag>(words_.below(static_cast<size_t>(Tag::text) + 1))) {
      case Tag::none:
        return {};
      case Tag::constant:
        return constant_argument(is_input, inputs);
      case Tag::activation:
        inputs.push_back(place());
        return layout();
      case Tag::dtype:
        return words_.dtype();
      case Tag::boolean:
        return words_.integer() != 0;
      case Tag::integer:
        return words_.integer();
      case Tag::real:
        return std::bit_cast<double>(words_.integer());
      case Tag::integers:
        return words_.integers();
      case Tag::reals:
        return words_.list([this] { return std::bit_cast<double>(words_.integer()); });
      case Tag::text:
        return words_.text();
    }
    return {};
  }

  Argument constant_argument(bool is_input, std::vector<Place>& inputs) {
    const size_t index = words_.below(constants_.size());
    if (!words_.status().ok()) return {};
    const Tensor& tensor = constants_[index];
    if (is_input) {
      const auto* data = static_cast<const std::byte*>(tensor.data);
      operands_.emplace_back(data, data + tensor.numel() * element_size(tensor.dtype));
      inputs.push_back(Place::constant(operands_.back().data()));
    }
    return tensor;
  }

  Result<ProgramStep> step() {
    std::string name = words_.text();
    const Result<const Operator*> op = find_operator(words_.text());
    if (!op.ok()) return words_.status().ok() ? op.status() : words_.status();
    std::vector<Place> inputs;
    size_t position = 0;
    const std::vector<Argument> arguments =
        words_.list([&] { return argument(position++ < (*op)->input_arguments, inputs); });
    CallOptions options{options_};
    options.plan.whole_model = true;
    std::vector<Place> outputs = words_.list([&] {
      options.out_strides.emplace_back(words_.integers());
      return place();
    });
    if (!words_.status().ok()) return words_.status();
    Result<Plan> plan = (*op)->plan(arguments, options);
    if (!plan.ok()) return Status(plan.status().code(), name + ": " + plan.status().message());
    return ProgramStep{std::move(name), *std::move(plan), std::move(inputs), std::move(outputs)};
  }

  Words words_;
  const PlanOptions& options_;
  std::vector<Tensor> constants_;
  std::vector<std::vector<std::byte>> operands_;
};

}  // namespace

Result<Stretch> load_stretch(std::span<const std::byte> blob, const PlanOptions& options) {
  if (reinterpret_cast<uintptr_t>(blob.data()) % kWord == 0) return Loader(blob, options).load();
  const std::vector<std::byte> aligned(blob.begin(), blob.end());
  return Loader(aligned, options).load();
}

}  // namespace fused_quant::et
