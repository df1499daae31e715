#pragma once

// The types in which ONNX stores values in fewer bits than isoform computes with. Inside a program
// they are held as i8, ui8 or f32, which have all their values.

#include "formats/term.h"

namespace isoform::formats::onnx {

struct NarrowType {
  enum class Specials : uint8_t {
    None,
    Ieee,       ///< Infinities and NaNs have the highest exponent.
    LastIsNan,  ///< Of either sign.
    MinusZeroIsNan,
  };

  int64_t data_type;
  std::string_view name;
  int bits;
  ElementType holder;
  double lowest, highest;  ///< Among its finite values.
  int mantissa_bits = 0, bias = 0;
  Specials specials = Specials::None;
};

/// Null for any other TensorProto.DataType.
const NarrowType* narrow_type(int64_t data_type);

/// The fields of so many bits in each ui8, lowest first, along the last axis.
Term bit_fields(Term bytes, int bits);
/// The values of a tensor, given its bytes as a vector.
Term decoded(const NarrowType& type, Term bytes, const Ints& shape);
/// As Cast gives them.
Term converted(const NarrowType& type, Term x, bool saturates);

}  // namespace isoform::formats::onnx
