# shellcheck shell=bash
# Installing and building, shared by tools/shardsim, tools/test, tools/lint and .ci/run.
# Everything here writes to standard error and leaves standard input alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build

build_packages=(g++ cmake ninja-build libboost-graph-dev libcli11-dev libeigen3-dev libfmt-dev
  libhdf5-dev libicu-dev libpugixml-dev libtbb-dev libtomlplusplus-dev libyaml-cpp-dev
  nlohmann-json3-dev zlib1g-dev)
python_packages=(python3 python3-venv)
test_packages=(catch2 libbenchmark-dev python3-dev git patch)
lint_packages=(clang-format-19 clang-tidy-19)

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# install_missing PACKAGE...: on Debian and Ubuntu, installs those that are missing.
install_missing() {
  has_apt || return 0
  local present package missing=() as_root=()
  present=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package; do
    [[ $'\n'$present$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing with apt-get: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq || true # One unreachable source need not stop the rest.
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" && return
  echo "Could not install them. Ask an administrator for: apt-get install ${missing[*]}"
  return 1
} </dev/null >&2

is_configured() { [[ -f $1/build.ninja || -f $1/Makefile ]]; }

# configure FOLDER OPTION...: a new folder is a Release build with Ninja and ccache, where present.
configure() {
  local folder=$1 first=()
  shift
  if [[ ! -f $folder/CMakeCache.txt ]]; then
    first=(-DCMAKE_BUILD_TYPE=Release)
    command -v ninja >/dev/null && first+=(-G Ninja)
    command -v ccache >/dev/null && first+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  fi
  cmake -S "$root" -B "$folder" --log-level=WARNING ${first[@]+"${first[@]}"} "$@" && return
  echo "Configuring failed. The build needs these packages, here under Debian's names:"
  echo "  ${build_packages[*]}"
  echo "and for the tests: ${test_packages[*]} ${python_packages[*]}"
  return 1
} </dev/null >&2

# One job a core, but no more than memory allows at about 1 GiB each.
job_count() {
  local cores memory
  cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
  memory=$(awk '/^MemTotal/ { print int($2 / 1048576) + 1 }' /proc/meminfo 2>/dev/null || true)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((${memory:-cores} < cores ? memory : cores))}"
}

# compile FOLDER [OPTION...]: silent when nothing is stale.
compile() {
  cmake --build "$@" --parallel "$(job_count)" | {
    grep --line-buffered -vE 'Re-checking globbed|no work to do|Built target|Entering directory' || true
  }
} </dev/null >&2
