file(GLOB sources CONFIGURE_DEPENDS targets/*.cpp)
add_library(planish_fuzz_targets STATIC ${sources} target.cpp mutations.cpp onnx_mutations.cpp)
target_include_directories(planish_fuzz_targets PUBLIC ..)
target_link_libraries(planish_fuzz_targets PUBLIC planish_vision)

# Driven by tests/python/test_fuzz.py.
add_executable(fuzz_replay replay.cpp)
target_link_libraries(fuzz_replay PRIVATE planish_fuzz_targets)

# Compiled in every build, and linked where there is a libFuzzer.
add_library(planish_fuzz_entry OBJECT libfuzzer.cpp)
target_link_libraries(planish_fuzz_entry PUBLIC planish_fuzz_targets)

if(PLANISH_SANITIZE)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE planish_fuzz_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  # Counters alone, and none in the kernels: tracing comparisons too would slow the tests that share this build.
  foreach(layer base ir import passes backend engine vision fuzz_targets)
    target_compile_options(planish_${layer} PRIVATE -O1 -fsanitize-coverage=inline-8bit-counters,pc-table)
  endforeach()
  target_compile_options(planish_cpu PRIVATE -O1)
endif()
