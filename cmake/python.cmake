# fused_quant._C: the pybind11 module, which also holds the kernels of torch.ops.fused_quant.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB python_sources CONFIGURE_DEPENDS
  ${csrc}/adapters/python/*.cpp ${csrc}/adapters/torch/*.cpp)
pybind11_add_module(fused_quant_python MODULE NO_EXTRAS ${python_sources})
set_target_properties(fused_quant_python PROPERTIES OUTPUT_NAME _C)
target_include_directories(fused_quant_python PRIVATE ${csrc})
target_compile_options(fused_quant_python PRIVATE
  -Wall -Wextra -Wno-missing-field-initializers $<$<CONFIG:Release>:-O2>)
target_link_libraries(fused_quant_python PRIVATE fused_quant::fused_quant ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Keeps the core private, so that another copy of it in the process cannot take its place.
  target_link_options(fused_quant_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
endif()

install(TARGETS fused_quant_python LIBRARY DESTINATION fused_quant COMPONENT python)
install(FILES ${PROJECT_SOURCE_DIR}/kernels.yaml DESTINATION fused_quant COMPONENT python)
