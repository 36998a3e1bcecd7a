// Prints a model's first output for an input of ones.
#include <sprat/sprat.h>

#include <algorithm>
#include <iostream>

int main(int, char** arguments) {
  const auto model = sprat::Model::load(arguments[1]);
  if (!model) {
    std::cerr << sprat::name_of(model.error().code) << ": " << model.error().message;
    return 1;
  }
  const sprat::TensorInfo& info = (*model->method())->inputs[0];
  const sprat::Tensor input = *sprat::Tensor::zeros(info.dtype, info.shape);
  std::ranges::fill(input.values<float>(), 1.0F);
  sprat::Session session =
      *sprat::Session::create(*model, {.threads = 2, .isa = sprat::this_cpu().isas.back()});
  std::cerr << sprat::to_string(info.shape) << ' ' << sprat::name_of(session.isa());
  std::cout.precision(9);
  for (const float value : (*session.run(input))[0].values<float>()) std::cout << value << ' ';
}
