# planish._core, and around it a package that can be imported from the build folder: PYTHONPATH=build/python.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/planish)
# With a domain, no other module's translator sees our exceptions, which in a release have their own C++ runtime.
nanobind_add_module(_core STABLE_ABI NB_DOMAIN planish NB_SUPPRESS_WARNINGS core.cpp)
target_link_libraries(_core PRIVATE planish_api)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_RPATH $ORIGIN/../../lib
                                       INSTALL_RPATH $ORIGIN/lib)
add_dependencies(_core planish-worker)

file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/planish ../planish/*)
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/planish/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

if(NOT SKBUILD)
  add_library(bench_calls MODULE ${PROJECT_SOURCE_DIR}/bench/suites/calls.cpp)
  target_link_libraries(bench_calls PRIVATE planish::planish)
  set_target_properties(bench_calls PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib BUILD_RPATH $ORIGIN)
endif()
