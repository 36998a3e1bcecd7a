#include "ops/recurrent.h"

#include <array>

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/portable_math.h"

namespace sprat {
namespace {

// In the order of a node's operands.
template <class Operands>
auto fields_of(Operands& x) {
  return std::array{&x.products, &x.weights,   &x.bias,       &x.output,
                    &x.memory,   &x.peepholes, &x.projection, &x.lengths};
}

template <class Tensor>
RecurrentOperands<Tensor> unpacked(std::span<const Tensor> given, int64_t present) {
  RecurrentOperands<Tensor> operands;
  size_t next = 0;
  for (Tensor* field : fields_of(operands)) {
    if ((present & 1) != 0) *field = given[next++];
    present >>= 1;
  }
  return operands;
}

double activate(const GateActivation& activation, double x) {
  const double alpha = activation.alpha;
  // clang-format off
  switch (activation.kind) {
    case ActivationKind::sigmoid: return 1 / (1 + portable::exp(-x));
    case ActivationKind::tanh: return portable::tanh(x);
    case ActivationKind::relu: return x < 0 ? 0 : x;
    case ActivationKind::leaky_relu: return x > 0 ? x : alpha * x;
    case ActivationKind::thresholded_relu: return x > alpha ? x : 0;
    case ActivationKind::elu: return x > 0 ? x : alpha * portable::expm1(x);
    case ActivationKind::hard_sigmoid: return Clamp<double>(0, 1)(alpha * x + activation.beta);
    case ActivationKind::softsign: return x / (1 + std::fabs(x));
    case ActivationKind::softplus: return (x < 0 ? 0 : x) + portable::log1p(portable::exp(-std::fabs(x)));
  }
  // clang-format on
  return x;
}

// The state lives in the result's last two rows. A step writes the new output to its own row first.
template <class T>
class Scan {
 public:
  explicit Scan(const Call& call)
      : attrs_(call.attrs<RecurrentAttrs>()),
        in_(unpacked(call.in, attrs_.present)),
        result_(call.out.as<T>()),
        steps_(call.out.shape[0] - 2),
        batch_(call.out.shape[1]),
        stride_(call.out.shape[2]),
        size_(in_.weights.shape[0] / gates_of(attrs_.cell)),
        width_(in_.weights.shape[1]) {}

  void run() {
    std::fill_n(result_, (steps_ + 2) * batch_ * stride_, T{0});
    for (int64_t n = 0; n < batch_; ++n) {
      if (length(n) <= 0) continue;
      for (int64_t i = 0; i < width_; ++i) output(n)[i] = element(in_.output, n * width_ + i);
      for (int64_t i = 0; i < size_; ++i) memory(n)[i] = element(in_.memory, n * size_ + i);
    }
    for (int64_t done = 0; done < steps_; ++done) {
      const int64_t time = attrs_.backwards != 0 ? steps_ - 1 - done : done;
      if (attrs_.quantizes_state != 0) choose_codes();
      for (int64_t n = 0; n < batch_; ++n) {
        if (time < length(n)) step(time, n);
      }
    }
    if (attrs_.cell != Cell::lstm) std::copy_n(output(0), batch_ * stride_, memory(0));
  }

 private:
  static T element(const TensorView& tensor, int64_t at) {
    return tensor.data == nullptr ? 0 : tensor.as<T>()[at];
  }
  T* row(int64_t time, int64_t n) const { return result_ + (time * batch_ + n) * stride_; }
  T* output(int64_t n) const { return row(steps_, n); }
  T* memory(int64_t n) const { return row(steps_ + 1, n); }
  int64_t length(int64_t n) const {
    return in_.lengths.data == nullptr ? INT64_MAX : in_.lengths.as<int32_t>()[n];
  }

  void choose_codes() {
    T lowest = 0;
    T highest = 0;
    for (const T x : std::span(output(0), batch_ * stride_)) {
      lowest = std::min(lowest, x);
      highest = std::max(highest, x);
    }
    scale_ = lowest == highest ? 1 : (highest - lowest) / 255;
    zero_point_ = std::rint(-lowest / scale_);
  }

  T as_multiplied(T x) const {
    if (attrs_.quantizes_state == 0) return x;
    return Clamp<T>(-zero_point_, 255 - zero_point_)(std::rint(x / scale_)) * scale_;
  }

  double recalled(const T* state, int64_t gate, int64_t i) const {
    const int64_t at = gate * size_ + i;
    double sum = element(in_.bias, at);
    for (int64_t k = 0; k < width_; ++k)
      sum += double{as_multiplied(state[k])} * element(in_.weights, at * width_ + k);
    return sum;
  }

  double bounded(int which, double x) const {
    return activate(attrs_.activations[which], Clamp<double>(-attrs_.clip, attrs_.clip)(x));
  }

  void step(int64_t time, int64_t n) {
    const T* x = in_.products.as<T>() + (time * batch_ + n) * in_.weights.shape[0];
    T* h = output(n);
    T* c = memory(n);
    T* next = row(time, n);
    const auto sum = [&](int64_t gate, int64_t i) { return x[gate * size_ + i] + recalled(h, gate, i); };
    const auto gate = [&](int64_t which, int64_t i) {
      const double peeped =
          in_.peepholes.data == nullptr ? 0 : element(in_.peepholes, which * size_ + i) * c[i];
      return bounded(0, sum(which, i) + peeped);
    };
    // A GRU has no memory, so its reset state can lie there.
    const bool resets_first = attrs_.cell == Cell::gru && attrs_.linear_before_reset == 0;
    for (int64_t i = 0; resets_first && i < size_; ++i) c[i] = static_cast<T>(gate(1, i) * h[i]);
    for (int64_t i = 0; i < size_; ++i) {
      const double first = gate(0, i);
      if (attrs_.cell == Cell::rnn) {
        next[i] = static_cast<T>(first);
      } else if (attrs_.cell == Cell::gru) {
        const double kept = resets_first ? recalled(c, 2, i) : gate(1, i) * recalled(h, 2, i);
        next[i] = static_cast<T>((1 - first) * bounded(1, x[2 * size_ + i] + kept) + first * h[i]);
      } else {
        const double forget = attrs_.input_forget != 0 ? 1 - first : gate(2, i);
        const Clamp<double> clip(-attrs_.memory_clip, attrs_.memory_clip);
        c[i] = static_cast<T>(clip(forget * c[i] + first * bounded(1, sum(3, i))));
        next[i] = static_cast<T>(gate(1, i) * activate(attrs_.activations[2], c[i]));
      }
    }
    if (in_.projection.data == nullptr) {
      std::copy_n(next, size_, h);
      return;
    }
    for (int64_t i = 0; i < width_; ++i) {
      double total = 0;
      for (int64_t k = 0; k < size_; ++k) total += double{next[k]} * element(in_.projection, i * size_ + k);
      h[i] = static_cast<T>(total);
    }
    std::copy_n(h, stride_, next);
  }

  const RecurrentAttrs& attrs_;
  RecurrentOperands<TensorView> in_;
  T* result_;
  int64_t steps_;
  int64_t batch_;
  int64_t stride_;
  int64_t size_;
  int64_t width_;
  T scale_ = 1;
  T zero_point_ = 0;
};

Status run_recurrent(const Call& call) {
  if (call.out.dtype == DType::float32) {
    Scan<float>(call).run();
  } else {
    Scan<double>(call).run();
  }
  return Status::ok;
}

int64_t recurrent_macs(const Node& node) {
  const auto in = unpacked<Value>(node.inputs, node.attrs<RecurrentAttrs>().present);
  const int64_t each = in.weights->type.elements() + (in.projection ? in.projection->type.elements() : 0);
  return in.products->type.shape.product(0, 2) * each;
}

std::string describe_recurrent(const Node& node) {
  constexpr const char* names[] = {"rnn", "gru", "lstm"};
  const auto& attrs = node.attrs<RecurrentAttrs>();
  return fmt::format("{} of {}{}", names[static_cast<size_t>(attrs.cell)],
                     node.inputs[1]->type.shape[0] / gates_of(attrs.cell),
                     attrs.backwards != 0 ? ", backwards" : "");
}

}  // namespace

RecurrentAttrs recurrent_attrs(Cell cell) {
  RecurrentAttrs attrs = {.cell = cell};
  if (cell != Cell::rnn) attrs.activations[0].kind = ActivationKind::sigmoid;
  return attrs;
}

namespace ops {

constinit const Op recurrent_op{
    .name = "recurrent", .reference = run_recurrent, .describe = describe_recurrent, .macs = recurrent_macs};

Value recurrent(const RecurrentOperands<Value>& operands, RecurrentAttrs attrs) {
  const Value x = operands.products;
  const DType dtype = x.dtype();
  const Dims& matrix = operands.weights.dims();
  const int64_t gates = gates_of(attrs.cell);
  require(dtype == DType::float32 || dtype == DType::float64, "a recurrent layer cannot compute in {}",
          dtype);
  require(x.rank() == 3 && matrix.rank() == 2 && !operands.weights.is_empty() && matrix[0] == x.dims()[2] &&
              matrix[0] % gates == 0,
          "recurrent weights {} do not fit {} gates of shape {} in all", matrix, gates, x.dims());
  const int64_t size = matrix[0].pinned() / gates;
  const int64_t width = operands.projection ? matrix[1].pinned() : size;
  const Dim batch = x.dims()[1];
  const auto check = [](const char* what, Value operand, const OpenType& type) {
    if (!operand) return;
    require(operand.open_type() == type,
            "a recurrent layer needs its {} as {} of shape {}, not {} of shape {}", what, type.dtype,
            type.shape, operand.dtype(), operand.dims());
  };
  check("weights", operands.weights, {dtype, {gates * size, width}});
  check("bias", operands.bias, {dtype, {gates * size}});
  check("initial state", operands.output, {dtype, {batch, width}});
  check("initial memory", operands.memory, {dtype, {batch, size}});
  check("peepholes", operands.peepholes, {dtype, {3 * size}});
  check("projection", operands.projection, {dtype, {width, size}});
  check("sequence lengths", operands.lengths, {DType::int32, {batch}});
  require(attrs.cell == Cell::lstm || !(operands.memory || operands.peepholes || operands.projection),
          "only an LSTM has a memory, peepholes or a projection");
  require(attrs.quantizes_state == 0 || attrs.cell != Cell::gru || attrs.linear_before_reset != 0,
          "a GRU that resets its state before the weights cannot quantize it");
  require(!operands.projection || !operands.lengths, "an LSTM with a projection takes no sequence lengths");
  require(attrs.clip >= 0, "a recurrent layer cannot clip to {}", double{attrs.clip});

  std::vector<Value> given;
  attrs.present = 0;
  const auto fields = fields_of(operands);
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!*fields[i]) continue;
    given.push_back(*fields[i]);
    attrs.present |= int64_t{1} << i;
  }
  return x.graph().add(recurrent_op, std::move(given),
                       {dtype, {x.dims()[0] + 2, batch, std::max(size, width)}}, attrs);
}

RecurrentOperands<Value> recurrent_operands(Value node) {
  return unpacked<Value>(node->inputs, node.attrs<RecurrentAttrs>().present);
}

}  // namespace ops
}  // namespace sprat
