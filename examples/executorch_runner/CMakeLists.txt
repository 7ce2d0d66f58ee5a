cmake_minimum_required(VERSION 3.28)
project(fused_quant_executorch_example LANGUAGES CXX)

find_package(fused_quant REQUIRED COMPONENTS executorch)

add_executable(runner runner.cpp)
# A model with operators that are not fused also needs executorch::kernels_optimized.
target_link_libraries(runner PRIVATE fused_quant::executorch)
