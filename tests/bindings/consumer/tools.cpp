// Converts, quantizes and embeds small_fp32.pte, and prints what each result says of itself.
#include <sprat/embed.h>
#include <sprat/quantize.h>

#include <iostream>

int main(int, char** arguments) {
  const sprat::Model model = *sprat::Model::load(arguments[1]);
  const sprat::OnnxFile file = *sprat::convert_to_onnx(model);
  std::cout << sprat::Model::load_from_memory(std::as_bytes(std::span(file.bytes)))->info().format << ' ';
  std::cout << sprat::quantize_model(model, {.dynamic = true})->int8_layers << ' ';
  const sprat::Core core = *sprat::parse_core("cortex-m4");
  std::cout << sprat::name_of(core) << ' ' << sprat::embed(model, {.core = core})->files[0].name;
}
