// ONNX Runtime's operators on weights that are stored in a few bits, with a scale for each block of them.
#include "import/onnx/nibbles.h"
#include "import/onnx/operators.h"
#include "import/onnx/schema.h"

namespace sprat::onnx {
namespace {

// Replaces each byte with two entries of a table of 16, one for each of its halves.
template <class T>
Value looked_up(Value bytes, std::span<const T, 16> table, bool low_half_first) {
  std::vector<T> pairs;
  for (size_t byte = 0; byte < 256; ++byte) {
    pairs.push_back(table[low_half_first ? byte % 16 : byte / 16]);
    pairs.push_back(table[low_half_first ? byte / 16 : byte % 16]);
  }
  return ops::gather(bytes.graph().constant<T>({256, 2}, pairs), ops::cast(bytes, DType::int32), {});
}

// The codes in each row of bytes, low bits first. Those of 2 and of 4 bits become uint4.
Value unpacked(Value bytes, int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8)
    fail(Code::unsupported, "codes of {} bits are not supported, only of 2, 4 and 8", bits);
  require(bytes.dtype() == DType::uint8 && bytes.rank() > 0, "{} of shape {} does not hold packed codes",
          bytes.dtype(), bytes.dims());
  if (bits == 8) return bytes;
  // Two codes of 2 bits as two of 4.
  constexpr uint8_t spread[] = {0, 1, 2, 3, 16, 17, 18, 19, 32, 33, 34, 35, 48, 49, 50, 51};
  return ops::view(
      bits == 4 ? bytes : looked_up<uint8_t>(bytes, spread, true),
      {DType::uint4, with_dim(bytes.dims(), bytes.rank() - 1, bytes.dims().back() * (8 / bits))});
}

Value leading(Value x, const Dims& shape) { return ops::slice(x, filled_shape(x.rank(), 0), shape); }

// Weights are [outputs, blocks, the block's bytes]. Zero points are packed alike, or are floats.
Results matmul_n_bits(const NodeView& node) {
  if (node.flag("weight_prepacked"))
    fail(Code::unsupported, "weights that are laid out for a GPU are not supported");
  const int64_t bits = node.integer("bits", 4);
  const int64_t inputs = node.integer("K");
  const int64_t outputs = node.integer("N");
  const int64_t block = node.integer("block_size");
  Value x = node[0];
  require(outputs > 0 && block > 0 && inputs > 0 && x.rank() > 0 && x.dims().back() == inputs,
          "{} by {} weights in blocks of {} do not fit the input {}", outputs, inputs, block, x.dims());
  const auto rows = [&](Value all) { return ops::reshape(all, {outputs, all.elements() / outputs}); };
  const Value codes = unpacked(rows(node[1]), bits);
  const Value scales = rows(node[2]);
  const int64_t blocks = scales.shape()[1];
  const int64_t padded = codes.shape()[1];
  require(
      padded >= inputs && padded - inputs < block && (node.has(4) || padded == checked_mul(blocks, block)),
      "codes {} and scales {} do not fit {} inputs in blocks of {}", codes.dims(), scales.dims(), inputs,
      block);
  const Value middle = ops::full(node.graph, {DType::int32, scales.shape()}, 1 << (bits - 1));
  Value zero_points = middle;
  if (node.has(3) && is_float(node[3].dtype())) {
    zero_points = ops::reshape(node[3], scales.dims());
  } else if (node.has(3)) {
    zero_points = leading(ops::cast(unpacked(rows(node[3]), bits), DType::int32), scales.dims());
  }
  const Value bias = node.optional(5);
  const auto real = [](Value integers) { return ops::cast(integers, DType::float32); };

  // Each input names its block, so the blocks are no runs and the weights become floats.
  if (node.has(4)) {
    const auto spread = [&](Value table) {
      return ops::gather(table, leading(flattened(node[4]), {inputs}), {.axis = 1});
    };
    return ops::linear(
        x, {(leading(real(codes), {outputs, inputs}) - spread(real(zero_points))) * spread(scales), bias});
  }
  // Zeros fill the last block, since a cut in the weights would hide their codes.
  const int last = x.rank() - 1;
  x = ops::pad(x, filled_shape(x.rank(), 0), with_dim(filled_shape(x.rank(), 0), last, padded - inputs));
  if (codes.dtype() == DType::uint4 && !is_float(zero_points.dtype())) {
    return ops::nibble_linear(x, codes, scales, node.has(3) || bits != 4 ? zero_points : Value(), bias,
                              node.integer("accuracy_level", 0) == 4);
  }
  if (!node.has(3)) return ops::linear(x, {ops::dequantize_axis(codes, scales, zero_points), bias});
  // Codes less these zero points do not fit a byte. What each differs from the middle by meets its block's
  // sum.
  const Value sums = ops::reduce_axes(
      Reduce::sum, ops::reshape(x, spliced(x.dims(), last, last + 1, {blocks, block})), {last + 1}, false);
  return ops::linear(x, {ops::dequantize_axis(codes, scales, middle), bias}) +
         ops::linear(sums, {(real(middle) - real(zero_points)) * scales});
}

// bitsandbytes' two tables of 4-bit numbers. The blocks run through the rows.
Results matmul_bnb4(const NodeView& node) {
  constexpr float fp4[] = {0,     1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
                           -0.0F, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
  constexpr float nf4[] = {
      -1,          -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
      0.07958030F, 0.16093020F,  0.24611230F,  0.33791524F,  0.44070983F,  0.56261700F,  0.72295684F,  1};
  const int64_t kind = node.integer("quant_type");
  require(kind == 0 || kind == 1, "quant_type is {}", kind);
  const Dims shape = {node.integer("N"), node.integer("K")};
  const Value scales = with_new_axis(flattened(node[2]), 1);
  const Dims blocks = {scales.dims()[0], node.integer("block_size")};
  const Value numbers = flattened(looked_up<float>(node[1], kind == 0 ? fp4 : nf4, false));
  require(numbers.elements() >= shape.elements(), "codes of shape {} do not fit weights {}", node[1].dims(),
          shape);
  const Value scaled =
      ops::reshape(ops::pad(numbers, {0}, {blocks.elements() - numbers.elements()}), blocks) * scales;
  const Value weights = ops::reshape(leading(flattened(scaled), {shape.elements()}), shape);
  return ops::linear(node[0], {node.flag("transB", true) ? weights : ops::transpose(weights, {1, 0})});
}

// Codes, and their zero points, come as 4-bit tensors or packed into bytes. Only those that are picked are
// widened, wherever they start on whole bytes.
Value picked_codes(Value table, Value indices, int64_t axis, int64_t bits) {
  const auto pick = [&](Value x) { return ops::gather(x, indices, {.axis = axis, .wrap_negative = 1}); };
  const bool on_last_axis = axis == table.rank() - 1;
  const auto widened = [](Value x) { return ops::cast(x, DType::int32); };
  if (table.dtype() == DType::uint8)
    return on_last_axis ? pick(widened(unpacked(table, bits))) : widened(unpacked(pick(table), bits));
  const bool is_signed = is_int4(table);
  require(is_signed || table.dtype() == DType::uint4, "{} is no type of codes", table.dtype());
  const Dim width = table.dims().back();
  if (on_last_axis || width % 2 != 0 || !table.is_constant())
    return widened(pick(ops::cast(table, DType::int8)));
  const Value bytes =
      table.graph().constant({DType::uint8, with_dim(table.dims(), table.rank() - 1, width / 2).pinned()},
                             evaluate(is_signed ? table.input(0) : table));
  const Value codes = widened(unpacked(pick(bytes), 4));
  return is_signed ? ops::binary(Binary::bitwise_xor, codes, 8) - 8 : codes;
}

Results gather_block_quantized(const NodeView& node) {
  const Value table = node[0];
  const int64_t axis = NodeView::checked_axis(node.integer("gather_axis", 0), table.rank());
  const int64_t blocked = NodeView::checked_axis(node.integer("quantize_axis", 1), table.rank());
  const int64_t block = node.integer("block_size", 128);
  const int64_t bits = node.integer("bits", 4);
  const bool packed = table.dtype() == DType::uint8;
  require(block > 0 && node[2].rank() == table.rank() && (!node.has(3) || node[3].rank() == table.rank()),
          "scales {} in blocks of {} do not fit the codes {}", node[2].dims(), block, table.dims());
  if (packed && bits != 8 && axis == table.rank() - 1)
    fail(Code::unsupported, "gathering along packed codes is not supported");

  // An index that is out of range gives zeros.
  const int64_t size = table.shape()[axis];
  const Value given = flattened(ops::cast(node[1], DType::int64));
  const Value wrapped = ops::where(ops::binary(Binary::less, given, 0), given + size, given);
  const Value indices = ops::clamp(wrapped, {0, static_cast<double>(size - 1)});
  const Value inside = along_axis(ops::binary(Binary::equal, indices, wrapped), axis, table.rank());

  const Value codes = picked_codes(table, indices, axis, bits);
  const Value block_indices = axis == blocked ? indices / block : indices;
  Value scales = widen(ops::gather(node[2], block_indices, {.axis = axis}));
  scales = ops::where(inside, scales, number_like(scales, 0));
  Value zero_points =
      node.has(3) ? leading(picked_codes(node[3], block_indices, axis, bits), scales.dims())
                  : ops::full(node.graph, {DType::int32, scales.dims()}, packed ? 1 << (bits - 1) : 0);
  if (axis != blocked) {
    const Value block_of = ops::iota(node.graph, DType::int64, codes.dims()[blocked]) / block;
    for (Value* each : {&scales, &zero_points}) *each = ops::gather(*each, block_of, {.axis = blocked});
  }
  const Value y = ops::cast(codes - zero_points, scales.dtype()) * scales;
  return ops::narrow(ops::reshape(y, spliced(y.dims(), axis, axis + 1, node[1].dims())), node[2].dtype());
}

Status run_transpose_nibbles(const Call& call) {
  transpose_nibbles(call.in[0].as<uint8_t>(), call.in[0].shape[0], call.in[0].shape[1],
                    call.out.as<uint8_t>());
  return Status::ok;
}

// Only for constants: from uint4 [rows, columns] to [columns, rows], or to the bytes of that.
constinit const Op transpose_nibbles_op{.name = "transpose_nibbles", .reference = run_transpose_nibbles};

bool are_all_8(Value zero_points) {
  if (!zero_points.is(ops::cast_op) || zero_points.input(0).dtype() != DType::uint4) return false;
  const Bytes bytes = evaluate(zero_points.input(0));
  const auto count = static_cast<size_t>(zero_points.type().elements());
  return bytes.text().find_first_not_of('\x88') >= count / 2 &&
         (count % 2 == 0 || (bytes.as<uint8_t>().back() & 15) == 8);
}

constexpr Operator block_weight_table[] = {
    {"GatherBlockQuantized", gather_block_quantized, 4, "bits block_size gather_axis quantize_axis"},
    {"MatMulBnb4", wide<matmul_bnb4>, 3, "K N block_size quant_type training_mode transB"},
    {"MatMulNBits", wide<matmul_n_bits>, 6, "K N accuracy_level bits block_size weight_prepacked"},
};

}  // namespace

Value transposed_nibbles(Value x, const Shape& order) {
  if (x.dtype() != DType::uint4 || !x.is_constant() || x.rank() != 2 || order != Shape{1, 0})
    fail(Code::unsupported, "of 4-bit tensors, only a constant uint4 matrix can be transposed");
  return x.graph().add(transpose_nibbles_op, {x}, {DType::uint4, {x.dims()[1], x.dims()[0]}});
}

Value product_with_nibbles(const NodeView& node) {
  const Value x = node[0];
  const Value weights = node[1];
  if (!weights.is_constant() || !weights.is(ops::dequantize_axis_op) || weights->inputs.size() != 3 ||
      weights.input(0).dtype() != DType::uint4 || weights.rank() != 2 || weights.is_empty())
    return {};
  const int64_t inputs = weights.shape()[0];
  const int64_t outputs = weights.shape()[1];
  Value scales = weights.input(1);
  if (x.dtype() != DType::float32 || x.rank() == 0 || x.dims().back() != inputs ||
      scales.shape()[1] != outputs || inputs / scales.shape()[0] % 8 != 0 || !are_all_8(weights.input(2)))
    return {};
  Value codes = weights.input(0);
  codes =
      codes.is(transpose_nibbles_op)
          ? codes.input(0)
          : ops::view(node.graph.add(transpose_nibbles_op, {codes}, {DType::uint8, {outputs, inputs / 2}}),
                      {DType::uint4, {outputs, inputs}});
  // A cast stays last, so that kernels see how narrow the scales are.
  scales =
      ops::cast(ops::transpose(scales.is(ops::cast_op) ? scales.input(0) : scales, {1, 0}), DType::float32);
  return ops::nibble_linear(x, codes, scales, {}, {}, node.text(input_codes_key) == int8_blocks);
}

std::span<const Operator> block_weight_operators() { return block_weight_table; }

}  // namespace sprat::onnx
