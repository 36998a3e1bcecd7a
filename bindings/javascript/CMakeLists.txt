# The package's modules, which tools/web/build.sh puts together with its scripts.
#
# All are built for threads, and run on one where a page allows no more. So the engine is compiled only once.
configure_file(sprat/package.json.in package.json @ONLY)

# Those that sprat/emscripten.ts names.
set(runtime _malloc,_free,_emscripten_num_logical_cores,_pthread_self,__emscripten_thread_init)
# The functions of the C API that sprat/c_api.ts names.
set(c_api)
foreach(name
        error_code error_message error_free
        load_options_create load_options_free load_options_add_data_file load_options_set_rounding
        load_options_set_list_length
        model_load model_free model_format model_method_name model_input model_output model_input_count
        model_output_count
        session_options_create session_options_free session_options_set_threads session_options_set_isa
        session_create session_free session_isa session_run session_reset_state)
  string(APPEND c_api ,_sprat_${name})
endforeach()

# sprat_modules(<name> <library> <exports>): <name>.wasm and <name>_relaxed.wasm, from <name>.cpp.
function(sprat_modules name library exports)
  add_library(${name}_entry OBJECT ${name}.cpp)
  target_include_directories(${name}_entry PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${name}_entry PRIVATE -Oz)
  target_link_libraries(${name}_entry PUBLIC ${library} PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
  foreach(module ${name} ${name}_relaxed)
    add_executable(${module})
    set_target_properties(${module} PROPERTIES SUFFIX .mjs RUNTIME_OUTPUT_DIRECTORY wasm)
    target_link_libraries(${module} PRIVATE ${name}_entry)
    target_link_options(${module} PRIVATE --no-entry -sFORCE_FILESYSTEM -sINITIAL_MEMORY=16MB
                        -sINCOMING_MODULE_JS_API=wasmMemory -sDYNAMIC_EXECUTION=0
                        -sEXPORTED_RUNTIME_METHODS=FS,PThread,UTF8ToString
                        -sEXPORTED_FUNCTIONS=${runtime}${exports})
  endforeach()
  sprat_link_relaxed(${name}_relaxed)
endfunction()

sprat_modules(engine sprat ${c_api})
sprat_modules(tools sprat::data "")
add_custom_target(modules)
add_dependencies(modules engine engine_relaxed tools tools_relaxed)
