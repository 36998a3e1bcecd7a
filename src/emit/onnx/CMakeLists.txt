set(sources arithmetic.cpp convert.cpp layers.cpp layout.cpp message.cpp open_dimensions.cpp sizes.cpp traces.cpp
            writer.cpp)
target_sources(sprat PRIVATE ${sources})
set_source_files_properties(${sources} TARGET_DIRECTORY sprat PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
set_source_files_properties(message.cpp TARGET_DIRECTORY sprat PROPERTIES
                            INCLUDE_DIRECTORIES ${SPRAT_PROTOZERO_INCLUDE})
