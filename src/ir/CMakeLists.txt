planish_layer(ir planish_base)
# References fold weights, check tactics and run the tails of detectors.
set_source_files_properties(layout.cpp ops/attention.cpp ops/conv.cpp ops/matmul.cpp ops/nms.cpp ops/pointwise.cpp
                            PROPERTIES COMPILE_OPTIONS -O2)
# Each new shape of a dynamic model goes through these thousands of times.
set_source_files_properties(build.cpp constant.cpp expr.cpp graph.cpp ops/view.cpp PROPERTIES COMPILE_OPTIONS -O2)
# The CPU's kernels call these too.
set_source_files_properties(framing.cpp ops/best_class.cpp ops/letterbox.cpp ops/suppress.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
