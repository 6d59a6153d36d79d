find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(planish_test_support STATIC ${support_sources})
target_include_directories(planish_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(planish_test_support PUBLIC planish_backend GTest::gmock)

# One program a layer, build/bin/test_LAYER, from the sources in tests/LAYER.
foreach(layer base ir import passes backend cpu cuda engine accuracy vision)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(test_${layer} ${sources})
    target_link_libraries(test_${layer} PRIVATE planish_test_support planish_${layer} GTest::gtest_main)
    add_test(NAME ${layer} COMMAND test_${layer})
  endif()
endforeach()
target_compile_definitions(test_import PRIVATE PLANISH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_source_files_properties(engine/timing_cache_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS PLANISH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Driven by tests/python/conformance.py.
add_executable(onnx_conformance conformance/main.cpp)
target_link_libraries(onnx_conformance PRIVATE planish_engine)

# Driven by tests/python/test_random_graphs.py.
add_executable(list_rewrites rewrites/main.cpp)
target_link_libraries(list_rewrites PRIVATE planish_engine)

# The worker with a fault in one tactic, for tests/python/test_tuning.py. The linker puts it before planish::candidates.
add_executable(faulty_worker faulty_worker/faults.cpp ../tools/worker/main.cpp)
target_link_libraries(faulty_worker PRIVATE planish_engine)
set(wrapped _ZN7planish10candidatesERKNS_6TargetERKNS_4StepERKNS_11TacticQueryE)
target_compile_definitions(faulty_worker PRIVATE WRAPPED="${wrapped}")
target_link_options(faulty_worker PRIVATE LINKER:--wrap=${wrapped})
add_dependencies(test_cuda planish-worker)

# Driven by tests/python/test_api_threads.py.
add_executable(api_threads api/threads.cpp)
target_link_libraries(api_threads PRIVATE planish::planish)

add_subdirectory(fuzz)
