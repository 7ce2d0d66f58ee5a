# Puts the library, and all that links to it, under Clang's sanitizers. Any finding is fatal.
set(sanitize_flags -fsanitize=${FUSED_QUANT_SANITIZE} -fno-sanitize-recover=all -gline-tables-only)
# Clang warns about the insides of GCC 12's std::stable_sort.
target_compile_options(fused_quant PUBLIC ${sanitize_flags} -Wno-deprecated-declarations)
target_link_options(fused_quant PUBLIC ${sanitize_flags})
target_precompile_headers(fused_quant PRIVATE
  <algorithm> <array> <atomic> <cmath> <functional> <memory> <mutex> <numeric> <optional> <span>
  <string> <variant> <vector>)
# The rest is not optimized, which would take longer than the tests do.
target_compile_options(fused_quant_reference PRIVATE -O1)
foreach(isa IN LISTS built_isas)
  target_compile_options(fused_quant_${isa} PRIVATE ${sanitize_flags} -O1)
endforeach()

if(FUSED_QUANT_SANITIZE MATCHES address)
  # Only the branches of planning guide the fuzzer: tracing more would take most of the time.
  target_compile_options(fused_quant PRIVATE -fsanitize=fuzzer-no-link
    -fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
  add_executable(fuzz_arguments ${PROJECT_SOURCE_DIR}/tests/cpp/fuzz/arguments.cpp)
  fused_quant_internal(fuzz_arguments)
  target_link_libraries(fuzz_arguments PRIVATE fused_quant_reference -fsanitize=fuzzer)
endif()
