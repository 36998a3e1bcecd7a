// What the parts of the extension `sprat._core` share. All of it keeps to Python's limited API, and needs the
// GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "sprat/sprat.h"

namespace sprat::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Paths = std::vector<std::filesystem::path>;

// Broken UTF-8 is spelled out.
nb::object text(std::string_view bytes);

// As a `sprat.Error`.
[[noreturn]] void raise_error(const Error& error);

template <class Work>
auto without_gil(const Work& work) {
  auto result = [&] {
    const nb::gil_scoped_release released;
    return work();
  }();
  if (!result) raise_error(result.error());
  return *std::move(result);
}

// A view of a dense array, which is added to `held` and must stay there while the view is used.
Tensor borrow(nb::handle array, std::vector<Array>& held);
nb::object as_numpy(const Tensor& tensor);
inline std::vector<int64_t> sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

// From the keywords of `sprat.load`.
LoadOptions load_options(const Paths& data, const nb::dict& keywords);
SessionOptions session_options(int threads, std::string_view isa, bool fp16);

// How many forks lie between the first process and this one. A child has none of its parent's threads.
int fork_count();

// A model and its session. Calls from several threads take turns.
class Runner {
 public:
  Runner(Model model, const SessionOptions& options);
  Runner(Runner&&) = default;
  ~Runner() { abandon_if_forked(); }

  const Model& model() const { return model_; }
  const SessionOptions& options() const { return options_; }
  const Session& session() { return live().session; }

  nb::list run(const nb::list& arrays, std::string_view method);
  // As the plan for these inputs has them. The state stays as it is.
  nb::list output_shapes(const nb::list& arrays, std::string_view method);
  void reset_state();

 private:
  struct Live {
    Session session;
    int born = fork_count();
    std::mutex mutex = {};
  };

  void abandon_if_forked();
  Live& live();

  Model model_;
  SessionOptions options_;
  std::unique_ptr<Live> live_;
};

// Each adds one file's names to the module.
void bind_runner(nb::module_& module);
void bind_file_details(nb::module_& module);
void bind_commands(nb::module_& module);
void bind_text(nb::module_& module);

}  // namespace sprat::python
