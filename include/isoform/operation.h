#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "isoform/array.h"

namespace isoform {

/// A number, a list, an element type, or a name such as "add" (a combiner) or "LT".
using OpAttribute = std::variant<int64_t, std::vector<int64_t>, ElementType, std::string>;

/// One op of a program, with the names that docs/ops.md gives to it and to its attributes.
struct Operation {
  std::string name;
  std::vector<TensorType> operand_types;
  TensorType type;
  std::map<std::string, OpAttribute> attributes;
  /// In a Region: the positions of the operations that give its operands.
  std::vector<int> operands;
  /// Of a "constant". The elements must not be changed.
  std::optional<Array> value;
};

/// An op as it is put to Options::cost. The `type` of one with several results is its first's.
struct PricedOperation : Operation {
  bool is_constant = false;  ///< It depends on no argument.
  double seconds = 0;        ///< The built-in price.
};

}  // namespace isoform
