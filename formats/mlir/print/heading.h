#pragma once

// All of a function but its ops.

#include <optional>
#include <string>
#include <vector>

#include "formats/mlir/syntax/tree.h"
#include "ir/program.h"

namespace isoform::formats::mlir {

struct Heading {
  /// An argument or a result. A tuple stands for several of the program's.
  struct Port {
    TypeSyntax type;  ///< Without a text, it is a tensor as the printer spells it.
    std::string name, attributes, loc;
  };

  std::string head;  ///< Such as "public @main".
  std::vector<Port> arguments, results;
  std::string attributes, loc, return_loc;
};

inline Heading::Port tensor_port(ir::Type type) {
  return {{.kind = TypeSyntax::Kind::Tensor, .type = std::move(type)}};
}

Heading plain_heading(std::string head, const ir::Program& program);

/// That of `function`, as far as the dialect can say it. `positions` gives the place there of each
/// of the program's arguments, or -1, if they are not the same.
Heading heading_of(const Op& function, const ir::Program& program,
                   const std::optional<ir::Ints>& positions, Dialect dialect);

std::string spelled(const TypeSyntax& type);
/// A name goes in quotes unless it is a plain identifier.
std::string identifier(const std::string& name);

}  // namespace isoform::formats::mlir
