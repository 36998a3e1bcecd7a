#!/bin/sh
# emscripten.sh COMMAND...: runs it with Emscripten on the path. Unless it is there already, it comes from
# conda-forge, together with a recent Node.
set -eu
if ! command -v em++ >/dev/null; then
  root=$(cd "$(dirname "$0")/../.." && pwd)
  "$root/tools/conda_env.sh" "$root/build/env/emscripten" emscripten=4.0.9 >&2
  PATH=$root/build/env/emscripten/bin:$PATH
fi
exec "$@"
