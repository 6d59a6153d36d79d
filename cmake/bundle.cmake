# Makes bin/ and lib/ of the build folder run, once copied, on a machine that has only libc and libstdc++.

# planish_bundle(): call once every program is defined.
function(planish_bundle)
  set(programs)
  set(folders ${PROJECT_SOURCE_DIR})
  while(folders)
    list(POP_FRONT folders folder)
    get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
    list(APPEND folders ${children})
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      get_target_property(type ${target} TYPE)
      if(type STREQUAL "EXECUTABLE")
        set_target_properties(${target} PROPERTIES BUILD_RPATH "$ORIGIN/../lib")
        # The older DT_RPATH also serves the libraries' own dependencies, such as libpng's zlib; DT_RUNPATH does not.
        target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
        list(APPEND programs $<TARGET_FILE:${target}>)
      endif()
    endforeach()
  endwhile()

  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/copy_libraries.cmake)
  set(manifest ${PROJECT_BINARY_DIR}/bundled_libraries.txt)
  add_custom_command(
    OUTPUT ${manifest}
    COMMAND ${CMAKE_COMMAND} "-DPROGRAMS=${programs}" -DFOLDER=${PROJECT_BINARY_DIR}/lib -DMANIFEST=${manifest} -P ${script}
    DEPENDS ${programs} ${script}
    COMMENT "Copying shared libraries to lib/"
    VERBATIM)
  add_custom_target(bundle ALL DEPENDS ${manifest})
endfunction()
