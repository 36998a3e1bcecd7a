// The native side of `TextGenerator`.
#include "sprat/text.h"
#include "jni_tools.h"

namespace sprat::jni {
namespace {

constexpr jint as_tokenizer_asks = -1;  // As in TextGenerator.java.

struct Conversation {
  text::Tokenizer tokenizer;
  text::Generator generator;
  std::vector<text::Token> tokens = {};
};

Conversation& conversation_at(jlong handle) { return *reinterpret_cast<Conversation*>(handle); }

text::Generation continue_text(JNIEnv* env, Conversation& conversation, const text::GenerateOptions& options,
                               jobject listener) {
  jmethodID on_token = env->GetMethodID(env->GetObjectClass(listener), "onToken", "([B)Z");
  check(env);
  // An exception in Java cancels, and is thrown on afterwards.
  const auto hear = [&](text::Token, std::string_view piece) {
    jbyteArray bytes = bytes_of(env, piece);
    const bool goes_on = env->CallBooleanMethod(listener, on_token, bytes) == JNI_TRUE;
    const bool failed = env->ExceptionCheck() == JNI_TRUE;
    env->DeleteLocalRef(bytes);
    return goes_on && !failed;
  };
  Result<text::Generation> generation = conversation.generator.generate(conversation.tokens, options, hear);
  check(env);
  return take(std::move(generation));
}

}  // namespace
}  // namespace sprat::jni

using namespace sprat;
using namespace sprat::jni;

extern "C" {

JNIEXPORT jlong Java_dev_sprat_Native_loadGenerator(JNIEnv* env, jclass native, jbyteArray path,
                                                    jbyteArray chosen, jbyteArray tokenizer_path) {
  return entry(env, native, [&] {
    const text::Tokenizer tokenizer = take(text::Tokenizer::load(text_of(env, tokenizer_path)));
    const Options options = options_of(env, chosen);
    const Model model = take(Model::load(text_of(env, path), options.load));
    return reinterpret_cast<jlong>(
        new Conversation{tokenizer, take(text::Generator::create(model, tokenizer, options.session))});
  });
}

JNIEXPORT void Java_dev_sprat_Native_freeGenerator(JNIEnv*, jclass, jlong handle) {
  delete &conversation_at(handle);
}

JNIEXPORT jint Java_dev_sprat_Native_textLength(JNIEnv*, jclass, jlong handle) {
  return static_cast<jint>(conversation_at(handle).tokens.size());
}

JNIEXPORT void Java_dev_sprat_Native_truncateText(JNIEnv*, jclass, jlong handle, jint length) {
  std::vector<text::Token>& tokens = conversation_at(handle).tokens;
  if (length >= 0 && length < std::ssize(tokens)) tokens.resize(static_cast<size_t>(length));
  if (tokens.empty()) conversation_at(handle).generator.clear_cache();
}

JNIEXPORT jint Java_dev_sprat_Native_appendText(JNIEnv* env, jclass native, jlong handle, jbyteArray words,
                                                jint begins, jint ends) {
  return entry(env, native, [&] {
    Conversation& conversation = conversation_at(handle);
    const text::Tokenizer& tokenizer = conversation.tokenizer;
    if (ends < 0 || ends > conversation.generator.context_length() ||
        (ends > 0 && tokenizer.end_tokens().empty()))
      throw Error{Code::invalid_option, "the tokenizer cannot add " + std::to_string(ends) + " end tokens"};
    std::vector<text::Token> tokens = conversation.tokens;
    std::optional<int> begin_tokens;
    if (begins != as_tokenizer_asks) begin_tokens = begins;
    const std::vector<text::Token> added =
        take(tokenizer.encode_prompt(text_of(env, words), tokens.empty() ? begin_tokens : 0));
    tokens.insert(tokens.end(), added.begin(), added.end());
    if (ends > 0) tokens.insert(tokens.end(), static_cast<size_t>(ends), tokenizer.end_tokens()[0]);
    if (const Result<void> fits = conversation.generator.check_prompt(tokens); !fits && !tokens.empty())
      throw fits.error();
    conversation.tokens.swap(tokens);
    return static_cast<jint>(conversation.tokens.size() - tokens.size());
  });
}

JNIEXPORT jdoubleArray Java_dev_sprat_Native_generate(JNIEnv* env, jclass native, jlong handle,
                                                      jlong most_tokens, jfloat temperature,
                                                      jobject listener) {
  return entry(env, native, [&] {
    Conversation& conversation = conversation_at(handle);
    text::GenerateOptions options = {.sampling = {.temperature = temperature}};
    if (most_tokens >= 0) options.max_tokens = most_tokens;
    const text::Generation made =
        most_tokens == 0 ? text::Generation() : continue_text(env, conversation, options, listener);
    conversation.tokens.insert(conversation.tokens.end(), made.tokens.begin(), made.tokens.end());
    const double counts[] = {static_cast<double>(made.tokens.size()),
                             made.prefill_ms,
                             made.decode_ms,
                             made.model_ms,
                             made.sampling_ms,
                             made.last_call_start_ms,
                             made.last_call_end_ms,
                             static_cast<double>(made.prompt_tokens - made.cached_tokens)};
    jdoubleArray result = env->NewDoubleArray(std::ssize(counts));
    check(env);
    env->SetDoubleArrayRegion(result, 0, std::ssize(counts), counts);
    return result;
  });
}
}
