// What the C++ test programs share. They need no framework, so that they cross-compile.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "fused_quant/fused_quant.h"

namespace fused_quant::testing {

// A new thread for each worker.
inline Threads real_threads(int count) {
  return {count, [](void*, int workers, Threads::Work work, void* state) {
            std::vector<std::jthread> threads;
            for (int i = 0; i < workers; ++i) threads.emplace_back(work, state, i);
          }};
}

inline int64_t argument(int argc, char** argv, int index, int64_t otherwise) {
  return index < argc ? std::atoll(argv[index]) : otherwise;
}

class Tally {
 public:
  // `fault` is empty for a pass.
  void record(const std::string& fault) {
    if (!fault.empty() && failed_ < 20) std::printf("FAILED %s\n", fault.c_str());
    ++(fault.empty() ? passed_ : failed_);
  }
  // Prints the closing line, and gives the exit code.
  int finish(const char* title) const {
    std::printf("%s: %ld passed, %ld failed\n", title, passed_, failed_);
    return failed_ == 0 && passed_ > 0 ? 0 : 1;
  }

 private:
  long passed_ = 0;
  long failed_ = 0;
};

}  // namespace fused_quant::testing
