#pragma once

// Ops as they stood in MLIR text. One that the optimizer left alone is printed from here, and so
// keeps its name, its attributes and its form, which isoform's own ops cannot hold.

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "ir/program.h"
#include "support/source.h"

namespace isoform::formats {

/// The attributes by which a `func.call` stands for a declared op.
inline constexpr std::string_view kDeclaredOpKey = "isoform.op",
                                  kDeclaredAttributesKey = "isoform.attributes";

struct Statement {
  /// An outer value that the text names.
  struct Operand {
    enum class Kind : uint8_t {
      Argument,  ///< Argument `number` of the body.
      Constant,  ///< The result of statement `number`. The body has its value.
      Unread,    ///< Only its type counts, as for most of linalg's `outs`.
    };
    std::string name;
    Kind kind;
    int number = 0;
    ir::Type type;
  };
  using Attribute = std::variant<int64_t, ir::Ints, std::string>;

  std::shared_ptr<const Source> source;
  size_t begin = 0, end = 0;  ///< From the op's name up to its location.
  std::string result_name;    ///< May be empty.
  std::shared_ptr<const Location> location;
  std::vector<Operand> operands;
  ir::Body body;

  // What a price of the user's is told. A composite or a call gives those of the op it stands for.
  std::string name;
  std::map<std::string, Attribute> attributes;
};

struct Statements {
  std::vector<Statement> all;
  /// By the location of a node: the statements that had it as a result, the innermost first.
  std::unordered_map<std::shared_ptr<const Location>, std::vector<int>> by_result;
};

/// `program` with a verbatim op wherever its nodes are still those of a statement.
ir::Program as_written(const ir::Program& program, const Statements& statements);

}  // namespace isoform::formats
