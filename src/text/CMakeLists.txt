include(dependencies.cmake)

add_library(sprat_text STATIC)
sprat_sources(sprat_text OPTIMIZE -O2 added_tokens.cpp character_map.cpp framing.cpp llama2c.cpp pattern.cpp sentencepiece.cpp
              sentencepiece_file.cpp spellings.cpp tiktoken.cpp tokenizer.cpp unicode.cpp)
sprat_sources(sprat_text OPTIMIZE -O2 hugging_face.cpp hugging_face_file.cpp hugging_face_framing.cpp
              hugging_face_models.cpp hugging_face_normalizers.cpp hugging_face_steps.cpp model_settings.cpp
              side_files.cpp)
sprat_sources(sprat_text OPTIMIZE -Os jinja/filters.cpp jinja/json.cpp jinja/lexer.cpp jinja/methods.cpp
              jinja/operators.cpp jinja/render.cpp jinja/syntax.cpp jinja/value.cpp chat_template.cpp)
sprat_sources(sprat_text OPTIMIZE -O2 generator.cpp convention.cpp conversation.cpp kept_cache.cpp
              language_model.cpp sampler.cpp c_api.cpp)
add_library(sprat::text ALIAS sprat_text)
target_include_directories(sprat_text PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(sprat_text SYSTEM PRIVATE ${SPRAT_PROTOZERO_INCLUDE})
target_link_libraries(sprat_text PUBLIC sprat
                      PRIVATE fmt::fmt nlohmann_json::nlohmann_json sprat_pcre2-8 sprat_utf8proc)
