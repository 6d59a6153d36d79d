find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
planish_layer(import planish_ir)
target_include_directories(planish_import SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
