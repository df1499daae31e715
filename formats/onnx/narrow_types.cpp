#include "formats/onnx/narrow_types.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

using enum ElementType;
using enum NarrowType::Specials;

constexpr NarrowType kNarrowTypes[] = {
    {17, "float8e4m3fn", 8, F32, -448, 448, 3, 7, LastIsNan},
    {18, "float8e4m3fnuz", 8, F32, -240, 240, 3, 8, MinusZeroIsNan},
    {19, "float8e5m2", 8, F32, -57344, 57344, 2, 15, Ieee},
    {20, "float8e5m2fnuz", 8, F32, -57344, 57344, 2, 16, MinusZeroIsNan},
    {21, "uint4", 4, U8, 0, 15},
    {22, "int4", 4, I8, -8, 7},
    {23, "float4e2m1", 4, F32, -6, 6, 1, 1},
    {24, "float8e8m0", 8, F32, 0x1p-127, 0x1p127, 0, 127, LastIsNan},
    {25, "uint2", 2, U8, 0, 3},
    {26, "int2", 2, I8, -2, 1},
};

/// It has neither a sign nor a zero.
bool is_power_of_two(const NarrowType& type) { return type.lowest > 0; }

double value_of(const NarrowType& type, int code) {
  const int sign_bit = is_power_of_two(type) ? 1 << type.bits : 1 << (type.bits - 1);
  const int magnitude = code & (sign_bit - 1), unit = 1 << type.mantissa_bits;
  const int exponent = magnitude / unit, mantissa = magnitude % unit;
  const bool is_normal = exponent > 0 || is_power_of_two(type);
  double value = std::ldexp(mantissa + (is_normal ? unit : 0),
                            (is_normal ? exponent : 1) - type.bias - type.mantissa_bits);
  if (value > type.highest) value = type.specials == Ieee && mantissa == 0 ? INFINITY : NAN;
  if (type.specials == MinusZeroIsNan && code == sign_bit) value = NAN;
  return code >= sign_bit ? -value : value;
}

Term sign_extended(const NarrowType& type, Term fields) {
  if (type.holder == U8) return fields;
  return (fields ^ -type.lowest).to(I8) + type.lowest;
}

Term rounded_float(const NarrowType& type, Term x, bool saturates) {
  x = x.to(x.element() == F64 ? F64 : F32);
  const Term size = clamp(std::ldexp(1, 1 - type.bias), abs(x), 2 * type.highest);
  const Term binade = (signed_bits(size) & signed_bits(x.scalar(INFINITY))).as(x.element());
  const Term step = binade * std::ldexp(1, -type.mantissa_bits);
  Term y = round_even(x / step) * step;
  if (saturates || type.specials == None) {
    y = clamp(type.lowest, y, type.highest);
  } else {
    y = select(abs(y) > type.highest, y * (type.specials == Ieee ? INFINITY : NAN), y);
  }
  if (type.specials == None) y = select(is_nan(y), -0.0, y);
  return (type.specials == MinusZeroIsNan ? select(y == 0, 0, y) : y).to(F32);
}

}  // namespace

const NarrowType* narrow_type(int64_t data_type) {
  const auto* found = std::ranges::find(kNarrowTypes, data_type, &NarrowType::data_type);
  return found == std::end(kNarrowTypes) ? nullptr : found;
}

Term bit_fields(Term bytes, int bits) {
  if (bits == 8) return bytes;
  const Term shifts = (bytes.iota({8 / bits}, 0) * bits).to(U8);
  return ((bytes.unsqueeze(-1) >> shifts) & ((1 << bits) - 1)).merge(-2);
}

Term decoded(const NarrowType& type, Term bytes, const Ints& shape) {
  const Term codes = bit_fields(bytes, type.bits).slice(0, 0, ir::product(shape)).reshape(shape);
  if (type.holder != F32) return sign_extended(type, codes);
  ir::Tensor values(ir::Type{F32, {1 << type.bits}});
  for (int code = 0; code < 1 << type.bits; ++code)
    values.set(code, ir::Scalar::of_float(F32, value_of(type, code)));
  return bytes.sibling(bytes.builder().constant(values)).gather(codes.to(I32), 0);
}

Term converted(const NarrowType& type, Term x, bool saturates) {
  if (is_power_of_two(type)) fail("{} can be read, but nothing can be converted to it", type.name);
  if (type.holder == F32) return rounded_float(type, x, saturates);
  return sign_extended(type, x.to(I64).to(U8) & ((1 << type.bits) - 1));
}

}  // namespace isoform::formats::onnx
