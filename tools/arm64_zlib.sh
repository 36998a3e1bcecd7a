#!/bin/sh
# arm64_zlib.sh FOLDER: unpacks the distribution's zlib for arm64 there, and leaves the system as it is.
# Where the distribution has none, CMake fetches zlib's source instead.
set -eu
[ -e "$1/usr/include/zlib.h" ] && exit 0
command -v apt-get >/dev/null || exit 0
mkdir -p "$1/lists/partial"
cd "$1"
apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State::lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/lists" "$@"
}
echo "Unpacking zlib for arm64 into $1"
if apt update && apt download zlib1g-dev; then dpkg -x zlib1g-dev_*.deb . && rm usr/lib/*/libz.so; fi
rm -rf lists ./*.deb
