#pragma once

// All that isoform knows of each element type, in one table.

#include <array>
#include <string_view>

#include "isoform/enums.h"

namespace isoform::ir {

struct ElementInfo {
  enum class Kind : uint8_t { Boolean, Signed, Unsigned, Float, Complex };

  ElementType type;
  Kind kind;
  int bits;
  int exponent_bits;
  ElementType accumulator;  ///< The type in which its sums are kept.
  // As MLIR, NumPy, an npy file and C spell it. C holds a narrow float's bits in an integer,
  // and a complex number as its two parts.
  std::string_view name, numpy_name, npy_code, c_name;

  /// Binary digits of magnitude: of a float, those of its significand.
  constexpr int digits() const { return bits - exponent_bits - (kind == Kind::Signed ? 1 : 0); }
  /// That of the least normal float.
  constexpr int lowest_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
};

/// In the order of ElementType.
inline constexpr auto kElements = [] {
  using enum ElementType;
  using enum ElementInfo::Kind;
  return std::to_array<ElementInfo>({
      // clang-format off
      {I1,   Boolean,   1,  0, I1,  "i1",   "bool",     "b1", "uint8_t"},
      {I8,   Signed,    8,  0, I8,  "i8",   "int8",     "i1", "int8_t"},
      {I16,  Signed,   16,  0, I16, "i16",  "int16",    "i2", "int16_t"},
      {I32,  Signed,   32,  0, I32, "i32",  "int32",    "i4", "int32_t"},
      {I64,  Signed,   64,  0, I64, "i64",  "int64",    "i8", "int64_t"},
      {U8,   Unsigned,  8,  0, U8,  "ui8",  "uint8",    "u1", "uint8_t"},
      {U16,  Unsigned, 16,  0, U16, "ui16", "uint16",   "u2", "uint16_t"},
      {U32,  Unsigned, 32,  0, U32, "ui32", "uint32",   "u4", "uint32_t"},
      {U64,  Unsigned, 64,  0, U64, "ui64", "uint64",   "u8", "uint64_t"},
      {F16,  Float,    16,  5, F32, "f16",  "float16",  "f2", "uint16_t"},
      {BF16, Float,    16,  8, F32, "bf16", "bfloat16", "V2", "uint16_t"},
      {F32,  Float,    32,  8, F32, "f32",  "float32",  "f4", "float"},
      {F64,  Float,    64, 11, F64, "f64",  "float64",  "f8", "double"},
      {C64,  Complex,  64,  8, C64, "c64",  "complex64", "c8", "float"},
      {C128, Complex, 128, 11, C128, "c128", "complex128", "c16", "double"},
      // clang-format on
  });
}();

/// Those that ops work on: see ir/complex.h for the others.
inline constexpr auto kElementTypes = [] {
  std::array<ElementType, static_cast<size_t>(ElementType::C64)> types{};
  for (size_t k = 0; k < types.size(); ++k) types[k] = kElements[k].type;
  return types;
}();

constexpr const ElementInfo& info(ElementType t) { return kElements[static_cast<size_t>(t)]; }

constexpr bool is_float(ElementType t) { return info(t).kind == ElementInfo::Kind::Float; }
constexpr bool is_signed(ElementType t) { return info(t).kind == ElementInfo::Kind::Signed; }
constexpr bool is_unsigned(ElementType t) { return info(t).kind == ElementInfo::Kind::Unsigned; }
constexpr bool is_complex(ElementType t) { return info(t).kind == ElementInfo::Kind::Complex; }
constexpr bool is_integer(ElementType t) { return is_signed(t) || is_unsigned(t); }
constexpr int bit_width(ElementType t) { return info(t).bits; }
constexpr int byte_size(ElementType t) { return (bit_width(t) + 7) / 8; }
constexpr ElementType accumulator_type(ElementType t) { return info(t).accumulator; }
/// A float that is computed in a wider type.
constexpr bool is_narrow_float(ElementType t) { return accumulator_type(t) != t; }
/// Whether every value of `narrow` is one of `wide` too.
constexpr bool includes(ElementType wide, ElementType narrow) {
  const bool keeps_kind =
      is_float(wide) ||
      (is_signed(wide) ? !is_float(narrow) : !is_float(narrow) && !is_signed(narrow));
  return keeps_kind && info(wide).digits() >= info(narrow).digits() &&
         info(wide).exponent_bits >= info(narrow).exponent_bits;
}
constexpr std::string_view name(ElementType t) { return info(t).name; }

}  // namespace isoform::ir
