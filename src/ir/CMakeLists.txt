planish_layer(ir planish_base)
# References fold weights and check tactics.
set_source_files_properties(layout.cpp ops/conv.cpp ops/matmul.cpp ops/pointwise.cpp PROPERTIES COMPILE_OPTIONS -O2)
