# What `cmake --install` gives; or, under scikit-build-core, what a wheel holds beside the Python code.
include(CMakePackageConfigHelpers)

set_target_properties(planish planish-worker planish_api PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS planish planish-worker DESTINATION bin)

if(SKBUILD)
  install(TARGETS planish_api LIBRARY DESTINATION lib NAMELINK_SKIP)
  install(TARGETS _core DESTINATION .)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/lib DESTINATION . PATTERN "libplanish*" EXCLUDE)
  if(PLANISH_THIRD_PARTY_LICENSES)  # A folder that `./dev release` gathers.
    install(DIRECTORY ${PLANISH_THIRD_PARTY_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third-party)
  endif()
  return()
endif()

install(TARGETS planish_api EXPORT planish LIBRARY DESTINATION lib)
install(DIRECTORY include/planish DESTINATION include)
install(FILES LICENSE NOTICE DESTINATION share/doc/planish)
install(EXPORT planish FILE planish-config.cmake NAMESPACE planish:: DESTINATION lib/cmake/planish)
write_basic_package_version_file(planish-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/planish-config-version.cmake DESTINATION lib/cmake/planish)
file(CONFIGURE OUTPUT planish.pc @ONLY CONTENT [[
prefix=${pcfiledir}/../..

Name: Planish
Description: Compiles and runs ONNX and Darknet models on a GPU or a CPU
Version: @PROJECT_VERSION@
Cflags: -I${prefix}/include
Libs: -L${prefix}/lib -lplanish
]])
install(FILES ${PROJECT_BINARY_DIR}/planish.pc DESTINATION lib/pkgconfig)
