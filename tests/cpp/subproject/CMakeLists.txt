# Takes the library by add_subdirectory, and builds one program with a convolution and one without.
cmake_minimum_required(VERSION 3.24)
project(fused_quant_subproject LANGUAGES CXX)

add_subdirectory(../../.. fused_quant)
add_link_options(LINKER:--gc-sections -s)

add_executable(with_convolution main.cpp)
target_compile_definitions(with_convolution PRIVATE WITH_CONVOLUTION)
target_link_libraries(with_convolution PRIVATE fused_quant::fused_quant)
add_executable(without_convolution main.cpp)
