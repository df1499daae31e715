#pragma once

// Frameworks compute shapes with ordinary ops on small integer tensors. This follows such ops with
// open sizes in place of numbers.

#include <map>
#include <optional>

#include "ir/builder.h"

namespace isoform::ir {

class SizeArithmetic {
 public:
  explicit SizeArithmetic(const Builder& builder) : b_(builder) {}

  /// The elements, unless they depend on an argument. Throws Undecided where one has no form that
  /// serves all sizes.
  std::optional<Affines> elements(Value v);
  /// Likewise, for work that needs the numbers.
  std::optional<Tensor> numbers(Value v);
  /// Whether it is a function of the open sizes, and of no argument.
  bool follows_sizes(Value v) { return origin(v) == Origin::Sizes; }
  bool depends_on_arguments(Value v) { return origin(v) == Origin::Arguments; }

 private:
  enum class Origin : uint8_t { Constants, Sizes, Arguments };

  Origin origin(Value v);
  Affine element(Value v, const Ints& index);
  Affine evaluate(const Expr& e, const Node& node, const Ints& dims);

  const Builder& b_;
  std::vector<Origin> origins_;
  std::map<std::pair<Value, Ints>, Affine> known_;
};

}  // namespace isoform::ir
