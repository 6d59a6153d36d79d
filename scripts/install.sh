# Part of ./dev: installs what is missing, and touches neither the network nor sudo when nothing is.

need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu, so see to the equivalents of these yourself: $*"
    return
  fi
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) =~ ^installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One dead third-party source fails the update, and need not stop the installation.
  "${sudo[@]}" apt-get update -qq >&2 || true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}" >&2 ||
    fail "could not install ${missing[*]}"
}

# For the page of `planish view`. Ubuntu has Chromium only as a snap.
need_browser() {
  grep -qx ID=ubuntu /etc/os-release || need_packages chromium-headless-shell
}

# need_venv FOLDER [NAME]: a virtual environment, with the packages of scripts/requirements-NAME.txt.
need_venv() {
  local venv=$1 requirements=$root/scripts/requirements-${2-}.txt
  if [[ ! -x $venv/bin/python || ! -f $venv/bin/pip ]]; then
    need_packages python3-venv ca-certificates
    /usr/bin/python3 -m venv --clear "$venv"
  fi
  if [[ -n ${2-} ]] && ! cmp -s "$requirements" "$venv/installed-$2.txt"; then
    say "Installing the Python packages for $2 in $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
    cp "$requirements" "$venv/installed-$2.txt"
  fi
}

# Prints the major version of the NVIDIA driver, and fails where there is no GPU.
gpu_driver() {
  [[ $(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) =~ ^([0-9]+)\. ]] &&
    echo "${BASH_REMATCH[1]}"
}

# need_nvrtc_of MAJOR: NVIDIA's run-time compiler of that CUDA release, from the system or from its wheel.
need_nvrtc_of() {
  [[ -z ${PLANISH_NVRTC-} ]] || return 0
  [[ ! $(/sbin/ldconfig -p; find "$build/nvrtc" -name 'libnvrtc.so.*' 2>/dev/null) =~ libnvrtc\.so\.$1 ]] || return 0
  local wheel=nvidia-cuda-nvrtc-cu$1
  (($1 < 13)) || wheel='nvidia-cuda-nvrtc==13.0.*'
  need_venv "$root/.venv"
  say "Installing NVIDIA's run-time compiler, $wheel, in $build/nvrtc"
  "$root/.venv/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade --target "$build/nvrtc/$1" "$wheel"
}

# The newest that suits the driver and the first GPU. CUDA 12 dropped Kepler, and CUDA 13 everything before Turing.
need_nvrtc() {
  local driver capability=90
  driver=$(gpu_driver) || driver=580
  if [[ $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) =~ ^([0-9]+)\.([0-9]) ]]; then
    capability=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
  fi
  need_nvrtc_of $((driver < 525 || capability < 50 ? 11 : driver < 580 || capability < 75 ? 12 : 13))
}
