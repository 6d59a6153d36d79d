# Part of ./dev: cross-compiles for aarch64 on Debian, and runs the CPU's kernel tests and the example under qemu-user.

# Unpacks Debian's arm64 libraries in a folder, so that the system's own packages stay as they are.
need_arm_libraries() {
  local folder=$1 link
  [[ ! -f $folder/complete ]] || return 0
  say "Fetching arm64 libraries into $folder"
  mkdir -p "$folder/lists/partial" "$folder/debs"
  local apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oDir::State::Lists="$folder/lists"
    -oDir::Cache="$folder" -oAPT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  (cd "$folder/debs" && "${apt[@]}" download libfmt9 libfmt-dev libjpeg62-turbo libjpeg62-turbo-dev libpng16-16 \
    libpng-dev zlib1g zlib1g-dev libexif12 libexif-dev libyaml-0-2 libyaml-dev libminizip1 libminizip-dev \
    libgtest-dev libgmock-dev)
  find "$folder/debs" -name '*.deb' -exec dpkg -x {} "$folder" \;
  while IFS= read -r link; do ln -sfn "$folder$(readlink "$link")" "$link"; done < <(find "$folder/usr" -lname '/*')
  cp -r "$folder/usr/include/aarch64-linux-gnu/." "$folder/usr/include"
  touch "$folder/complete"
}

test_arm() {
  local out=$root/build-arm libraries=$root/build-arm/libraries
  compile ON # For the headers that suit any architecture, and the result to compare with.
  need_packages g++-aarch64-linux-gnu qemu-user
  need_arm_libraries "$libraries"
  PKG_CONFIG_LIBDIR=$libraries cmake -S "$root" -B "$out" -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_PREFIX_PATH="$libraries/usr" >/dev/null
  cmake --build "$out" --parallel "$(nproc)" --target planish test_cpu >&2
  local qemu=(qemu-aarch64 -L /usr/aarch64-linux-gnu
    -E "LD_LIBRARY_PATH=$libraries/usr/lib/aarch64-linux-gnu:$libraries/lib/aarch64-linux-gnu")
  "${qemu[@]}" "$out/bin/test_cpu" --gtest_brief=1
  local example=(detect "$root/examples/shapes.onnx" "$root/examples/shapes.png" --device cpu --no-tune)
  say "The example on aarch64, which must give the boxes that it gives here"
  "${qemu[@]}" "$out/bin/planish" "${example[@]}" | grep -v ^Latency | tee "$out/example.txt"
  "$build/bin/planish" "${example[@]}" | grep -v ^Latency | diff - "$out/example.txt"
}
