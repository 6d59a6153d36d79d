# Highway's headers are enough: isa.cpp does the dispatch, so nothing links to its library.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
planish_layer(cpu planish_backend)
target_include_directories(planish_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Leaves AVX-512, AVX2 and the baseline. Targets beyond AVX-512 have lower bits.
  target_compile_definitions(planish_cpu PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|(HWY_AVX3-1))")
else()
  target_compile_definitions(planish_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()

# Contraction is off so that an element gets the same bits in every copy of a loop, whichever task it falls in.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cpp)
set_source_files_properties(${kernels} filters.cpp resize.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=off")
if(PLANISH_SANITIZE)
  # With checks inline and UBSan's too, an unrolled kernel takes minutes to compile.
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -O1 -fno-sanitize=undefined
               -fsanitize-address-outline-instrumentation -fno-sanitize-address-use-after-scope)
endif()
# Vectorises the dense conversions.
set_source_files_properties(scalar_ops.cpp integer_matmul.cpp integer_filters.cpp byte_conv.cpp byte_pool.cpp
                            byte_table.cpp byte_winograd_conv.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
