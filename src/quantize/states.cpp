#include "quantize/states.h"

#include <algorithm>
#include <cctype>

namespace sprat::quantizer {
namespace {

// A name without what says which end it is: `h_in` and `h_out`, `state` and `stateN`, `c0` and `cn`, and
// `past_key_values.0.key` and `present.0.key` have one stem.
std::string stem_of(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name.starts_with("input") && name.find_first_not_of("0123456789._", 5) == std::string::npos) return {};
  for (const std::string_view word : {"past_key_values", "past", "present", "previous", "prev", "next", "new",
                                      "input", "output", "in", "out"}) {
    for (size_t at = name.find(word); at != std::string::npos; at = name.find(word))
      name.erase(at, word.size());
  }
  std::erase_if(name, [](char letter) { return std::isalnum(static_cast<unsigned char>(letter)) == 0; });
  if (name.size() > 1 && (name.back() == 'n' || name.back() == '0')) name.pop_back();
  return name;
}

}  // namespace

std::vector<StatePorts> find_states(const MethodInfo& method, const Network& network) {
  const std::vector<Value>& inputs = network.graph.inputs;
  const std::vector<Value>& outputs = network.graph.outputs;
  std::vector<StatePorts> states;
  if (inputs.size() < 2 || outputs.size() != method.outputs.size()) return states;
  // From the end, since states usually follow the signal.
  for (const bool by_name : {true, false}) {
    for (size_t i = inputs.size(); i-- > 0;) {
      const std::string stem = stem_of(method.inputs[i].name);
      for (size_t j = outputs.size(); j-- > 0;) {
        const auto is_taken = [&](const StatePorts& each) { return each.input == i || each.output == j; };
        const bool fits = by_name ? !stem.empty() && stem == stem_of(method.outputs[j].name) &&
                                        inputs[i].rank() == outputs[j].rank()
                                  : inputs[i].dims().hint() == outputs[j].dims().hint();
        if (fits && network.site_of(inputs[i]) != Network::no_site &&
            network.site_of(outputs[j]) != Network::no_site && std::ranges::none_of(states, is_taken))
          states.push_back({i, j, by_name});
      }
    }
  }
  return states;
}

}  // namespace sprat::quantizer
