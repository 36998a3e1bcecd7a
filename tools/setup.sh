#!/bin/sh
# setup.sh GROUP...: installs what these groups need and this machine lacks, and says so.
# That works on Debian and Ubuntu. Elsewhere it names what is missing.
set -eu

packages_of() {
  case $1 in
    build) echo g++ cmake ninja-build libfmt-dev libflatbuffers-dev flatbuffers-compiler \
      flatbuffers-compiler-dev libcli11-dev nlohmann-json3-dev libprotozero-dev libstb-dev zlib1g-dev \
      pkg-config libpcre2-dev libutf8proc-dev ;;
    test) echo libgtest-dev python3-dev ;;
    python) echo python3 python3-venv ;;
    java) echo default-jdk-headless maven ;;
    android) echo aapt android-framework-res ;;
    lint) echo git clang-format-19 clang-tidy-19 ;;
    clang) echo clang-19 libclang-rt-19-dev ;;
    browser) echo chromium ;;
    arm64) echo g++-aarch64-linux-gnu qemu-user ;;
    pipelines) echo llvm-19 ;;
    firmware) echo gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib qemu-system-arm ;;
    *) echo "setup.sh: there is no group '$1'" >&2; exit 2 ;;
  esac
}

# CMake fetches the libraries that it does not find, so only the programs matter here.
programs_of() {
  case $1 in
    build) echo c++ cmake ninja ;;
    python) echo python3 ;;
    java) echo javac mvn ;;
    lint) packages_of lint ;;
    clang) echo clang++-19 ;;
    arm64) echo aarch64-linux-gnu-g++ qemu-aarch64 ;;
    pipelines) echo llvm-mca-19 ;;
    firmware) echo arm-none-eabi-g++ qemu-system-arm ;;
  esac
}

has() { command -v "$1" >/dev/null; }

installed() {
  case $1 in
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    lib* | *-dev | *-res | flatbuffers-compiler) dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed' ;;
    ninja-build) has ninja ;;
    default-jdk-headless) has javac ;;
    maven) has mvn ;;
    g++-aarch64-linux-gnu) has aarch64-linux-gnu-g++ ;;
    qemu-user) has qemu-aarch64 ;;
    llvm-19) has llvm-mca-19 ;;
    gcc-arm-none-eabi) has arm-none-eabi-g++ ;;
    *) has "$1" ;;
  esac
}

missing=
if ! has apt-get; then
  for group; do
    for program in $(programs_of "$group"); do has "$program" || missing="$missing $program"; done
  done
  [ -z "$missing" ] && exit 0
  echo "Please install:$missing (with a C++20 compiler, and zlib's headers)." >&2
  exit 1
fi

for group; do
  packages=$(packages_of "$group")
  for package in $packages; do installed "$package" || missing="$missing $package"; done
done
[ -z "$missing" ] && exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
  has sudo || { echo "Please run as root: apt-get install$missing" >&2; exit 1; }
  as_root=sudo
fi
echo "Installing with apt-get:$missing"
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
