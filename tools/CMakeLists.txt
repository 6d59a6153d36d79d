find_package(nlohmann_json REQUIRED)
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS planish/*.cpp compat/*.cpp view/*.cpp)
add_executable(planish ${sources})
target_include_directories(planish PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(planish SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(planish PRIVATE planish_accuracy planish_stream planish_flags nlohmann_json::nlohmann_json)
# These only parse flags and print reports, and their libraries' templates take long to optimise.
set_source_files_properties(planish/arguments.cpp planish/bench.cpp planish/build.cpp planish/doctor.cpp
                            planish/edit.cpp planish/eval.cpp planish/inspect.cpp planish/run.cpp planish/targets.cpp
                            planish/verify.cpp planish/view.cpp compat/trtexec_flags.cpp compat/trtexec_report.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
# The page of `planish view` is a part of the program.
foreach(name graph.css page.css page.html page.js)
  file(READ view/assets/${name} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS view/assets/${name})
endforeach()
configure_file(view/assets/assets.h.in view_assets.h @ONLY)
# The same program under TensorRT's names. They are never installed, as they would hide NVIDIA's.
foreach(name trtexec onnx2trt)
  add_custom_command(TARGET planish POST_BUILD COMMAND ln -sf planish $<TARGET_FILE_DIR:planish>/${name})
endforeach()

add_executable(planish-worker worker/main.cpp)
target_link_libraries(planish-worker PRIVATE planish_engine)
add_dependencies(planish planish-worker)

if(NOT SKBUILD)
  add_subdirectory(gstreamer)
endif()
