# The library itself, which needs neither Python nor torch.
include(${CMAKE_CURRENT_LIST_DIR}/isas.cmake)

set(csrc ${PROJECT_SOURCE_DIR}/csrc)
list(TRANSFORM built_isas PREPEND "Isa::" OUTPUT_VARIABLE isa_enumerators)
list(JOIN isa_enumerators "," isa_enumerators)

# Gives a target the library's private headers and arithmetic.
function(fused_quant_internal target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${csrc} ${csrc}/include)
  target_compile_definitions(${target} PRIVATE "FUSED_QUANT_BUILT_ISAS=${isa_enumerators}")
  # A contracted multiply and add rounds once, so the bytes would depend on the processor.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -fno-fast-math -ffunction-sections -fdata-sections
    -Wall -Wextra -Wno-missing-field-initializers)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${csrc}/base/*.cpp ${csrc}/ops/*.cpp)
add_library(fused_quant ${core_sources} ${csrc}/targets/isa.cpp)
add_library(fused_quant::fused_quant ALIAS fused_quant)
fused_quant_internal(fused_quant)
target_include_directories(fused_quant PUBLIC $<BUILD_INTERFACE:${csrc}/include>)
# The hot loops are in the kernels, and -O3 would double the size and build time of the rest.
target_compile_options(fused_quant PRIVATE $<$<CONFIG:Release>:-O2>)

# The loops that read, transform and pack weights are worth vectorizing.
set_source_files_properties(
  ${csrc}/ops/convolution/filters.cpp ${csrc}/ops/convolution/winograd_parts.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# These only check arguments and make plans, and are much of a small program's size.
set(planning_sources validate conversion convolution/choose convolution/convolution
  convolution/edges convolution/layer convolution/tiling convolution/weights elementwise/formula)
list(TRANSFORM planning_sources REPLACE ".+" "${csrc}/ops/\\0.cpp")
set_source_files_properties(${planning_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

# Only these objects get an instruction set's flags: see csrc/targets/dispatch.h.
file(GLOB family_sources CONFIGURE_DEPENDS ${csrc}/targets/families/*.cpp)
foreach(isa IN LISTS built_isas)
  add_library(fused_quant_${isa} OBJECT ${family_sources})
  fused_quant_internal(fused_quant_${isa})
  target_compile_definitions(fused_quant_${isa} PRIVATE
    FUSED_QUANT_TARGET_HEADER="targets/${isa}.h")
  # Optimized in every build type, so that no standard library function is left out of line.
  # GCC 12's own AVX-512 headers set off its warnings about uninitialized values, and the dead
  # branches of copy_short those about bounds.
  target_compile_options(fused_quant_${isa} PRIVATE
    ${${isa}_flags} -O2 -fwrapv -fno-strict-aliasing -fno-exceptions -Wno-psabi
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized
      -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread>)
  target_sources(fused_quant PRIVATE $<TARGET_OBJECTS:fused_quant_${isa}>)
endforeach()
