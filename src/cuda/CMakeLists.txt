planish_layer(cuda planish_backend ${CMAKE_DL_LIBS})

# The tuner packs each weight for many tilings.
set_source_files_properties(tactics/conv_sm90.cpp tactics/mma.cpp PROPERTIES COMPILE_OPTIONS -O2)

# NVRTC reads the kernels from strings inside the library.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
add_custom_command(
  OUTPUT kernel_files.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=kernel_files.cpp -P
          ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${kernel_files} embed.cmake)
target_sources(planish_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
