# Writes OUTPUT, which defines `shipped_source` over FILES, a list of paths under ROOT.
set(text "#include \"emit/firmware/shipped_sources.h\"\n\nstd::string_view sprat::emit::shipped_source(std::string_view path) {\n")
foreach(path IN LISTS FILES)
  file(READ ${ROOT}/${path} content)
  string(APPEND text "  if (path == \"${path}\") return R\"shipped(${content})shipped\";\n")
endforeach()
file(WRITE ${OUTPUT} "${text}  return {};\n}\n")
