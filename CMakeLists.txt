cmake_minimum_required(VERSION 3.25)
project(planish VERSION 0.1.0 LANGUAGES CXX)

option(PLANISH_TESTS "Build the C++ tests" ON)
option(PLANISH_PYTHON "Build the Python module, for the interpreter Python_EXECUTABLE, which must have nanobind" OFF)
option(PLANISH_SANITIZE "With clang: AddressSanitizer, UBSan and the fuzzer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Only the CPU kernels are hot, and they ask for more themselves; the rest builds much faster this way.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
if(PLANISH_SANITIZE)
  # Instrumented code is slow to optimise, so only what tests/fuzz/CMakeLists.txt names is.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -gline-tables-only -O0)
  add_compile_options(-Wno-deprecated-declarations)  # Clang finds some inside libstdc++ 12.
  add_compile_definitions(PLANISH_SANITIZE _GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(cmake/layers.cmake)

# Each layer depends only on those before it.
foreach(layer base ir import passes backend cpu cuda engine accuracy vision edit stream flags api)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()
if(EXISTS ${PROJECT_SOURCE_DIR}/tools/CMakeLists.txt)
  add_subdirectory(tools)
endif()

if(PLANISH_PYTHON)
  add_subdirectory(python/module)
endif()

if(PLANISH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/bundle.cmake)
planish_bundle()
include(cmake/install.cmake)
