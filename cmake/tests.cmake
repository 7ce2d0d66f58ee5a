# One program for each tests/cpp/test_*.cpp, which ctest runs.
enable_testing()
find_package(Threads REQUIRED)

add_library(fused_quant_reference STATIC ${csrc}/reference/convolution.cpp)
fused_quant_internal(fused_quant_reference)
target_link_libraries(fused_quant_reference PUBLIC fused_quant Threads::Threads)

file(GLOB test_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cpp/test_*.cpp)
foreach(source IN LISTS test_sources)
  cmake_path(GET source STEM test)
  add_executable(${test} ${source})
  fused_quant_internal(${test})
  target_link_libraries(${test} PRIVATE fused_quant_reference)
  add_test(NAME ${test} COMMAND ${test})
endforeach()

if(FUSED_QUANT_EXECUTORCH)
  add_executable(test_executorch ${PROJECT_SOURCE_DIR}/tests/cpp/executorch/test_kernels.cpp)
  target_link_libraries(test_executorch PRIVATE fused_quant::executorch)
  add_test(NAME test_executorch COMMAND test_executorch)
endif()

# For processors without VNNI: its kernels become AVX2 code, and are always available.
option(FUSED_QUANT_SIMDE "Emulate the VNNI instruction sets with SIMDe, for tests only" OFF)
if(FUSED_QUANT_SIMDE)
  foreach(isa IN LISTS built_isas)
    if(isa MATCHES vnni)
      target_compile_options(fused_quant_${isa} PRIVATE
        -mno-avx512f -mno-avxvnni -O1 -w -include ${PROJECT_SOURCE_DIR}/tests/cross/simde.h)
    endif()
  endforeach()
  set_source_files_properties(${csrc}/targets/isa.cpp PROPERTIES
    COMPILE_OPTIONS "-D__builtin_cpu_supports(feature)=true")
endif()

set(FUSED_QUANT_SANITIZE "" CACHE STRING "Clang's sanitizers, such as address,undefined or thread")
if(FUSED_QUANT_SANITIZE)
  include(${CMAKE_CURRENT_LIST_DIR}/sanitize.cmake)
endif()
