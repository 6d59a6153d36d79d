# The GStreamer plugin, where GStreamer's development package is present.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(GSTREAMER QUIET IMPORTED_TARGET gstreamer-video-1.0)
endif()
if(GSTREAMER_FOUND)
  add_library(gstplanish MODULE element.cpp filter.cpp)
  target_include_directories(gstplanish PRIVATE ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(gstplanish PRIVATE planish_stream PkgConfig::GSTREAMER)
  # In bin/, as it looks for the tuning worker beside itself.
  set_target_properties(gstplanish PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                              BUILD_RPATH "$ORIGIN/../lib")
endif()
