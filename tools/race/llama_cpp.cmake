# Included by each project() of llama-cpp-python. The race needs only the engine, with the package's own compiler
# flags. The package forces the `common` library on in the cache, which a plain variable overrides.
set(LLAMA_BUILD_COMMON OFF)
set(LLAVA_BUILD OFF)
