// Runs a .pte file with one input and one output, and compares the output's bytes with a file's.
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>

#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

namespace {

std::string read_file(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

int fail(const char* path, const char* fault) {
  std::fprintf(stderr, "%s %s\n", path, fault);
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return fail(argv[0], "takes three files: MODEL.pte INPUT EXPECTED");
  executorch::extension::Module model(argv[1]);
  const auto method = model.method_meta("forward");
  if (!method.ok()) return fail(argv[1], "is not a program with the method forward");

  const auto wanted = method->input_tensor_meta(0);
  std::string bytes = read_file(argv[2]);
  if (!wanted.ok() || bytes.size() != wanted->nbytes()) {
    return fail(argv[2], "does not have the size of the model's input");
  }
  const auto input = executorch::extension::from_blob(
      bytes.data(), {wanted->sizes().begin(), wanted->sizes().end()}, wanted->scalar_type());

  const auto results = model.forward(input);
  if (!results.ok()) return fail(argv[1], "failed to run");
  const auto& output = results->front().toTensor();
  if (std::string_view(output.const_data_ptr<char>(), output.nbytes()) != read_file(argv[3])) {
    return fail(argv[1], "gave other bytes than expected");
  }
  std::printf("%s gave the same %zu bytes as PyTorch.\n", argv[1], output.nbytes());
}
