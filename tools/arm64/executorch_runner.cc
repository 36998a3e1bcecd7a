// Runs a .pte in ExecuTorch on one thread: executorch_runner MODEL RUNS INPUT...
// An input's file holds its rank and sizes as int32, and then its elements.
#include <dlfcn.h>
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/platform/runtime.h>
#include <link.h>

#include <csetjmp>
#include <filesystem>
#include <fstream>

// No header of the wheel declares the thread pool.
namespace executorch::extension::threadpool {
struct ThreadPool {
  bool _unsafe_reset_threadpool(uint32_t threads);
};
ThreadPool* get_threadpool();
}  // namespace executorch::extension::threadpool

static std::jmp_buf next_initializer;

// Stands for every function of PyTorch.
extern "C" void leave_initializer() { std::longjmp(next_initializer, 1); }

// The language models' operators come only in a library that also registers them with PyTorch. The loader has
// been told to skip its initializers; they run here, and those that call PyTorch are abandoned.
static void register_language_operators() {
  link_map* library = nullptr;
  dlinfo(dlopen(OPERATORS, RTLD_LAZY), RTLD_DI_LINKMAP, &library);
  const auto* initializers = reinterpret_cast<void (**)()>(library->l_addr + INITIALIZERS);
  for (volatile int i = 0; i < INITIALIZER_COUNT; ++i) {
    if (setjmp(next_initializer) == 0) initializers[i]();
  }
}

int main(int count, char** arguments) {
  using namespace executorch::extension;
  executorch::runtime::runtime_init();
  register_language_operators();
  threadpool::get_threadpool()->_unsafe_reset_threadpool(1);
  Module module(arguments[1]);
  std::vector<TensorPtr> tensors;
  std::vector<executorch::runtime::EValue> inputs;
  for (int i = 3; i < count; ++i) {
    const size_t bytes = std::filesystem::file_size(arguments[i]);
    auto* words = new int32_t[bytes / 4 + 1];
    std::ifstream(arguments[i], std::ios::binary).read(reinterpret_cast<char*>(words), bytes);
    int32_t* elements = words + 1 + words[0];
    const auto dtype = module.method_meta("forward")->input_tensor_meta(i - 3)->scalar_type();
    inputs.emplace_back(tensors.emplace_back(from_blob(elements, {words + 1, elements}, dtype)));
  }
  for (int run = atoi(arguments[2]); run != 0; --run) {
    if (!module.forward(inputs).ok()) return 1;
  }
}
