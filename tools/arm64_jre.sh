#!/bin/sh
# arm64_jre.sh FOLDER: unpacks the distribution's Java runtime for arm64 there, and leaves the system as it is.
set -eu
[ -e "$1/java" ] && exit 0
mkdir -p "$1/lists/partial"
cd "$1"
apt() {
  tool=$1
  shift
  "apt-$tool" -q=2 -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State::lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/lists" "$@"
}
echo "Unpacking Java for arm64 into $1"
apt get update
apt get download "$(apt cache depends default-jre-headless | grep -o 'openjdk-[0-9]*-jre-headless' | head -n 1)" zlib1g
for package in ./*.deb; do dpkg -x "$package" .; done
# Its settings are links into /etc.
find usr/lib/jvm -type l -lname '/etc/*' | while read -r link; do ln -sfn "$PWD$(readlink "$link")" "$link"; done
ln -s "$(find usr/lib/jvm -path '*/bin/java' | head -n 1)" java
rm -rf lists ./*.deb
