# The toolchain of `./dev release`: GCC with a sysroot of glibc 2.28, and only the libraries that the script prepared.
# The environment variable PLANISH_RELEASE_DIR names their folder, build-release/ARCHITECTURE.
set(release_dir $ENV{PLANISH_RELEASE_DIR})

set(CMAKE_SYSTEM_NAME Linux)
cmake_path(GET release_dir FILENAME CMAKE_SYSTEM_PROCESSOR)
set(CMAKE_CXX_COMPILER ${release_dir}/compiler/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)

set(CMAKE_FIND_ROOT_PATH ${release_dir}/libraries ${release_dir}/debian)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)  # It would find this machine's GStreamer.
set(CMAKE_CXX_FLAGS_INIT "-isystem \"${release_dir}/libraries/include\" -isystem \"${release_dir}/debian/usr/include\"")

# Each file gets a hidden C++ runtime of its own. That is sound because no exception crosses the C API.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
      "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL,--as-needed,--strip-all,-z,noexecstack,-z,relro")
endforeach()
# A function that glibc 2.28 lacks must fail the link, and not the user's program.
string(APPEND CMAKE_SHARED_LINKER_FLAGS_INIT ",--no-undefined")
# The Python module has no list of exports, and must not bind its inline functions to another libstdc++'s.
string(APPEND CMAKE_MODULE_LINKER_FLAGS_INIT ",-Bsymbolic")
