# planish_layer(NAME LIBRARY...): the static library planish_NAME, from every source under the current folder.
function(planish_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(planish_${name} STATIC ${sources})
  target_include_directories(planish_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(planish_${name} PUBLIC ${ARGN})
endfunction()
