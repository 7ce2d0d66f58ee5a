# fused_quant::executorch: the kernels and the delegate, in one shared library that registers them
# when it is loaded.
cmake_minimum_required(VERSION 3.28)  # For the imported targets of ExecuTorch's wheel.

find_package(Python QUIET COMPONENTS Interpreter)
find_package(executorch CONFIG REQUIRED GLOBAL HINTS ${Python_SITEARCH}/executorch)

set(generated ${PROJECT_BINARY_DIR}/executorch_generated)
include(${CMAKE_CURRENT_LIST_DIR}/executorch_codegen.cmake)
fused_quant_generate_kernels(${PROJECT_SOURCE_DIR}/kernels.yaml ${csrc}/adapters/executorch
  ${generated})

file(GLOB executorch_sources CONFIGURE_DEPENDS ${csrc}/adapters/executorch/*.cpp)
add_library(fused_quant_executorch SHARED ${executorch_sources} ${generated}/kernels.cpp)
add_library(fused_quant::executorch ALIAS fused_quant_executorch)
set_target_properties(fused_quant_executorch PROPERTIES EXPORT_NAME executorch)
target_include_directories(fused_quant_executorch
  PRIVATE ${csrc} PUBLIC $<BUILD_INTERFACE:${generated}/include>)
target_compile_options(fused_quant_executorch PRIVATE
  -Wall -Wextra -Wno-missing-field-initializers $<$<CONFIG:Release>:-O2>)
target_link_libraries(fused_quant_executorch PUBLIC fused_quant executorch::runtime)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # A program that only runs .pte files uses none of its symbols, and the linker would drop it.
  target_link_options(fused_quant_executorch INTERFACE
    "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:fused_quant::executorch>,--pop-state")
endif()

if(FUSED_QUANT_PYTHON)
  add_dependencies(fused_quant_python fused_quant_executorch)
  install(TARGETS fused_quant_executorch LIBRARY DESTINATION fused_quant COMPONENT python)
endif()
