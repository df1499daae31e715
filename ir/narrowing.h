#pragma once

// The narrowest element type that holds each element of a value exactly, the sign of a zero too.

#include <map>
#include <span>

#include "ir/program.h"

namespace isoform::ir {

/// Those that are tried, in this order.
inline constexpr std::array kNarrowTypes{ElementType::I8,   ElementType::U8,  ElementType::I16,
                                         ElementType::BF16, ElementType::F16, ElementType::F32};

constexpr bool is_narrower(ElementType narrow, ElementType wide) {
  return bit_width(narrow) < bit_width(wide) && includes(wide, narrow);
}

/// The greatest magnitude of a weight that was quantized to seven bits, as in runs_of_seven_bits.
inline constexpr int kSevenBits = 64;

/// Remembers the constants that it has read.
class Narrowing {
 public:
  ElementType of(const Tensor& constant);
  /// Given that of each operand. An op that computes has its own type, but for a sum or difference
  /// of bytes.
  ElementType of(const Node& node, std::span<const ElementType> operands);
  /// For each node, given that of each argument; or without them, their own types.
  std::vector<ElementType> of(const Program& program, std::span<const ElementType> arguments = {});
  /// Whether it is of i8, and within kSevenBits of zero.
  bool has_seven_bits(const Tensor& constant);

 private:
  template <class Fact>
  using Known =
      std::map<std::tuple<const std::byte*, int64_t, ElementType>, std::pair<Tensor, Fact>>;
  Known<ElementType> narrowest_;
  Known<bool> has_seven_bits_;
};

}  // namespace isoform::ir
