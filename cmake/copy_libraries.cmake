# A script: copies the shared libraries that PROGRAMS need into FOLDER, and lists the copies in MANIFEST.

# The programs' run path would lead back to the last copies, and hide the system's newer ones.
if(EXISTS ${MANIFEST})
  file(STRINGS ${MANIFEST} earlier ENCODING UTF-8)
  foreach(name IN LISTS earlier)
    file(REMOVE ${FOLDER}/${name})
  endforeach()
endif()

# The C and C++ runtimes are the machine's own: the GPU driver is loaded against them.
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${PROGRAMS}
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^libplanish" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")

file(MAKE_DIRECTORY ${FOLDER})
set(names "")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${FOLDER}/${name})  # The file itself, under the name of the link to it.
  string(APPEND names "${name}\n")
endforeach()
file(WRITE ${MANIFEST} "${names}")
