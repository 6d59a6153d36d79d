# Part of ./dev: makes the wheels and tarballs of a release in dist/. See docs/install.md.

source "$root/scripts/release_inputs.sh"
source "$root/scripts/release_check.sh"

# logged NAME COMMAND...: the output goes to $out/NAME.log, whose end is shown if the command fails.
logged() {
  local log=$out/$1.log status
  set +e # In front of `||`, a function would go on after a failure.
  (set -e && "${@:2}") >"$log" 2>&1
  status=$?
  set -e
  ((status == 0)) || { tail -n 40 "$log" >&2 && fail "the whole output is in $log"; }
}

# release_pip VERSION ARGUMENT...
release_pip() { "$release/python/linux-64-$1/bin/python" -m pip --disable-pip-version-check "${@:2}"; }

make_tarball() {
  local prefix=$out/$tarball documents=$out/$tarball/share/doc/planish
  cmake -S "$root" -B "$out/tarball" -G Ninja --toolchain "$toolchain" -DPLANISH_TESTS=OFF
  cmake --build "$out/tarball"
  rm -rf "$prefix"
  cmake --install "$out/tarball" --prefix "$prefix"
  cp "$out"/tarball/lib/libexif-planish.so.* "$prefix/lib"
  cp -r "$out/licenses" "$documents/third-party"
  tar -czf "$staged/$tarball.tar.gz" --sort=name --owner=0 --group=0 --mode=u=rwX,go=rX -C "$out" "$tarball"
}

# make_wheel VERSION. ccache gives it the tarball's objects, so only the Python module is compiled.
make_wheel() {
  local python=cp${1/./} abi=cp${1/./} suffix=.cpython-${1/./}-$architecture-linux-gnu.so
  [[ $1 != "${pythons[-1]}" ]] || abi=abi3
  SETUPTOOLS_EXT_SUFFIX=$suffix release_pip "$1" wheel "$root" --verbose --no-deps --no-build-isolation \
    --wheel-dir "$staged" -Cbuild-dir="$out/wheel-$1" -Ccmake.toolchain-file="$toolchain" \
    -Cwheel.tags="$python-$abi-$manylinux" -Ccmake.define.PLANISH_THIRD_PARTY_LICENSES="$out/licenses" \
    -Ccmake.define.Python_INCLUDE_DIR="$release/python/$platform-$1/include/python$1"
}

release_for() {
  local architecture=$1 platform=linux-${1/x86_64/64} triple=$1-conda-linux-gnu out=$release/$1 version
  local tools=$out/compiler/bin/$triple staged=$out/staged manylinux=manylinux_${oldest_glibc/./_}_$1
  local tarball=planish-$planish_version-linux-$1
  export PLANISH_RELEASE_DIR=$out
  rm -rf "$staged"
  mkdir -p "$staged"
  need_release_inputs
  say "Making the tarball for $architecture; $out/tarball.log shows the progress"
  logged tarball make_tarball
  for version in "${pythons[@]}"; do
    say "Making the wheel for Python $version on $architecture"
    logged "wheel-$version" make_wheel "$version"
  done
  check_packages

  mkdir -p "$dist"
  rm -f "$dist"/planish-*"$architecture".*
  mv "$staged"/* "$dist"
  cp "$out"/debian/sources/libexif_* "$dist" # The LGPL asks that its source is offered in the same place.
}

dev_release() {
  local release=$root/build-release dist=$root/dist toolchain=$root/cmake/release_toolchain.cmake oldest_glibc=2.28
  local pythons=(3.10 3.11 3.12) # The last has the stable ABI, as pyproject.toml says.
  local architecture planish_version
  (($#)) || set -- x86_64 aarch64
  for architecture; do
    [[ $architecture =~ ^(x86_64|aarch64)$ ]] || bad_usage "release takes x86_64 or aarch64, not '$architecture'"
  done
  [[ $(uname -m) == x86_64 && $(</etc/os-release) =~ VERSION_CODENAME=bookworm ]] ||
    fail "a release is made on Debian 12 for x86-64"
  command -v micromamba >/dev/null ||
    fail "release needs micromamba, for conda-forge's compilers: https://mamba.readthedocs.io says how to install it"
  need_packages autoconf automake autopoint ccache cmake dpkg-dev libtool make ninja-build pkgconf qemu-user
  planish_version=$(grep -oP 'project\(planish VERSION \K[0-9.]+' "$root/CMakeLists.txt")
  export CCACHE_BASEDIR=$root CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  unset CFLAGS CPPFLAGS CXXFLAGS LDFLAGS LD_LIBRARY_PATH PYTHONPATH # Such as -march=native.
  for architecture; do release_for "$architecture"; done
  (cd "$dist" && sha256sum planish-* libexif_* >SHA256SUMS && du -h --apparent-size planish-*)
}
