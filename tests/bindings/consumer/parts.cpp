// Takes a classifier, a photo, a language model, its tokenizer and a prompt. Prints the shape that the photo
// gets, three tokens, and a benchmark.
#include <sprat/data.h>
#include <sprat/measure.h>
#include <sprat/text.h>

#include <iostream>

int main(int, char** arguments) {
  sprat::measure::Subject subject = *sprat::measure::Subject::load(arguments[1]);
  const sprat::data::Sample photo = {{.place = arguments[2]}};
  std::cout << to_string(sprat::data::read_inputs(photo, subject)->at(0).shape()) << '\n';

  const sprat::text::Tokenizer tokenizer = *sprat::text::Tokenizer::load(arguments[4]);
  sprat::text::Generator generator =
      *sprat::text::Generator::create(*sprat::Model::load(arguments[3]), tokenizer);
  const sprat::text::Generation generation =
      *generator.generate(*tokenizer.encode_prompt(arguments[5]),
                          {.max_tokens = 3, .sampling = {.temperature = 0}, .ignore_end = true});
  for (const sprat::text::Token token : generation.tokens) std::cout << token << ' ';

  const sprat::measure::Samples samples = *sprat::data::open_samples({.samples = {photo}});
  std::cout << '\n' << to_json(*bench(subject, samples, {.budget = {.runs = 2, .warmup = 0}}));
}
