#!/bin/sh
# setup.sh GROUP...: installs what these groups need and this machine lacks, on Debian and Ubuntu. On a terminal it asks
# first. Where it cannot or may not install, it stops only for what CMake cannot fetch, and names that.
set -eu

# What a group cannot do without.
tools_of() {
  case $1 in
    build) echo g++ cmake ninja-build ;;
    test) echo python3-dev ;;
    python) echo python3 python3-venv ;;
    java) echo default-jdk-headless maven ;;
    android) echo aapt android-framework-res ;;
    apk) echo zipalign apksigner ;;
    lint) echo git clang-format-19 clang-tidy-19 ;;
    clang) echo clang-19 libclang-rt-19-dev ;;
    node) echo nodejs npm ;;
    browser) echo chromium ;;
    arm64) echo g++-aarch64-linux-gnu qemu-user ;;
    armv7) echo clang-19 lld-19 g++-arm-linux-gnueabihf qemu-user ;;
    wine) echo wine wine64 ;;
    pipelines) echo llvm-19 ;;
    firmware) echo gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib qemu-system-arm ;;
    *) echo "setup.sh: there is no group '$1'" >&2; exit 2 ;;
  esac
}

# What only saves CMake a download.
libraries_of() {
  case $1 in
    build) echo libfmt-dev libflatbuffers-dev flatbuffers-compiler flatbuffers-compiler-dev libcli11-dev \
      nlohmann-json3-dev libprotozero-dev libstb-dev zlib1g-dev pkg-config libpcre2-dev libutf8proc-dev ;;
    test) echo libgtest-dev ;;
  esac
}

has() { command -v "$1" >/dev/null; }

installed() {
  case $1 in
    g++) has c++ || has "${CXX:-g++}" ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
    python3-dev) python3 -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null ;;
    lib* | *-dev | *-res | flatbuffers-compiler | wine64)
      # Other systems have their own names for these, and the build will say what it misses.
      ! has dpkg-query || dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed' ;;
    ninja-build) has ninja ;;
    default-jdk-headless) has javac ;;
    maven) has mvn ;;
    nodejs) has node ;;
    g++-*) has "${1#g++-}-g++" ;;
    qemu-user) has qemu-aarch64 ;;
    llvm-19) has llvm-mca-19 ;;
    gcc-arm-none-eabi) has arm-none-eabi-g++ ;;
    *) has "$1" ;;
  esac
}

tools=
libraries=
for group; do
  packages=$(tools_of "$group")
  for package in $packages; do installed "$package" || tools="$tools $package"; done
  for package in $(libraries_of "$group"); do installed "$package" || libraries="$libraries $package"; done
done
[ -z "$tools$libraries" ] && exit 0

install() {
  has apt-get || return 1
  as_root=
  if [ "$(id -u)" != 0 ]; then
    has sudo || return 1
    # Without a terminal, nobody could give a password.
    [ -t 0 ] || sudo -n true 2>/dev/null || return 1
    as_root=sudo
  fi
  if [ -t 0 ]; then
    printf 'Missing:%s\nInstall them with %sapt-get? [y/N] ' "$tools$libraries" "${as_root:+sudo }" >&2
    read -r answer || return 1
    case $answer in [yY]*) ;; *) return 1 ;; esac
  fi
  echo "Installing with apt-get:$tools$libraries"
  # shellcheck disable=SC2086
  $as_root apt-get update -qq &&
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $tools $libraries >/dev/null
}

install && exit 0
if [ -n "$tools" ]; then
  echo "Please install these, as Debian names them:$tools" >&2
  exit 1
fi
echo "Not installed:$libraries. CMake will fetch the libraries that it needs into build/."
