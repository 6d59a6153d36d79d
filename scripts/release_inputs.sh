# Part of ./dev release: prepares in $out the compiler, the libraries and the Pythons of one architecture.

# need_conda FOLDER PLATFORM SPEC...: an environment of conda-forge's packages, for a machine with the oldest glibc.
need_conda() {
  local folder=$1 platform=$2
  [[ $(cat "$folder/installed.txt" 2>/dev/null) != "${*:3}" ]] || return 0
  say "Installing ${*:3} in $folder"
  rm -rf "$folder"
  CONDA_OVERRIDE_GLIBC=$oldest_glibc micromamba create --quiet --yes --no-pyc --root-prefix "$release/conda" \
    --override-channels --channel conda-forge --prefix "$folder" --platform "$platform" "${@:3}" >&2
  echo "${*:3}" >"$folder/installed.txt"
}

# Debian's headers and font are those that the tests ran with. The sources are of what conda-forge has in another
# version, or not for each architecture. apt gets lists of its own, so that the system's stay as they are.
fetch_debian() {
  local folder=$out/debian
  mkdir -p "$folder"/{lists/partial,parts,sources}
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format 'deb $(REPO_URI) $(RELEASE) main' 'Identifier: Packages' |
    grep -E '/debian(-security)?/ bookworm(-security|-updates)? ' | sort -u |
    sed 'p; s/^deb/deb-src/' >"$folder/sources.list"
  local apt=(apt-get -qq -oAPT::Sandbox::User="$(id -un)" -oDir::Etc::SourceList="$folder/sources.list"
    -oDir::Etc::SourceParts="$folder/parts" -oDir::State::Lists="$folder/lists" -oDir::Cache="$folder")
  "${apt[@]}" update
  (cd "$folder/sources" && "${apt[@]}" source --only-source fmtlib libexif minizip)
  (cd "$folder" && "${apt[@]}" download "${debian_packages[@]}")
  find "$folder" -name '*.deb' -exec dpkg -x {} "$folder" \;
}

# install_autotools SOURCE FOLDER_TO_MAKE LDFLAGS OPTION...
install_autotools() (
  cd "$1" || exit
  autoreconf --install --force
  ./configure --host="$triple" --prefix="$out/libraries" --with-pic CC="$tools-gcc" AR="$tools-ar" \
    RANLIB="$tools-ranlib" CPPFLAGS="-I$out/libraries/include" CFLAGS=-O2 "${@:4}"
  make -C "$2" -j "$CMAKE_BUILD_PARALLEL_LEVEL" install LDFLAGS="$3"
)

# All are static, so that none can meet another copy in a user's process, but libexif: its licence lets a user replace
# it. That one gets a name of its own instead, libexif-planish.so.12.
build_libraries() {
  local sources=$out/debian/sources
  # GCC 14 refuses a line of minizip's writer, which Planish does not use.
  install_autotools "$sources"/minizip-*/ . "-L$out/libraries/lib" --disable-shared \
    CFLAGS='-O2 -Wno-error=incompatible-pointer-types'
  install_autotools "$sources"/libexif-*/ libexif '-release planish -Wl,--strip-all' --disable-static --disable-nls \
    --disable-docs
  cmake -S "$sources"/fmtlib-*/ -B "$sources/fmt" -G Ninja --toolchain "$toolchain" -DFMT_DOC=OFF -DFMT_TEST=OFF \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_PREFIX="$out/libraries" -DCMAKE_INSTALL_LIBDIR=lib
  cmake --build "$sources/fmt" --target install
}

need_libraries() {
  [[ ! -f $out/libraries/complete ]] || return 0
  rm -rf "$out/libraries" "$out/debian"
  need_conda "$out/libraries" "$platform" libjpeg-turbo=3.1 libpng yaml zlib # Later libjpegs have no static library.
  rm "$out"/libraries/lib/*.so*
  say "Building fmt, libexif and minizip"
  logged debian fetch_debian
  logged libraries build_libraries
  touch "$out/libraries/complete"
}

need_compiler() {
  need_conda "$out/compiler" linux-64 "gxx_impl_$platform=14.3" "sysroot_$platform=$oldest_glibc"
  # conda's GCC would give all that it links a run path into its own folder.
  sed -i -E 's/%\{!static:-rpath [^}]*\}//' "$out/compiler/lib/gcc/$triple"/*/specs
}

# Of each version, this machine's Python builds the wheel, and the target's gives the headers and runs the check.
need_pythons() {
  local version requirements
  mapfile -t requirements < <(grep -m 1 '^requires = ' "$root/pyproject.toml" | grep -oP '"\K[a-z][^"]*')
  for version in "${pythons[@]}"; do
    need_conda "$release/python/linux-64-$version" linux-64 "python=$version" pip libstdcxx
    need_conda "$release/python/$platform-$version" "$platform" "python=$version" pip libstdcxx
    logged pip release_pip "$version" install "${requirements[@]}"
  done
}

# The licence of each thing that NOTICE lists, from the very package that goes into the release.
gather_licenses() {
  local folder=$out/licenses name package
  rm -rf "$folder"
  mkdir -p "$folder"
  for name in "${debian_packages[@]}"; do
    cp "$out/debian/usr/share/doc/$name/copyright" "$folder/${name%-dev}.txt"
  done
  for name in fmtlib libexif minizip; do cp "$out/debian/sources/$name"-*/debian/copyright "$folder/$name.txt"; done
  cp "$out"/debian/sources/libexif-*/COPYING "$folder/LGPL-2.1.txt"
  for name in libjpeg-turbo libpng yaml zlib; do
    package=$(grep -hoP '"extracted_package_dir": "\K[^"]*' "$out/libraries/conda-meta/$name"-[0-9]*.json)
    cat "$package"/info/licenses/* >"$folder/$name.txt"
  done
  cp "$out/libraries/share/doc/libjpeg-turbo/README.ijg" "$folder"
  cp "$out/compiler/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION" "$folder/gcc-runtime.txt"
  package=$release/python/linux-64-${pythons[0]}/lib/python${pythons[0]}/site-packages/nanobind
  cp "$package"-*/licenses/LICENSE "$folder/nanobind.txt"
  sed '/\*\//q' "$package/ext/robin_map/include/tsl/robin_map.h" >"$folder/robin-map.txt" # Its first comment.
}

need_release_inputs() {
  local debian_packages=(
    fonts-dejavu-core libcli11-dev libhwy-dev libprotozero-dev libstb-dev libxxhash-dev nlohmann-json3-dev
  )
  need_compiler
  need_libraries
  need_pythons
  gather_licenses
}
