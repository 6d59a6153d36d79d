# Part of ./dev: runs the tests. Each runner leaves a JUnit report in $reports, for the summary that comes last.
# An empty report stands for a program that crashed.

# run_ctest REGEX: the C++ test programs of the layers that match.
run_ctest() {
  GTEST_OUTPUT=xml:$reports/ ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure \
    --timeout 1500 --tests-regex "^$1\$" && return
  local name
  while IFS=: read -r _ name; do touch "$reports/test_$name.xml"; done <"$build/Testing/Temporary/LastTestsFailed.log"
  return 1
}

# run_shard PROGRAM INDEX: a share of one C++ test program. It is silent unless it fails.
run_shard() {
  local report=$reports/${1##*/}.$2
  GTEST_SHARD_INDEX=$2 GTEST_OUTPUT=xml:$report.xml timeout --foreground 1500 "$1" &>"$report.log" && return
  echo "${1##*/}, share $2 of $GTEST_TOTAL_SHARDS, exited with $?" >>"$report.log"
  tail -n 60 "$report.log"
  touch "$report.xml"
  return 1
}

# Packed tests have no CTest files, and one program has most of the work, so each is shared out over all the cores.
run_shards() {
  local program index cores
  cores=$(nproc)
  export -f run_shard
  for program; do
    for ((index = 0; index < cores; ++index)); do printf '%s\0' "$program" "$index"; done
  done | reports=$reports GTEST_TOTAL_SHARDS=$cores xargs -0 -n 2 -P "$cores" bash -c 'run_shard "$@"' -
}

dev_test() {
  if [[ $* == --arm ]]; then
    test_arm
    return
  fi
  local bin='' device='' filter='' layer='' exports='' tsan='' asan='' python=python3 status=0 pytest=()
  local suite=("$root/tests/python")
  while (($#)); do
    case $1 in
      --prebuilt) bin=$(prebuilt_bin "${2-}") && shift || exit ;;
      --device)
        [[ ${2-} =~ ^(cpu|cuda)$ ]] || bad_usage "--device is cpu or cuda"
        [[ $2 == cpu ]] || gpu_driver >/dev/null || fail "--device cuda, but nvidia-smi finds no GPU"
        device=$2 && pytest+=("$1=$2") && shift
        ;;
      --seeds)
        [[ ${2-} =~ ^([0-9]+:)?[0-9]+$ ]] || bad_usage "--seeds is a count, or FIRST:END"
        pytest+=("$1=$2") && shift
        ;;
      --architectures) export PLANISH_ALL_ARCHITECTURES=1 ;;
      --tsan) tsan=$root/build-tsan ;;
      --asan) asan=1 ;;
      --exports) exports=$build/exports ;;
      --) pytest+=("${@:2}") && break ;;
      -*) bad_usage "test has no option $1" ;;
      *)
        [[ -z $filter ]] || bad_usage "test takes one filter"
        filter=$1
        ;;
    esac
    shift
  done
  if [[ -n $filter ]] && compgen -G "$root/tests/$filter/*_test.cpp" >/dev/null; then layer=$filter filter=''; fi

  if [[ -n $asan ]]; then
    [[ -z $bin$tsan ]] || bad_usage "--asan goes with neither --prebuilt nor --tsan"
    compile_sanitized
    need_venv "$root/.venv" test
    python=$root/.venv/bin/python build=$sanitized
    # Those that feed models and files to the program. Python cannot load a module of this build.
    suite=("$root"/tests/python/test_{cases,darknet,eval,fuzz,onnx_suite,operators,padded,random_graphs}.py)
  elif [[ -z $bin ]]; then
    compile ON
    need_venv "$root/.venv" test
    need_venv "$root/.venv" ray
    need_packages iproute2
    need_browser
    need_nvrtc
    [[ $(uname -m) != x86_64 ]] || need_nvrtc_of 11
    [[ -z ${PLANISH_ALL_ARCHITECTURES-} ]] || need_nvrtc_of 12
    python=$root/.venv/bin/python
  fi
  if [[ -n $tsan ]]; then
    say "Building the library with ThreadSanitizer in $tsan"
    cmake -S "$root" -B "$tsan" -G Ninja -DCMAKE_CXX_FLAGS='-fsanitize=thread -g1' --log-level=WARNING >/dev/null
    cmake --build "$tsan" --target api_threads --parallel "$(nproc)" >&2
    export PLANISH_TSAN_BIN=$tsan/bin
    filter=${filter:-eight_threads}
  fi
  if [[ -n $exports ]]; then
    local exporter=${PLANISH_BENCH_PYTHON:-python3}
    if [[ -z $bin && -z ${PLANISH_BENCH_PYTHON-} ]]; then
      need_packages libgl1 libglib2.0-0 # For the OpenCV that ultralytics asks for.
      need_venv "$root/.venv-bench" exports
      exporter=$root/.venv-bench/bin/python
    fi
    say "Exporting real networks to $exports"
    "$exporter" "$root/tests/exports/make.py" "$exports"
    "$exporter" "$root/tests/exports/predict.py" "$exports/ultralytics"
    export PLANISH_EXPORTS=$exports
  fi
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  local reports=$scratch/reports
  mkdir "$reports"
  export PLANISH_CACHE_DIR=$scratch/cache PLANISH_BIN=${bin:-$build/bin}/planish
  export GTEST_BRIEF=1 GTEST_FILTER="*$filter*"
  if [[ $device == cuda ]]; then
    say "Leaving out the CPU's kernels, and the tests that only compile the GPU's"
    GTEST_FILTER+='-Cpu*:*.CompilesFor*'
  elif [[ $device == cpu ]]; then
    export CUDA_VISIBLE_DEVICES=''
  fi
  [[ -z ${PLANISH_ZOO-} ]] || PLANISH_ZOO=$(realpath -m -- "$PLANISH_ZOO")

  say "C++ tests"
  if [[ -z $bin ]]; then
    run_ctest "${layer:-.*}" || status=1
  elif [[ -n $layer ]]; then
    run_shards "$bin/test_$layer" || status=1
  else
    run_shards "$bin"/test_* || status=1
  fi
  if [[ -z $layer ]]; then
    say "Python tests"
    # pytest's 5 says that the filter matched nothing. The summary fails if it matched no C++ test either.
    "$python" -m pytest "${suite[@]}" -q -r N --tb=short -n "$(nproc)" --dist worksteal -k "$filter" \
      --junitxml="$reports/python.xml" "${pytest[@]}" || (($? == 5)) || status=1
    if [[ $device != cuda && -z $asan ]]; then
      say "Tests of Ray"
      "$python" -m pytest "$root/tests/fleet" -q -r N --tb=short -k "$filter" --junitxml="$reports/ray.xml" ||
        (($? == 5)) || status=1
    fi
  fi
  "$python" "$root/scripts/summarise_tests.py" "$reports" || status=1
  ((status == 0)) || fail "the tests failed"
}
