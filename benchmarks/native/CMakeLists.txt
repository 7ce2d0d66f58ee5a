cmake_minimum_required(VERSION 3.24)
project(fused_quant_native_benchmark LANGUAGES CXX)

find_package(fused_quant REQUIRED)
find_package(OpenMP REQUIRED)

add_library(layer MODULE layer.cpp)
target_link_libraries(layer PRIVATE fused_quant::fused_quant OpenMP::OpenMP_CXX)
