# Part of ./dev: format, lint and types. The versions are fixed, because each formats and warns in its own way.

# sources REGEX: the files whose extension matches, each ended by a zero byte. Ignored folders are left out.
sources() {
  (cd "$root" && git ls-files -z --cached --others --exclude-standard) | grep -zE "\\.($1)\$" |
    while IFS= read -rd '' file; do
      [[ ! -f $root/$file ]] || printf '%s\0' "$root/$file"
    done
}

need_checkers() {
  need_packages git clang-format-14 "$@"
  need_venv "$root/.venv" test
  need_venv "$root/.venv" ray
  need_venv "$root/.venv" check
}

python_tool() { (cd "$root" && .venv/bin/python -m "$@"); }

clang_format() { sources 'c|cpp|h|hpp|cu|cuh' | xargs -0 clang-format-14 "$@"; }

# Release 21 and later skip the system's headers, which halves the time. Ubuntu 24.04 has none of them.
tidy=clang-tidy-22
if grep -qx ID=ubuntu /etc/os-release; then tidy=clang-tidy-18; fi

# A file's findings are printed together, and nothing for a file that has none.
clang_tidy() {
  # shellcheck disable=SC2016
  if (($#)); then printf '%s\0' "$@"; else sources cpp; fi |
    xargs -0 -n 1 -P "$(nproc)" bash -c 'found=$("$@" 2>&1) || { printf "%s\n" "$found"; exit 1; }' - \
      "$tidy" -p "$build" --quiet --extra-arg=-Wno-unknown-warning-option
}

shell_check() { (cd "$root" && shellcheck --external-sources --check-sourced dev .ci/run scripts/isolate.sh); }

dev_fmt() {
  (($# == 0)) || bad_usage "fmt takes no arguments"
  need_checkers
  clang_format -i
  python_tool ruff check --quiet --select I --fix
  python_tool ruff format --quiet
}

dev_check() {
  need_checkers "$tidy" shellcheck
  compile ON # clang-tidy reads the compiler's commands, and the files that the build generates.
  local failed=()
  say clang-format && clang_format --dry-run -Werror || failed+=("clang-format (run ./dev fmt)")
  say ruff format && python_tool ruff format --check --quiet || failed+=("ruff format (run ./dev fmt)")
  say ruff check && python_tool ruff check --quiet || failed+=(ruff)
  say mypy && python_tool mypy || failed+=(mypy)
  say shellcheck && shell_check || failed+=(shellcheck)
  say clang-tidy && clang_tidy "$@" || failed+=(clang-tidy)
  ((${#failed[@]} == 0)) || fail "these checks failed: ${failed[*]}"
  say "All checks passed"
}
