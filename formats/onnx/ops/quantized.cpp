// Ops on quantized values. Products are exact sums in i32, and the other ops work on reals.

#include <bit>

#include "formats/einsum.h"
#include "formats/onnx/call.h"
#include "formats/onnx/ops/quantization.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

using enum ElementType;

constexpr Sharing kByRow{.axis = -2, .may_have_batch = true},
    kByColumn{.axis = -1, .may_have_batch = true};
constexpr Sharing kByFilter{.axis = 0};

/// The scales of two factors, as one that broadcasts to their product.
Term product_scale(const Call& call, Term a, size_t of_a, Term b, size_t of_b) {
  const auto unsummed = [](Term scale, int64_t axis, Term other) {
    if (scale.rank() == 0) return scale;
    return other.rank() == 1 ? scale.at(axis, 0) : scale.slice(axis, 0, 1);
  };
  return unsummed(scale_of(call, of_a, a, kByRow), -1, b) *
         unsummed(scale_of(call, of_b, b, kByColumn), -2, a);
}

Term plus_input(const Call& call, Term x, size_t k) {
  return call.has_input(k) ? x + call.input(k).to(x.element()).broadcast_to(x.extents()) : x;
}

Term integer_matmul(const Call& call) {
  return matmul(centered(call, 0, 2, kByRow), centered(call, 1, 3, kByColumn));
}

Term integer_convolution(const Call& call) {
  return call.as("Conv", {centered(call, 0, 2), centered(call, 1, 3, kByFilter)})[0];
}

Term linear_matmul(const Call& call) {
  const Term scale = product_scale(call, call.input(0), 1, call.input(3), 4);
  const Term sums = matmul(centered(call, 0, 2, kByRow), centered(call, 3, 5, kByColumn));
  return quantized(call, sums.to(scale.element()) * scale, 6, call.input(0).element());
}

Term linear_convolution(const Call& call) {
  const Term sums = call.as(
      "Conv", {centered(call, 0, 2), centered(call, 3, 5, kByFilter), call.optional_input(8)})[0];
  const Term scale = scale_of(call, 1, sums) * scale_of(call, 4, sums, {.axis = 1});
  return quantized(call, sums.to(scale.element()) * scale, 6, call.input(0).element());
}

Term matmul_to_float(const Call& call) {
  const Term scale = product_scale(call, call.input(0), 2, call.input(1), 3);
  const Term sums = matmul(centered(call, 0, 4, kByRow), centered(call, 1, 5, kByColumn));
  return plus_input(call, sums.to(scale.element()) * scale, 6).to(call.input(2).element());
}

Term dynamic_matmul(const Call& call) {
  const Terms a = call.as("DynamicQuantizeLinear", {call.input(0)});
  return call.as("com.microsoft.MatMulIntegerToFloat",
                 {a[0], call.input(1), a[1], call.input(2), a[2], call.optional_input(3),
                  call.optional_input(4)})[0];
}

Term quantized_gemm(const Call& call) {
  const bool turns_b = call.flag("transB");
  const Term a = centered(call, 0, 2), b = centered(call, 3, 5, {.axis = turns_b ? 0 : 1});
  const Term sums = plus_input(call,
                               dot(a, call.flag("transA") ? Ints{-1, 0} : Ints{0, -1}, b,
                                   turns_b ? Ints{1, -1} : Ints{-1, 1}),
                               6);
  const Term y = sums.to(F32) * (scale_of(call, 1, sums) * call.real("alpha", 1) *
                                 scale_of(call, 4, sums, {.axis = 1}));
  return call.has_input(7) ? quantized(call, y, 7, call.input(0).element()) : y;
}

template <ScalarOp op>
Term linear_binary(const Call& call) {
  return quantized(call, dequantized(call, 0).apply(op, dequantized(call, 3)), 6,
                   call.input(0).element());
}

/// The op that is named like this one, without "QLinear".
Term linear_unary(const Call& call) {
  const bool is_channels_last = call.flag("channels_last");
  const Term x = is_channels_last ? dequantized(call, 0).move_axis(-1, 1) : dequantized(call, 0);
  const Term y =
      call.as(std::string_view(call.node.op_type).substr(std::size("QLinear") - 1), {x})[0];
  return quantized(call, is_channels_last ? y.move_axis(1, -1) : y, 3, call.input(0).element());
}

Term linear_softmax(const Call& call) {
  const Term x = dequantized(call, 0);
  const int64_t axis = x.axis(call.integer("axis", -1));
  return quantized(call,
                   softmax(x, ir::range(axis, call.integer("opset") < 13 ? x.rank() : axis + 1)), 3,
                   call.input(0).element());
}

Term linear_concat(const Call& call) {
  Terms parts{dequantized(call, 2)};
  for (size_t k = 5; k < call.given.size(); k += 3) parts.push_back(dequantized(call, k));
  return quantized(call, concatenate(parts, parts[0].axis(call.integer("axis"))), 0,
                   call.input(2).element());
}

Term linear_where(const Call& call) {
  return quantized(call, select(call.input(0), dequantized(call, 1), dequantized(call, 4)), 7,
                   call.input(1).element());
}

Terms dynamic_lstm(const Call& call) {
  const auto weights = [&](size_t k, size_t scale) {
    const auto each = [&](Term t) {
      return t.rank() == 1 ? t.reshape({t.extent(0), 1, 1}) : t.unsqueeze(1);
    };
    return ((call.input(k, 3).to(I32) - each(call.input(scale + 1).to(I32))).to(F32) *
            each(call.input(scale)))
        .move_axis(1, 2);
  };
  std::vector<std::optional<Term>> inputs{call.input(0), weights(1, 8), weights(2, 10)};
  for (size_t k = 3; k < 8; ++k) inputs.push_back(call.optional_input(k));
  return call.as("LSTM", inputs);
}

int bits_of(const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits is {}, but must be 2, 4 or 8", bits);
  return static_cast<int>(bits);
}

int64_t block_size_of(const Call& call, std::optional<int64_t> fallback) {
  const int64_t block = call.integer("block_size", fallback);
  if (block < 16 || block > 1 << 24 || !std::has_single_bit<uint64_t>(block))
    fail("block_size is {}, but must be a power of two from 16", block);
  return block;
}

/// Input k, which may have any shape with as many elements.
Term table(const Call& call, size_t k, const Ints& shape) {
  if (call.input(k).count() != ir::product(shape))
    fail("'{}' is {}, but N, K, bits and block_size ask for {}", call.node.inputs[k],
         call.input(k).type().str(), ir::str(shape));
  return call.input(k).reshape(shape);
}

/// Each block of the last axis as bytes times one scale.
Term rounded_to_bytes(Term x, int64_t block) {
  constexpr double kMost = 127;
  const Term blocks = x.split(-1, x.size(-1) / block, block);
  const Term scales = abs(blocks).reduce({x.rank()}, ScalarOp::Maximum) / kMost;
  const auto spread = [&](Term t) { return t.spread(blocks, {x.rank()}); };
  const Term levels =
      clamp(-kMost, round_even(blocks / spread(select(scales == 0, 1, scales))), kMost).to(I8);
  return (levels.to(I32).to(x.element()) * spread(scales)).merge(-2);
}

Term n_bit_matmul(const Call& call) {
  enum Input { kActivations, kWeights, kScales, kZeros, kGroups, kBias };
  if (call.has_input(kGroups)) fail("g_idx is not supported");
  if (call.flag("weight_prepacked")) fail("weight_prepacked is not supported");
  const Term a = call.input(kActivations).widened();
  const int64_t columns = call.integer("N"), depth = call.integer("K"),
                block = block_size_of(call, std::nullopt);
  const int bits = bits_of(call);
  if (columns < 1 || columns > call.input(kWeights).count() ||
      call.input(kWeights).element() != U8 || !ir::agree(a.extent(-1), depth))
    fail("N = {} and K = {} do not fit {} and {}", columns, depth, a.type().str(),
         call.input(kWeights).type().str());
  const int64_t blocks = (depth + block - 1) / block;
  Term levels =
      bit_fields(table(call, kWeights, {columns, blocks, block * bits / 8}), bits).to(I32);
  if (!call.has_input(kZeros)) {
    levels = levels - (1 << (bits - 1));
  } else if (call.input(kZeros).element() == U8) {
    levels = levels - bit_fields(table(call, kZeros, {columns, (blocks * bits + 7) / 8}), bits)
                          .slice(1, 0, blocks)
                          .to(I32)
                          .unsqueeze(2);
  } else {
    levels = levels.to(a.element()) - table(call, kZeros, {columns, blocks, 1}).to(a.element());
  }
  check_scales(call, kScales, false);
  const Term w =
      (levels.to(a.element()) * table(call, kScales, {columns, blocks, 1}).to(a.element()))
          .merge(1)
          .slice(1, 0, depth);
  constexpr int64_t kAllowsBytes = 4;
  const bool rounds = call.integer("accuracy_level", 0) == kAllowsBytes && depth % block == 0;
  const Term y = dot(rounds ? rounded_to_bytes(a, block) : a,
                     ir::join(ir::range(0, a.rank() - 1), {-1}), w, {a.rank() - 1, -1});
  return plus_input(call, y, kBias).to(call.input(kActivations).element());
}

Items gather_blocks(const Call& call) {
  const Term data = call.input(0), given = call.input(1).to(I64);
  const int64_t axis = data.axis(call.integer("gather_axis", 0)),
                blocked = data.axis(call.integer("quantize_axis", 1));
  const bool is_packed = !call.item(0).narrow;
  const int bits = is_packed ? bits_of(call) : 8;
  if (is_packed &&
      (data.element() != U8 || axis != 0 || blocked != data.rank() - 1 || axis == blocked))
    fail("bytes must be gathered along the first axis, and quantized along the last");
  const Term count = given.number(data.extent(axis)),
             indices = select(given < 0, given + count, given);
  const int64_t block = block_size_of(call, 128);
  // Only the rows that are asked for are decoded.
  const Term codes = bit_fields(data.gather(indices, axis), bits), whole = bit_fields(data, bits);
  const auto for_each_code = [&](Term blocks, int width) {
    const int64_t count_of_blocks = (whole.size(blocked) + block - 1) / block;
    const auto unpacked = [&](Term t) {
      return width == 8 ? t : bit_fields(t, width).slice(-1, 0, count_of_blocks);
    };
    const Term all = repeated(unpacked(blocks), whole, blocked, block);
    return axis == blocked ? all.gather(indices, axis)
                           : repeated(unpacked(blocks.gather(indices, axis)), codes,
                                      blocked + (blocked > axis ? indices.rank() - 1 : 0), block);
  };
  check_scales(call, 2, false);
  const Term scale = for_each_code(call.input(2), 8).widened();
  const Term zero = call.has_input(3) ? for_each_code(call.input(3), bits).to(scale.element())
                                      : scale.scalar(is_packed ? 1 << (bits - 1) : 0);
  const Term exists = ((indices >= 0) & (indices < count))
                          .broadcast(codes.extents(), ir::range(axis, axis + indices.rank()));
  return {
      select(exists, (codes.to(scale.element()) - zero) * scale, 0).to(call.input(2).element())};
}

}  // namespace

OpTable quantized_ops() {
  return {
      {"ConvInteger",
       {4, "auto_pad dilations group kernel_shape pads strides"},
       integer_convolution},
      {"MatMulInteger", {4}, integer_matmul},
      {"QLinearConv",
       {9, "auto_pad dilations group kernel_shape pads strides"},
       linear_convolution},
      {"QLinearMatMul", {8}, linear_matmul},
      {"com.microsoft.DynamicQuantizeLSTM",
       {12, "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
       dynamic_lstm},
      {"com.microsoft.DynamicQuantizeMatMul", {5}, dynamic_matmul},
      {"com.microsoft.GatherBlockQuantized",
       {4, "bits block_size gather_axis quantize_axis"},
       gather_blocks},
      {"com.microsoft.MatMulIntegerToFloat", {7}, matmul_to_float},
      {"com.microsoft.MatMulNBits",
       {6, "K N accuracy_level bits block_size weight_prepacked"},
       n_bit_matmul},
      {"com.microsoft.QGemm", {9, "alpha transA transB"}, quantized_gemm},
      {"com.microsoft.QLinearAdd", {8}, linear_binary<ScalarOp::Add>},
      {"com.microsoft.QLinearAveragePool",
       {5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
       linear_unary},
      {"com.microsoft.QLinearConcat", {kAnyNumber, "axis"}, linear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", {5, "channels_last"}, linear_unary},
      {"com.microsoft.QLinearLeakyRelu", {5, "alpha"}, linear_unary},
      {"com.microsoft.QLinearMul", {8}, linear_binary<ScalarOp::Multiply>},
      {"com.microsoft.QLinearSigmoid", {5}, linear_unary},
      {"com.microsoft.QLinearSoftmax", {5, "axis opset"}, linear_softmax},
      {"com.microsoft.QLinearWhere", {9}, linear_where},
  };
}

}  // namespace isoform::formats::onnx
