# The C++ package. The wheel takes only the component `python`, so none of this is in it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fused_quant)

function(fused_quant_install target headers)
  install(DIRECTORY ${headers}/ TYPE INCLUDE)
  install(TARGETS ${target} EXPORT ${target} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${target} NAMESPACE fused_quant:: FILE ${target}-targets.cmake
    DESTINATION ${package_dir})
endfunction()

fused_quant_install(fused_quant ${csrc}/include)
if(FUSED_QUANT_EXECUTORCH)
  fused_quant_install(fused_quant_executorch ${generated}/include)
endif()

configure_file(${CMAKE_CURRENT_LIST_DIR}/fused_quant-config.cmake.in fused_quant-config.cmake @ONLY)
write_basic_package_version_file(fused_quant-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fused_quant-config.cmake
  ${PROJECT_BINARY_DIR}/fused_quant-config-version.cmake DESTINATION ${package_dir})

if(BUILD_SHARED_LIBS)
  set_target_properties(fused_quant PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
