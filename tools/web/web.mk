# WebAssembly: the npm package and the page. docs/web.md describes these targets.

EMSCRIPTEN := tools/web/emscripten.sh
JAVASCRIPT := bindings/javascript

.PHONY: web serve web-dist test-web race-web lint-web node-env

web: node-env cross-sources ## Build the npm package in build/web, and the page on it in build/page
	@tools/setup.sh build
	JOBS=$(JOBS) $(EMSCRIPTEN) tools/web/build.sh $(CMAKE_FLAGS)

serve: web ## Serve that page on this machine; LAN=1 opens it to the local network, and PORT= moves it
	python3 tools/web/serve.py $(if $(filter 1,$(LAN)),--lan) $(if $(PORT),--port $(PORT))

web-dist: web
	mkdir -p build/dist
	npm pack --silent --pack-destination build/dist ./build/web

test-web: build dev-env ## Test the WebAssembly kernels, the package in Node and Chromium, and the page
	@tools/setup.sh test browser
	@$(MAKE) --no-print-directory web CMAKE_FLAGS="$(CMAKE_FLAGS) -DSPRAT_BUILD_TESTS=ON"
	$(EMSCRIPTEN) cmake --build build/wasm --parallel $(JOBS) --target kernel_tests kernel_tests_relaxed
	ctest --test-dir build/wasm --parallel $(JOBS) --output-on-failure -R kernel_tests
	node --test tests/web/package.test.mjs
	$(DEV_ENV)/bin/python -m pytest -q tests/web

race-web: web oracle-env ## Race onnxruntime-web and LiteRT.js in Node; RACE=--help shows the options
	mkdir -p build/race-web && cp $(JAVASCRIPT)/race/package.json build/race-web
	npm install --prefix build/race-web --silent --ignore-scripts
	$(JAVASCRIPT)/node_modules/.bin/tsc --project $(JAVASCRIPT)/race --outDir build/race-web
	$(EMSCRIPTEN) $(ORACLE_ENV)/bin/python -m tools.web.race $(RACE)

lint-web: node-env ## Check the TypeScript with Prettier, tsc and ESLint
	npm run --prefix $(JAVASCRIPT) --silent lint

node-env:
	@tools/setup.sh node
	@cd $(JAVASCRIPT) && { cmp -s package-lock.json node_modules/installed.json || \
	  { npm ci --silent --ignore-scripts && cp package-lock.json node_modules/installed.json; }; }
