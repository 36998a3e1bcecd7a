// ONNX asks for sorted graphs, but converters append nodes at the end, and other runtimes take that.
#include <set>
#include <unordered_map>

#include "base/failure.h"
#include "import/onnx/file.h"

namespace sprat::onnx {
namespace {

std::vector<Name> reads_of(const Operation& operation) {
  std::vector<Name> reads = operation.inputs;
  for (const Attribute& attribute : operation.attributes) {
    if (attribute.graph)
      reads.insert(reads.end(), attribute.graph->captured.begin(), attribute.graph->captured.end());
  }
  std::erase(reads, Name());
  return reads;
}

}  // namespace

void sort_operations(Body& body) {
  constexpr size_t given = SIZE_MAX;
  const size_t count = body.operations.size();
  std::unordered_map<Name, size_t> producers;
  for (const ValueInfo& input : body.inputs) producers.emplace(input.name, given);
  for (const auto& [name, tensor] : body.initializers) producers.emplace(name, given);
  for (size_t i = 0; i < count; ++i) {
    for (const Name output : body.operations[i].outputs) {
      require(output.empty() || producers.emplace(output, i).second, "'{}' is defined twice",
              printable(output));
    }
  }

  std::set<Name> captured;
  const auto producer_of = [&](Name name) {
    const auto found = producers.find(name);
    if (found == producers.end()) captured.insert(name);
    return found == producers.end() ? given : found->second;
  };
  for (const ValueInfo& output : body.outputs) producer_of(output.name);

  // Depth first with our own stack, since a graph may be far deeper than the thread's.
  enum class Visit : uint8_t { not_yet, begun, done };
  std::vector<Visit> visits(count);
  std::vector<std::pair<size_t, std::vector<Name>>> path;
  std::vector<Operation> sorted;
  const auto enter = [&](size_t index) {
    if (index == given || visits[index] == Visit::done) return;
    const Operation& operation = body.operations[index];
    if (visits[index] == Visit::begun) {
      fail(Code::invalid_model, "the graph has a cycle, through the {} node '{}'", printable(operation.type),
           printable(operation.name));
    }
    visits[index] = Visit::begun;
    path.emplace_back(index, reads_of(operation));
  };
  for (size_t root = 0; root < count; ++root) {
    for (enter(root); !path.empty();) {
      auto& [index, unread] = path.back();
      if (unread.empty()) {
        visits[index] = Visit::done;
        sorted.push_back(std::move(body.operations[index]));
        path.pop_back();
        continue;
      }
      const Name name = unread.back();
      unread.pop_back();
      enter(producer_of(name));
    }
  }
  body.operations = std::move(sorted);
  body.captured.assign(captured.begin(), captured.end());
}

}  // namespace sprat::onnx
