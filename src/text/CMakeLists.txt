find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(TEXT_LIBRARIES QUIET IMPORTED_TARGET libpcre2-8 libutf8proc sentencepiece)
endif()
if(NOT TEXT_LIBRARIES_FOUND)
  message(WARNING "Building without language models, which need pkg-config, PCRE2, utf8proc and SentencePiece. "
                  "-DSPRAT_BUILD_TEXT=OFF silences this.")
  return()
endif()

add_library(sprat_text STATIC)
sprat_sources(sprat_text added_tokens.cpp generator.cpp language_model.cpp llama2c.cpp pattern.cpp sampler.cpp
              sentencepiece.cpp tiktoken.cpp tokenizer.cpp unicode.cpp)
sprat_sources(sprat_text OPTIMIZE -O1 hugging_face.cpp hugging_face_steps.cpp)
add_library(sprat::text ALIAS sprat_text)
target_include_directories(sprat_text PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sprat_text PUBLIC sprat
                      PRIVATE fmt::fmt nlohmann_json::nlohmann_json PkgConfig::TEXT_LIBRARIES)
