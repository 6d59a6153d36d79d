# Part of ./dev: builds, and copies what was built.

# need_build_packages ON|OFF ON|OFF: with or without those of the tests, and of the Python module.
need_build_packages() {
  local packages=(
    g++ cmake ninja-build libfmt-dev libhwy-dev libprotozero-dev libcli11-dev nlohmann-json3-dev libxxhash-dev
    libstb-dev libjpeg-dev libpng-dev libexif-dev libyaml-dev libminizip-dev fonts-dejavu-core ffmpeg graphviz
  )
  [[ $1 == OFF ]] || packages+=(
    ccache git libgtest-dev libgmock-dev pkgconf libgstreamer-plugins-base1.0-dev gstreamer1.0-tools
    gstreamer1.0-plugins-base
  )
  [[ $2 == OFF ]] || packages+=(python3-dev)
  need_packages "${packages[@]}"
}

# compile ON|OFF [ON|OFF]: with or without the tests, and likewise the Python module. Switching recompiles nothing.
compile() {
  local with_module=${2-$1}
  need_build_packages "$1" "$with_module"
  [[ $with_module == OFF ]] || need_venv "$root/.venv" module
  export CCACHE_BASEDIR=$root # So that the tests' own copies of the sources reuse these objects.
  say "Building in $build"
  cmake -S "$root" -B "$build" -G Ninja -DPLANISH_TESTS="$1" -DPLANISH_PYTHON="$with_module" \
    -DPython_EXECUTABLE="$root/.venv/bin/python" --no-warn-unused-cli --log-level=WARNING >/dev/null
  cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >&2
}

# build_program [ON]: with the Python module too.
build_program() {
  compile OFF "${1-OFF}"
  if gpu_driver >/dev/null; then need_nvrtc; fi
}

dev_build() {
  (($# == 0)) || bad_usage "build takes no arguments"
  build_program
}

dev_pack() {
  (($# == 1)) || bad_usage "pack takes a folder"
  local folder
  folder=$(realpath -m -- "$1")
  [[ $folder != "$build" ]] || fail "pack needs a folder other than $build"
  compile ON
  mkdir -p "$folder"/{bin,lib,python}
  find "$build/bin" -type f -exec install --strip -t "$folder/bin" {} +
  find "$build/bin" -type l -exec cp -Pf -t "$folder/bin" {} +
  cp -a "$build/lib/." "$folder/lib"
  cp -rL "$build/python/planish" "$folder/python"
  say "Packed $(du -csh "$folder"/{bin,lib,python} | tail -n 1 | cut -f 1) in $folder"
}

# Prints where the programs of a packed folder are.
prebuilt_bin() {
  [[ -n $1 ]] || bad_usage "--prebuilt takes a folder"
  [[ -x $1/bin/planish ]] || fail "$1 holds no bin/planish that can be run; ./dev pack makes such a folder"
  realpath -- "$1/bin"
}
