#!/bin/sh
# build.sh [CMAKE_FLAG...]: builds the npm package in build/web, and the page on it in build/page. Emscripten must be
# on the path.
set -eu
cd "$(dirname "$0")/../.."
source=bindings/javascript
built=build/wasm/$source

emcmake cmake -S . -B build/wasm -G Ninja -C cmake/wasm.cmake --log-level=WARNING "$@" >/dev/null
cmake --build build/wasm --parallel "${JOBS:-1}" --target modules

rm -rf build/web build/page
$source/node_modules/.bin/tsc --project $source --outDir build/page
mkdir build/page/sprat/wasm build/page/demo
cp $built/wasm/*.mjs $built/wasm/*.wasm build/page/sprat/wasm
cp $built/package.json LICENSE build/page/sprat
cp $source/README.md build/page/sprat
emscripten=$(em-config EMSCRIPTEN_ROOT)
python3 -m tools.licenses build/page/sprat build/wasm --without CLI11 pcre2-8 utf8proc \
  --other Emscripten "$emscripten/LICENSE" --other musl "$emscripten/system/lib/libc/musl/COPYRIGHT"
cp -R build/page/sprat build/web

# The page needs only the tools' modules.
rm build/page/sprat/wasm/engine* build/page/*/*.d.ts
cp $source/page/index.html build/page
cp $source/page/page.css build/page/page
cp examples/*.pte examples/images/*.png build/page/demo
cd src/measure/page
cp style.css ../../../build/page/report.css
cat common.js compare.js profile.js layout.js graph.js inspect.js >../../../build/page/report.js
