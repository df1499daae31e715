// To and from quantized values.

#include <cmath>
#include <cstring>
#include <limits>

#include "formats/onnx/call.h"
#include "formats/onnx/ops/quantization.h"
#include "support/bytes.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

using enum ElementType;

void check_zero_point(const Call& call, size_t values, size_t zero) {
  const auto name = [&](size_t k) {
    return call.item(k).narrow ? call.item(k).narrow->name : ir::name(call.input(k).element());
  };
  if (call.has_input(zero) && name(zero) != name(values))
    fail("the zero point '{}' holds {}, but the values hold {}", call.node.inputs[zero], name(zero),
         name(values));
}

Sharing sharing_of(const Call& call) {
  const int64_t block = call.integer("block_size", 0);
  if (block < 0) fail("block_size is {}", block);
  if (call.has_input(2) && call.input(2).count() != call.input(1).count())
    fail("the zero point is {}, but the scale is {}", call.input(2).type().str(),
         call.input(1).type().str());
  return {call.integer("axis", 1), block};
}

Term saturated(Term steps, std::optional<Term> zero, double lowest, double highest) {
  return clamp(lowest, zero ? round_even(steps) + zero->to(steps.element()) : round_even(steps),
               highest);
}

Term saturated(Term steps, std::optional<Term> zero, ElementType type) {
  if (!ir::is_integer(type)) fail("values cannot be quantized to {}", ir::name(type));
  if (ir::bit_width(type) > 16) steps = steps.to(F64);
  return saturated(steps, zero, ir::Scalar::lowest(type).to_float(),
                   ir::Scalar::highest(type).to_float())
      .to(type);
}

Items quantize(const Call& call) {
  const Term x = call.input(0);
  const Sharing sharing = sharing_of(call);
  if (ir::is_float(call.input(1).element())) check_scales(call, 1, true);
  const Term scale = parameter(call, 1, x, sharing);
  const ElementType precision = call.flag("precision") ? element_type(call.integer("precision"))
                                : ir::is_float(scale.element()) ? scale.element()
                                                                : F64;
  const Term steps = (x.to(precision) / scale.to(precision)).widened();
  const std::optional<Term> zero =
      call.has_input(2) ? std::optional(parameter(call, 2, x, sharing)) : std::nullopt;
  const int64_t asked = call.integer("output_dtype", 0);
  const NarrowType* narrow = zero ? call.item(2).narrow : narrow_type(asked);
  const ElementType type = narrow       ? narrow->holder
                           : zero       ? zero->element()
                           : asked != 0 ? element_type(asked)
                                        : U8;
  if (zero && asked != 0 &&
      (narrow_type(asked) != narrow || (!narrow && element_type(asked) != type)))
    fail("output_dtype is {}, but the zero point has another type", type_name(asked));
  if (!narrow) return {saturated(steps, zero, type)};
  if (type != F32)
    return {{saturated(steps, zero, narrow->lowest, narrow->highest).to(type), narrow}};
  return {{converted(*narrow, zero ? steps + zero->to(steps.element()) : steps,
                     call.flag("saturate", true)),
           narrow}};
}

Items dequantize(const Call& call) {
  const ElementType type = call.flag("output_dtype") ? element_type(call.integer("output_dtype"))
                                                     : call.input(1).element();
  return {dequantized(call, 0, sharing_of(call)).to(type)};
}

Terms quantize_dynamically(const Call& call) {
  const Term x = call.input(0).widened();
  const Term low = minimum(x.reduce_all(ScalarOp::Minimum), 0),
             high = maximum(x.reduce_all(ScalarOp::Maximum), 0);
  constexpr double kLeastScale = std::numeric_limits<float>::denorm_min();
  const Term scale = select(high == low, 1, maximum((high - low) / 255, kLeastScale));
  const Term zero = saturated(0 - low / scale, std::nullopt, U8);
  return {saturated(x / scale, zero, U8), scale, zero};
}

}  // namespace

void check_scales(const Call& call, size_t k, bool divides) {
  if (!ir::is_float(call.input(k).element()))
    fail("the scale '{}' is {}, but must hold floats", call.node.inputs[k],
         call.input(k).type().str());
  const std::optional<ir::Tensor> known = call.input(k).literal();
  if (!known) return;
  const auto check = [&](double scale) {
    if (!std::isfinite(scale) || (divides && scale == 0))
      fail("the scale '{}' holds {}", call.node.inputs[k], scale);
  };
  const bool is_single = known->type().element == F32;  // There may be millions of those.
  for (int64_t i = 0, count = known->type().count(); i < count; ++i) {
    float single = 0;
    if (is_single) std::memcpy(&single, known->data() + i * sizeof single, sizeof single);
    check(is_single ? single : known->at(i).to_float());
  }
  known->shared_bytes().page_out();
}

Term repeated(Term blocks, Term x, int64_t axis, int64_t block) {
  block = std::min(block, std::max<int64_t>(x.size(axis), 1));
  Affines shape = x.extents();
  shape[axis] = ceildiv(shape[axis], block);
  if (!ir::agree(blocks.extents(), shape))
    fail("{} does not have an entry for each block of {} along axis {} of {}", blocks.type().str(),
         block, axis, x.type().str());
  shape.insert(shape.begin() + axis + 1, block);
  return blocks.unsqueeze(axis + 1).broadcast_to(shape).merge(axis).slice(axis, 0, x.extent(axis));
}

Term parameter(const Call& call, size_t k, Term x, const Sharing& sharing) {
  const Term given = call.input(k);
  if (sharing.block > 0) return repeated(given, x, x.axis(sharing.axis.value()), sharing.block);
  if (given.type().count() == 1) return given.reshape({});
  if (sharing.axis && given.rank() == 1 && ir::agree(given.extent(0), x.extent(*sharing.axis)))
    return given.broadcast(x.extents(), {x.axis(*sharing.axis)});
  if (sharing.axis && sharing.may_have_batch && given.rank() == x.rank())
    return given.broadcast_to(x.extents());
  fail("'{}' is {}, but must be one number{}", call.node.inputs[k], given.type().str(),
       sharing.axis ? fmt::format(", or have one for each of the {} along axis {}",
                                  x.extent(*sharing.axis).str(), *sharing.axis)
                    : "");
}

Term scale_of(const Call& call, size_t k, Term x, const Sharing& sharing) {
  check_scales(call, k, false);
  return parameter(call, k, x, sharing).widened();
}

Term centered(const Call& call, size_t values, size_t zero, const Sharing& sharing) {
  check_zero_point(call, values, zero);
  if (ir::is_float(call.input(values).element()) && !call.item(values).narrow)
    fail("'{}' is {}, which is not a quantized type", call.node.inputs[values],
         call.input(values).type().str());
  const Term x = call.input(values).to(ir::is_float(call.input(values).element()) ? F32 : I32);
  const std::optional<ir::Tensor> known =
      call.has_input(zero) ? call.input(zero).literal() : std::nullopt;
  const std::optional<Term> offset =
      call.has_input(zero) ? std::optional(parameter(call, zero, x, sharing)) : std::nullopt;
  return !offset || (known && known->is_splat() && known->at(0).bits == 0)
             ? x
             : x - offset->to(x.element());
}

Term dequantized(const Call& call, size_t values, const Sharing& sharing) {
  const Term scale = scale_of(call, values + 1, call.input(values), sharing);
  return centered(call, values, values + 2, sharing).to(scale.element()) * scale;
}

Term quantized(const Call& call, Term x, size_t scale, ElementType type) {
  check_scales(call, scale, true);
  const Term steps = x / parameter(call, scale, x).to(x.element());
  if (!call.has_input(scale + 1)) return saturated(steps, std::nullopt, type);
  return saturated(steps, parameter(call, scale + 1, x), call.input(scale + 1).element());
}

OpTable quantization_ops() {
  return {
      {"DequantizeLinear", {3, "axis block_size output_dtype"}, dequantize},
      {"DynamicQuantizeLinear", {1}, quantize_dynamically},
      {"QuantizeLinear", {3, "axis block_size output_dtype precision saturate"}, quantize},
      {"com.microsoft.DequantizeLinear", {3, "axis"}, dequantize},
      {"com.microsoft.QuantizeLinear", {3, "axis"}, quantize},
  };
}

}  // namespace isoform::formats::onnx
