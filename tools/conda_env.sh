#!/bin/sh
# conda_env.sh FOLDER PACKAGE...: makes an environment of those packages from conda-forge, unless it has them.
set -eu
folder=$1
shift

[ "$(cat "$folder/packages.txt" 2>/dev/null)" = "$*" ] && exit 0
if ! command -v micromamba >/dev/null; then
  echo "Please install micromamba (https://mamba.readthedocs.io). This target takes from conda-forge: $*" >&2
  exit 1
fi
echo "Installing into $folder: $*"
rm -rf "$folder"
mkdir -p "$folder"
folder=$(cd "$folder" && pwd)
rmdir "$folder"
micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
echo "$*" >"$folder/packages.txt"
