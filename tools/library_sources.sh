#!/bin/sh
# library_sources.sh FOLDER: unpacks the distribution's sources of zlib, PCRE2 and utf8proc there, for cross-compiling,
# and leaves the system as it is. Where the distribution has none, CMake fetches the pinned releases instead.
set -eu
[ -d "$1/utf8proc" ] && exit 0
command -v apt-get >/dev/null || exit 0
mkdir -p "$1/apt/lists/partial" "$1/apt/parts"
cd "$1/apt"

# The system's own repositories, asked for sources.
for list in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
  case $list in */sources.list | */debian.sources | */ubuntu.sources) ;; *) continue ;; esac
  [ ! -f "$list" ] || sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"parts/${list##*/}"
done
apt() {
  apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/parts" -o Dir::State::lists="$PWD/lists" \
    -o Dir::Cache="$PWD/lists" -o APT::Sandbox::User="$(id -un)" "$@"
}
echo "Unpacking the sources of three libraries into $1"
download() { apt source --download-only --only-source "zlib$1" "pcre2$1" "utf8proc$1" >/dev/null; }
# Not every mirror has the sources of security updates.
if apt update && { download "" 2>/dev/null || { rm -f ./*_* && download "/$(. /etc/os-release && echo "$VERSION_CODENAME")"; }; }; then
  for name in zlib pcre2-8 utf8proc; do
    # With the distribution's fixes, where the program that applies them is there.
    if command -v dpkg-source >/dev/null; then
      dpkg-source -q --no-check --no-copy -x "${name%-8}"_*.dsc "../$name" >/dev/null
    else
      mkdir "../$name" && tar -xf "${name%-8}"_*.orig.tar.*[z2] -C "../$name" --strip-components 1
    fi
  done
fi
cd .. && rm -rf apt
