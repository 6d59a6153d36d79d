find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_library(YAML_LIBRARY yaml REQUIRED)
planish_layer(import planish_ir ${YAML_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(planish_import SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
