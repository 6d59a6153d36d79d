# libplanish.so, which exports the C API and nothing else.
find_package(nlohmann_json REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(planish_api SHARED ${sources})
add_library(planish::planish ALIAS planish_api)
target_include_directories(planish_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:include>)
target_link_libraries(planish_api PRIVATE planish_flags nlohmann_json::nlohmann_json)
target_link_options(planish_api PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--disable-new-dtags)
set_target_properties(planish_api PROPERTIES OUTPUT_NAME planish EXPORT_NAME planish SOVERSION 0 BUILD_RPATH $ORIGIN
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
