sprat_sources(sprat OPTIMIZE -Os portable.cpp program.cpp writer.cpp xnnpack.cpp)
