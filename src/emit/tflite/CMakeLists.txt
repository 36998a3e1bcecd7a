sprat_sources(sprat OPTIMIZE -Os builtins.cpp file.cpp operators.cpp writer.cpp)
target_include_directories(sprat SYSTEM PRIVATE ${SPRAT_FLATBUFFERS_INCLUDE})
