#include "text/chat_template.h"

#include <algorithm>

#include "base/failure.h"
#include "base/system.h"
#include "text/jinja/json.h"
#include "text/jinja/render.h"
#include "text/side_files.h"
#include "text/unicode.h"

namespace sprat::text {
namespace {

constexpr std::string_view chatml_template =
    R"({% for message in messages %}{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }})"
    R"({% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }})";
constexpr std::string_view llama3_template =
    R"(<|begin_of_text|>{% for message in messages %}<|start_header_id|>{{ message.role }})"
    R"({{ '<|end_header_id|>\n\n' + message.content | trim }}<|eot_id|>{% endfor %})"
    R"({{ '<|start_header_id|>assistant<|end_header_id|>\n\n' if add_generation_prompt }})";

// A token is its spelling, or an object with that as "content".
void read_named_tokens(const nlohmann::json& file, ChatSettings& settings) {
  if (!file.is_object()) return;
  settings.names_tokens = true;
  for (const auto& [key, token] : file.items()) {
    const nlohmann::json& spelling = token.is_object() ? member(token, "content") : token;
    if (key.ends_with("_token") && spelling.is_string()) settings.named_tokens[key] = spelling;
  }
}

// One template, or a list of them with names.
void read_templates(const nlohmann::json& file, const std::filesystem::path& path, ChatSettings& settings) {
  const nlohmann::json& given = member(file, "chat_template");
  if (given.is_null()) return;
  for (const nlohmann::json& entry : given) {
    const nlohmann::json& name = member(entry, "name");
    const nlohmann::json& source = entry.is_object() ? member(entry, "template") : entry;
    require(source.is_string() && (given.is_string() || name.is_string()),
            "{}: the chat_template is neither a text nor a list of templates with names", utf8_text(path));
    settings.templates[name.is_string() ? name.get<std::string>() : "default"] = {source, utf8_text(path)};
  }
}

// Files of their own come before tokenizer_config.json. chat_template.json is a processor's, and comes last.
void read_settings(const std::filesystem::path& folder, ChatSettings& settings) {
  const nlohmann::json config = read_json_if_there(folder / "tokenizer_config.json");
  read_named_tokens(read_json_if_there(folder / "special_tokens_map.json"), settings);
  read_named_tokens(config, settings);
  const auto read_file = [&](const std::string& name, const std::filesystem::path& path) {
    if (const std::optional<std::string> source = read_text_if_there(path))
      settings.templates[name] = {*source, utf8_text(path)};
  };
  read_file("default", folder / "chat_template.jinja");
  std::error_code absent;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder / "additional_chat_templates", absent)) {
    if (entry.path().extension() == ".jinja") read_file(utf8_text(entry.path().stem()), entry.path());
  }
  if (settings.templates.empty()) read_templates(config, folder / "tokenizer_config.json", settings);
  if (settings.templates.empty())
    read_templates(read_json_if_there(folder / "chat_template.json"), folder / "chat_template.json",
                   settings);
}

jinja::Value json_object(std::string_view text, std::string_view what) {
  jinja::Value object = at_place(what, [&] { return jinja::from_json(text.empty() ? "{}" : text); });
  if (!object.is(jinja::Kind::dict)) fail(Code::invalid_input, "{} must be a JSON object", what);
  return object;
}

// Some templates make a special token of the role's name. Only the usual names may become one.
jinja::Value message_value(const Message& message, size_t number) {
  constexpr std::string_view usual[] = {"system", "developer", "user",   "assistant",
                                        "model",  "tool",      "ipython"};
  const std::string place = fmt::format("message {}", number);
  if (find_broken_utf8(message.role + " " + message.content) != std::string_view::npos)
    fail(Code::invalid_input, "{} is not UTF-8", place);
  jinja::Entries entries;
  jinja::put(entries, "role", MarkedText(message.role, std::ranges::count(usual, message.role) == 0));
  jinja::put(entries, "content", MarkedText(message.content, true));
  const jinja::Value fields = json_object(message.fields, "the fields of " + place);
  for (const auto& [key, value] : fields.entries()) jinja::put(entries, key, value);
  return jinja::Value::dict(std::move(entries));
}

jinja::Entries variables_for(const ChatSettings& settings, std::span<const Message> messages,
                             const ChatOptions& options) {
  jinja::Entries variables;
  for (const char* name : {"tools", "documents"}) jinja::put(variables, name, jinja::Value::none());
  for (const auto& [name, spelling] : settings.named_tokens)
    variables.emplace_back(jinja::Value::literal(name), jinja::Value::literal(spelling));
  const jinja::Value given = json_object(options.variables, "the template's variables");
  for (const auto& [name, value] : given.entries()) jinja::put(variables, name, value);
  std::vector<jinja::Value> list;
  for (const Message& message : messages) list.push_back(message_value(message, list.size() + 1));
  jinja::put(variables, "messages", jinja::Value::list(std::move(list)));
  jinja::put(variables, "add_generation_prompt", jinja::Value::boolean(options.add_generation_prompt));
  return variables;
}

const ChatSettings::Template& template_named(const ChatSettings& settings, std::string name, bool has_tools) {
  if (settings.damage) throw Failure(*settings.damage);
  if (name.empty()) name = has_tools && settings.templates.contains("tool_use") ? "tool_use" : "default";
  if (const auto found = settings.templates.find(name); found != settings.templates.end())
    return found->second;
  std::string names;
  for (const auto& [known, source] : settings.templates)
    names += (names.empty() ? "" : ", ") + printable(known);
  fail(Code::not_found, "there is no chat template '{}'. The model has: {}", printable(name),
       names.empty() ? "none" : names);
}

}  // namespace

ChatSettings chat_settings_in(const std::filesystem::path& folder) {
  ChatSettings settings;
  const Result<void> read = guarded({}, [&] { read_settings(folder, settings); });
  if (!read) settings.damage = read.error();
  return settings;
}

std::vector<std::string_view> special_tokens_of(ChatFormat format) {
  if (format == ChatFormat::chatml) return {"<|im_start|>", "<|im_end|>"};
  return {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"};
}

MarkedText rendered_chat(const ChatSettings& settings, std::optional<ChatFormat> format,
                         std::span<const Message> messages, const ChatOptions& options) {
  if (messages.empty()) fail(Code::invalid_input, "the conversation has no messages");
  const jinja::Entries variables = variables_for(settings, messages, options);
  if (format)
    return jinja::render(format == ChatFormat::chatml ? chatml_template : llama3_template, variables);
  if (!options.template_source.empty()) {
    return at_place("the chat template", [&] {
      return jinja::render(without_byte_order_mark(options.template_source), variables);
    });
  }
  const bool has_tools = !jinja::find(variables, "tools")->is(jinja::Kind::none);
  const ChatSettings::Template& chosen = template_named(settings, options.template_name, has_tools);
  return at_place("the chat template in " + chosen.file,
                  [&] { return jinja::render(chosen.source, variables); });
}

Result<std::vector<Message>> parse_messages(std::string_view json) {
  return guarded({}, [&] {
    const jinja::Value list = jinja::from_json(without_byte_order_mark(json));
    const char* example = R"({"role": "user", "content": "Hello"})";
    if (!list.is(jinja::Kind::list))
      fail(Code::invalid_input, "messages are a JSON list, as in [{}]", example);
    std::vector<Message> messages;
    for (const jinja::Value& item : list.items()) {
      jinja::Entries fields = item.entries();
      const auto take_text = [&](std::string_view key) {
        const jinja::Value* found = jinja::find(fields, key);
        if (found == nullptr || !found->is(jinja::Kind::string)) return std::optional<std::string>();
        std::optional<std::string> text = found->text().bytes;
        std::erase_if(fields, [&](const auto& entry) { return entry.first.text().bytes == key; });
        return text;
      };
      const std::optional<std::string> role = take_text("role");
      const std::optional<std::string> content = take_text("content");
      const jinja::Value* parts = jinja::find(fields, "content");
      const bool says_something = content || (parts != nullptr && parts->is(jinja::Kind::list)) ||
                                  jinja::find(fields, "tool_calls") != nullptr;
      if (!role || !says_something) {
        fail(Code::invalid_input, "message {} needs a role and a content, as in {}", messages.size() + 1,
             example);
      }
      messages.push_back({*role, content.value_or(""),
                          fields.empty() ? "" : jinja::to_json(jinja::Value::dict(fields), {}).bytes});
    }
    return messages;
  });
}

}  // namespace sprat::text
