cmake_minimum_required(VERSION 3.24)
project(fused_quant_example LANGUAGES CXX)

find_package(fused_quant REQUIRED)
find_package(Threads REQUIRED)

add_executable(network network.cpp)
target_link_libraries(network PRIVATE fused_quant::fused_quant Threads::Threads)
