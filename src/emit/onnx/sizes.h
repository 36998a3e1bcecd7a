// Writes a number that differs between the traces as arithmetic on the dimensions of tensors written so far.
// A formula has at most two free numbers, so the further traces check it.
#pragma once

#include "emit/onnx/message.h"
#include "emit/onnx/traces.h"

namespace sprat::emit {

class Sizes {
 public:
  explicit Sizes(Message& message) : message_(message) {}

  // Of dimensions that agree in every trace, the one noted last is used, as the nearest in the graph.
  void note(const Series& dimension, const Name& tensor, int64_t axis);

  // An int64 vector. Throws VariesWithSize if no formula fits one of the numbers.
  Name vector(const std::vector<Series>& numbers);

 private:
  struct Source {
    Name tensor;
    int64_t axis = 0;
    Name read;  // Once it has been.
  };
  using Sources = std::map<Series, Source>;

  Name number(const Series& wanted);
  Name from_two_or_three(const Series& wanted);
  Name read(Sources::value_type& source);
  Name times_plus(Name base, int64_t factor, int64_t term);

  Message& message_;
  Sources sources_;
};

}  // namespace sprat::emit
