cmake_minimum_required(VERSION 3.24)
project(fused_quant VERSION 0.1.0 LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(FUSED_QUANT_PYTHON "Build the Python extension" OFF)
option(FUSED_QUANT_TESTS "Build the C++ tests" OFF)

include(cmake/core.cmake)
if(FUSED_QUANT_PYTHON)
  include(cmake/python.cmake)
endif()
if(FUSED_QUANT_TESTS)
  include(cmake/tests.cmake)
endif()
