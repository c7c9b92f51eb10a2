# shellcheck shell=bash
# The set-up that the scripts in this folder share. Source it; it changes no directory.

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=$root/build/venv
# A bundle lies in its build folder. With relative paths, two such folders share cached objects.
export CCACHE_BASEDIR=$root

# Chooses the preset that configure and compile work on, and its folder if that has another name.
use_preset() {
  preset=$1
  build=$root/build/${2:-$preset}
}
use_preset release

# curl is for the line that the server prints to try.
# shellcheck disable=SC2034 # The scripts that source this file use it.
build_packages=(
  ca-certificates ccache cmake curl g++ ninja-build pkg-config
  libboost1.81-dev libboost-json1.81-dev libcaf-dev libcli11-dev libcurl4-openssl-dev
  libfmt-dev libhwy-dev libpcre2-dev libspdlog-dev libssl-dev libutf8proc-dev libxxhash-dev
  libprotozero-dev libyaml-cpp-dev libzmq3-dev nlohmann-json3-dev zlib1g-dev
)
cpack_packages=(dpkg-dev file)
# shellcheck disable=SC2034
test_packages=("${build_packages[@]}" "${cpack_packages[@]}" catch2 libboost-context1.81-dev openssl)
# shellcheck disable=SC2034
e2e_packages=(chromium chromium-driver iproute2 prometheus python3-venv)
# shellcheck disable=SC2034
lint_packages=(clang-format-19 clang-tidy-19 git python3-venv shellcheck)
# llvm has the symbolizer.
# shellcheck disable=SC2034
sanitizer_packages=("${test_packages[@]}" clang-19 libclang-rt-19-dev llvm-19)

say() {
  echo "troupe: $*" >&2
}

die() {
  say "$@"
  exit 1
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this system has no dpkg, so install the equivalents of these yourself: $*"
    return
  fi
  local installed package missing=()
  # dpkg-query fails if it has never heard of one package, but still lists the others.
  installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null) ||
    true
  for package in "$@"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "installing missing packages with apt-get: ${missing[*]}"
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the package lists as they are"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2
}

# Makes build/venv, and installs the named requirements file unless it is unchanged since last time.
install_python_packages() {
  local requirements=$root/$1 installed=$venv/installed-${1//\//-}
  cmp -s "$requirements" "$installed" && return
  say "installing $1 into $venv"
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement "$requirements" >&2
  cp "$requirements" "$installed"
}

# Configures the build with the named NAME=VALUE settings, unless it has them already.
configure() {
  local setting is_current=true
  for setting in "$@"; do
    grep -qsx "${setting%%=*}:[A-Z]*=${setting#*=}" "$build/CMakeCache.txt" || is_current=false
  done
  [[ -f $build/build.ninja ]] && $is_current && return
  cmake -S "$root" -B "$build" --preset "$preset" --log-level WARNING "${@/#/-D}" >&2
}

# A configuration that exists is kept, so that running and testing share their objects. A new one
# has the compiler flags of tools/test for the same reason, where the compiler is the tested one.
configure_if_new() {
  [[ -f $build/build.ninja ]] && return
  local strict=OFF
  [[ ${CXX:-} == "" && $(c++ -dumpversion) == 12 ]] && strict=ON
  configure TROUPE_BUILD_TESTS=OFF TROUPE_CUDA=OFF CMAKE_COMPILE_WARNING_AS_ERROR=$strict
}

# The tests compile the kernels for the host, so they need no nvcc. TROUPE_CUDA adds one target and
# changes no other, so switching it compiles nothing again.
configure_with_tests() {
  configure TROUPE_BUILD_TESTS=ON CMAKE_COMPILE_WARNING_AS_ERROR=ON TROUPE_CUDA=OFF
}

# Configures again even if nothing has changed, since the toolkit may have been installed since.
find_cuda_toolkit() {
  install_packages python3-pip # It fetches the headers of the fast attention kernels.
  configure TROUPE_CUDA=ON
  has_cuda_target || cmake "$build" --log-level WARNING >&2
  has_cuda_target
}

has_cuda_target() {
  grep -q '^build troupe_cuda:' "$build/build.ninja"
}

# shellcheck disable=SC2034
no_toolkit="CUDA Toolkit 12 or later and nccl.h were not both found; install them, and put nvcc on \
PATH or set CUDAToolkit_ROOT"

# One compiler for each core, or for each 1.5 GiB of free memory if that is fewer.
count_jobs() {
  awk -v cores="$(nproc)" '/^MemAvailable:/ {
    jobs = int($2 / 1572864)
    print (jobs < 1 ? 1 : jobs < cores ? jobs : cores)
  }' /proc/meminfo
}

# The compiler faults in its memory sooner on huge pages. In depend mode, ccache does not preprocess
# a file that is then compiled.
compile() {
  GLIBC_TUNABLES=glibc.malloc.hugetlb=1 CCACHE_DEPEND=1 \
    cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(count_jobs)}" --target "$@" >&2
}
