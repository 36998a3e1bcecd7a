#include <algorithm>
#include <map>

#include "base/failure.h"
#include "sprat/measure/subject.h"

namespace sprat::measure {
namespace {

size_t chosen_input(const Subject& subject, const ShapeChoice& choice, size_t& next_dynamic) {
  const std::vector<TensorInfo>& infos = subject.method().inputs;
  if (choice.input.empty()) {
    while (next_dynamic < infos.size() && !infos[next_dynamic].dynamic) ++next_dynamic;
    if (next_dynamic < infos.size()) return next_dynamic++;
  }
  std::string listed;
  for (size_t i = 0; i < infos.size(); ++i) {
    if (choice.input.empty() ? infos[i].shape == choice.shape : infos[i].name == choice.input) return i;
    listed += fmt::format("{}{} {}", i == 0 ? "" : ", ", infos[i].name, infos[i].shape);
  }
  for (size_t i = 0; i < infos.size(); ++i) {
    if (choice.input == fmt::format("input{}", i)) return i;
  }
  const std::string cause = choice.input.empty() ? "the file leaves no shape open for it"
                                                 : fmt::format("no input is named '{}'", choice.input);
  fail(Code::invalid_option, "--shape {}: {}. The inputs are: {}", choice.shape, cause, listed);
}

// Gives each open dimension the size that was chosen for another of its name.
void fill_by_name(const std::vector<TensorInfo>& infos, std::vector<Shape>& shapes) {
  const auto each_named = [&](auto visit) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::vector<std::string>& names = infos[i].dimension_names;
      for (int axis = 0; std::ssize(names) == shapes[i].rank() && axis < shapes[i].rank(); ++axis) {
        if (!names[axis].empty() && infos[i].shape[axis] < 0) visit(names[axis], shapes[i][axis]);
      }
    }
  };
  std::map<std::string, int64_t> sizes;
  each_named([&](const std::string& name, int64_t size) {
    if (size >= 0) sizes.emplace(name, size);
  });
  each_named([&](const std::string& name, int64_t& size) {
    if (size < 0 && sizes.contains(name)) size = sizes[name];
  });
}

}  // namespace

Result<std::vector<Shape>> input_shapes(const Subject& subject) {
  return guarded(subject.path().string(), [&] {
    std::vector<Shape> shapes = subject.method().default_shapes;
    size_t next_dynamic = 0;
    for (const ShapeChoice& choice : subject.options().shapes) {
      shapes[chosen_input(subject, choice, next_dynamic)] = choice.shape;
    }
    fill_by_name(subject.method().inputs, shapes);
    // The last shape without a name also serves the inputs that are declared alike and still open.
    const std::vector<TensorInfo>& infos = subject.method().inputs;
    for (size_t i = next_dynamic; next_dynamic > 0 && i < shapes.size(); ++i) {
      const bool open = std::count(shapes[i].begin(), shapes[i].end(), -1) > 0;
      if (open && infos[i].shape.rank() > 0 && infos[i].shape == infos[next_dynamic - 1].shape)
        shapes[i] = shapes[next_dynamic - 1];
    }
    return shapes;
  });
}

}  // namespace sprat::measure
