#!/bin/sh
# arm64_libraries.sh FOLDER: unpacks the distribution's static zlib, PCRE2 and utf8proc for arm64 there, and leaves
# the system as it is. Where the distribution has none, CMake fetches their sources instead.
set -eu
[ -e "$1/usr/include/utf8proc.h" ] && exit 0
command -v apt-get >/dev/null || exit 0
mkdir -p "$1/lists/partial"
cd "$1"
apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State::lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/lists" "$@"
}
echo "Unpacking libraries for arm64 into $1"
if apt update && apt download zlib1g-dev libpcre2-dev libutf8proc-dev; then
  for package in ./*.deb; do dpkg -x "$package" .; done
  rm usr/lib/*/*.so
fi
rm -rf lists ./*.deb
