#!/bin/sh
# build_app.sh [MODEL]: builds the benchmark app, or an app that loops over MODEL, with native symbols kept.
# It needs Android's SDK and NDK, and takes the Gradle that `make android` installs, or else the one on the path.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

# Minibench's scripts read the results with `run-as`, which needs a debuggable app. A profile is truer without.
flavour=bench
type=Debug
if [ $# -gt 0 ]; then
  flavour=model_$(basename -- "$1" | sed 's/\.[^.]*$//' | tr -d '\n' | LC_ALL=C tr -c 'A-Za-z0-9' _)
  type=Release
  mkdir -p "$root/build/android/models/$flavour"
  cp -- "$1" "$root/build/android/models/$flavour/model.bin"
fi

PATH=$root/build/env/gradle/bin:$PATH
gradle --project-dir "$root/android" -PkeepSymbols ":app:assemble$(echo "$flavour" | sed 's/^b/B/; s/^m/M/')$type"
echo "The app is in $root/build/android/app/outputs/apk/$flavour"
