# The instruction sets of each architecture, slowest first, with the flags that their kernels need.
set(avx2_flags -mavx2 -mfma -mf16c -mbmi2)
set(avx_vnni_flags ${avx2_flags} -mavxvnni)
set(avx512_vnni_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set(neon_dot_flags -march=armv8.2-a+dotprod)
set(neon_i8mm_flags -march=armv8.2-a+dotprod+i8mm)

set(known_isas portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND known_isas avx2 avx_vnni avx512_vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND known_isas neon neon_dot neon_i8mm)
endif()

set(FUSED_QUANT_ISAS all CACHE STRING "Instruction sets to build besides portable: a list, or all")
option(FUSED_QUANT_PORTABLE "Build the portable kernels, which run on any processor" ON)

set(built_isas "")
foreach(isa IN LISTS known_isas)
  if(isa IN_LIST FUSED_QUANT_ISAS OR FUSED_QUANT_ISAS STREQUAL "all"
     OR (isa STREQUAL "portable" AND FUSED_QUANT_PORTABLE))
    list(APPEND built_isas ${isa})
  endif()
endforeach()
foreach(isa IN LISTS FUSED_QUANT_ISAS)
  if(NOT isa IN_LIST known_isas AND NOT isa STREQUAL "all")
    message(FATAL_ERROR "FUSED_QUANT_ISAS names '${isa}'; choose from ${known_isas}")
  endif()
endforeach()
