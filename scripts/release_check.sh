# Part of ./dev release: checks the packages of one architecture, as a user would unpack them.

# check_binary FILE FOLDER: it asks for nothing but the oldest glibc, and the libraries in the package's FOLDER.
check_binary() {
  local file=$1 described name
  described=$("$tools-readelf" --wide --dynamic --version-info "$file")
  while read -r name; do
    [[ $name =~ ^(ld-linux-.*|lib(c|m|dl|rt|pthread)\.so\.[0-9])$ || -f $2/$name ]] ||
      fail "$file needs $name, which is neither glibc's nor in the package"
  done < <(grep -oP '\(NEEDED\).*\[\K[^]]*' <<<"$described")
  while read -r name; do
    if [[ $name != GLIBC_[0-9]* ]] ||
      ! printf '%s\n' "$name" "GLIBC_$oldest_glibc" | sort --version-sort --check=quiet; then
      fail "$file needs symbols of $name, which glibc $oldest_glibc lacks"
    fi
  done < <(grep -oP '  Name: \K\S+(?=  Flags)' <<<"$described")
  while read -r name; do
    [[ $name == \$ORIGIN* ]] || fail "$file looks for libraries in '$name', outside the package"
  done < <(grep -oP '\(R(UN)?PATH\).*\[\K[^]]*' <<<"$described" | tr : '\n')
}

# check_files FOLDER LICENSES: an unpacked package, with bin/ and lib/.
check_files() {
  local file
  while IFS= read -rd '' file; do
    check_binary "$file" "$1/lib"
  done < <(find "$1" -type f \( -path "$1/bin/*" -o -name '*.so' -o -name '*.so.*' \) -print0)
  for file in LICENSE NOTICE; do cmp "$root/$file" "$2/$file"; done
  diff -r "$out/licenses" "$2/third-party"
}

# check_example FOLDER COMMAND...: with the package's worker and an empty cache, the command must print the example's
# objects, and report nothing but its progress.
check_example() {
  local found expected worker=$scratch/worker
  printf '#!/bin/bash\nexec %s "$@"\n' "$(printf '%q ' "${target[@]}" "$1/bin/planish-worker")" >"$worker"
  chmod +x "$worker"
  rm -rf "$scratch/cache"
  if ! PLANISH_WORKER=$worker "${target[@]}" "${@:2}" "$root"/examples/shapes.{onnx,png} >"$scratch/out" \
    2>"$scratch/err" || grep -qvE ': [0-9]+ of [0-9]+$' "$scratch/err"; then
    fail "the example went wrong with $1: $(<"$scratch/err")"
  fi
  expected=$(grep -oP '"label": "\K\w+' "$root/examples/shapes.json" | sort | xargs)
  found=$(grep -owE "${expected// /|}" "$scratch/out" | sort | xargs) || true
  [[ $found == "$expected" ]] || fail "with $1, the example gives '$found' and not '$expected'"
}

check_tarball() {
  local prefix=$scratch/$tarball
  tar -xzf "$staged/$tarball.tar.gz" -C "$scratch"
  check_files "$prefix" "$prefix/share/doc/planish"
  check_example "$prefix" "$prefix/bin/planish" detect --tune quick
  "$tools-g++" -std=c++17 "$root/examples/api/detect.cpp" -o "$scratch/detect" -static-libstdc++ -static-libgcc \
    -I"$prefix/include" -L"$prefix/lib" -lplanish "-Wl,-rpath,$prefix/lib,-rpath-link,$prefix/lib"
  check_example "$prefix" "$scratch/detect"
}

check_wheel() {
  local site=$scratch/python-$1 wheel=("$staged"/planish-*-cp"${1/./}"-*.whl)
  (($(stat -c %s "${wheel[0]}") < 30000000)) || fail "${wheel[0]} is over 30 MB"
  logged pip release_pip "$1" install --no-compile --target "$site" --only-binary :all: --platform "$manylinux" \
    --platform "manylinux2014_$architecture" "${wheel[0]}"
  check_files "$site/planish" "$site/planish-$planish_version.dist-info/licenses"
  PYTHONPATH=$site check_example "$site/planish" "$release/python/$platform-$1/bin/python" \
    "$root/examples/api/detect.py"
}

check_packages() {
  local scratch=$out/check glibc=$out/compiler/$triple/sysroot/lib64 version
  local -x PLANISH_CACHE_DIR=$scratch/cache CUDA_VISIBLE_DEVICES=''
  # The sysroot's own loader, so that all runs on the oldest glibc.
  local target=("$glibc/ld-$oldest_glibc.so" --inhibit-cache --library-path "$glibc")
  [[ $architecture == x86_64 ]] || target=("qemu-$architecture" "${target[@]}")
  rm -rf "$scratch"
  mkdir "$scratch"
  say "Checking the tarball for $architecture"
  check_tarball
  for version in "${pythons[@]}"; do
    say "Checking the wheel for Python $version on $architecture"
    check_wheel "$version"
  done
  rm -rf "$scratch"
}
