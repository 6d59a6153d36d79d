# Part of ./dev: the build with AddressSanitizer and UBSan, and the fuzzer in it. See docs/fuzzing.md.

sanitized=$root/build-asan

# compile_sanitized [TARGET]: everything, or that target. The clang is the one that comes with ./dev check's clang-tidy.
compile_sanitized() {
  local release=${tidy##*-}
  need_build_packages ON OFF
  need_packages "clang-$release" "libclang-rt-$release-dev" llvm
  say "Building with AddressSanitizer and UBSan in $sanitized"
  cmake -S "$root" -B "$sanitized" -G Ninja -DCMAKE_CXX_COMPILER="clang++-$release" -DPLANISH_SANITIZE=ON \
    --log-level=WARNING >/dev/null
  CCACHE_BASEDIR=$root cmake --build "$sanitized" --target "${1-all}" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" >&2
  export PLANISH_SANITIZED=1
  # The status of a report must not be 1, which tests take for a refusal. NVIDIA's driver maps memory into the gap.
  export ASAN_OPTIONS=exitcode=99:protect_shadow_gap=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
  export UBSAN_OPTIONS=exitcode=99:print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}
  if [[ -x /usr/bin/llvm-symbolizer ]]; then export ASAN_SYMBOLIZER_PATH=/usr/bin/llvm-symbolizer; fi
}

# run_fuzzer TARGET MINUTES: goes on from the inputs that earlier runs kept, and stops at the first finding.
run_fuzzer() {
  local folder=$sanitized/fuzz/$1
  mkdir -p "$folder/corpus"
  PYTHONPATH=$root/tests:$root/tests/python "$root/.venv/bin/python" -P -m fuzz.seeds "$1" "$folder/seeds" || return
  say "Fuzzing $1 for $2 minute(s), with its log in $folder/log"
  # The labels of a data set are also looked for in the current folder, and beside it.
  mkdir -p "$scratch/$1/empty"
  # Short stacks and a short quarantine are quicker. fuzz_replay gives the whole report.
  local -x ASAN_OPTIONS=malloc_context_size=2:quarantine_size_mb=16:$ASAN_OPTIONS
  if (cd "$scratch/$1/empty" && PLANISH_FUZZ_TARGET=$1 PLANISH_CACHE_DIR=$PWD TMPDIR=$scratch \
    "$sanitized/bin/fuzzer" -max_total_time=$(($2 * 60)) -max_len=16384 -timeout=60 -malloc_limit_mb=256 \
    -rss_limit_mb=3072 -artifact_prefix="$folder/" "$folder/corpus" "$folder/seeds" &>"$folder/log"); then
    printf '%s: %s\n' "$1" "$(grep DONE "$folder/log")"
  else
    grep -v '^#[0-9]' "$folder/log" | tail -n 100 >&2
    return 1
  fi
}

dev_fuzz() {
  local minutes=15 targets=() failed=() target
  while (($#)); do
    case $1 in
      --minutes)
        [[ ${2-} =~ ^[1-9][0-9]*$ ]] || bad_usage "--minutes is a whole number, from 1 up"
        minutes=$2 && shift
        ;;
      *)
        [[ $1 =~ ^[a-z]+$ && -f $root/tests/fuzz/targets/$1.cpp ]] || bad_usage "fuzz has no target or option $1"
        targets+=("$1")
        ;;
    esac
    shift
  done
  ((${#targets[@]})) || mapfile -t targets < <(basename -s .cpp "$root"/tests/fuzz/targets/*.cpp)
  compile_sanitized fuzzer
  need_venv "$root/.venv" test
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  for target in "${targets[@]}"; do run_fuzzer "$target" "$minutes" || failed+=("$target"); done
  ((${#failed[@]} == 0)) || fail "the fuzzer found a fault in: ${failed[*]}"
}
