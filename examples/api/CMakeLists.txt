# cmake -S examples/api -B out -DCMAKE_PREFIX_PATH=WHERE_PLANISH_IS_INSTALLED && cmake --build out
cmake_minimum_required(VERSION 3.16)
project(planish_examples C CXX)

find_package(planish 0.1 REQUIRED)

add_executable(detect detect.cpp)
target_compile_features(detect PRIVATE cxx_std_17)
target_link_libraries(detect PRIVATE planish::planish)

add_executable(run run.c)
target_link_libraries(run PRIVATE planish::planish)
