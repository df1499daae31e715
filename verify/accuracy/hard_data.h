#pragma once
// Ordinary data on which an identity over the reals can lose every digit.

#include <random>
#include <vector>

#include <span>
#include "ir/tensor.h"

namespace isoform::verify {

/// Easy data: floats from a normal distribution, and integers below 8 so that they serve as
/// indices.
ir::Tensor random_tensor(const ir::Type& type, uint64_t seed);

/// Draws the tensors of one trial. `recipe` decides what kind each is, and `noise` its elements, so
/// that a trial can be repeated with fresh ones.
class HardData {
 public:
  enum class Kind : uint8_t {
    Normal,
    Positive,
    Offset,       ///< Readings near 101,325.
    Alternating,  ///< The same, with the sign changing along an axis.
    Huge,         ///< Near 10^25.
    Tiny,         ///< Near 10^-25.
    LowPart,      ///< What rounding left of a reading.
    Centred,      ///< Sums to nearly zero along an axis, as ill-conditioned weights do.
    Twin,         ///< Nearly an earlier tensor, or its negative.
    Zeros,        ///< Many, of both signs.
    Infinite,     ///< One element is.
    PowersOfTwo,
    // The plain ones.
    Whole,
    Bytes,
    Multiples,    ///< Of the last constant, if that was whole: their quotients are exact.
    Differences,  ///< A 1 and a -1 in each line along an axis.
  };

  HardData(uint32_t recipe, uint32_t noise);

  /// Whether this trial has only plain tensors, whose sums and products are exact.
  bool is_whole() const { return is_whole_; }

  /// Of the recipe's next kind. Integers are small, whatever the kind.
  ir::Tensor draw(const ir::Type& type);
  ir::Tensor draw(const ir::Type& type, Kind kind);
  /// A scale, a divisor or an offset, as programs write them.
  ir::Scalar constant(ElementType type);

 private:
  std::mt19937 recipe_, noise_;
  std::span<const Kind> kinds_;
  bool is_whole_;
  double unit_ = 1;
  std::vector<ir::Tensor> drawn_;
};

}  // namespace isoform::verify
