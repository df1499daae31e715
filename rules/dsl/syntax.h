#pragma once

// A rule file as written, before names mean anything.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/source.h"

namespace isoform::rules {

struct Syntax {
  enum class Kind : uint8_t {
    Name,
    Number,
    Call,    ///< Also an operator, `[]` for indexing and `[,]` for a list.
    Repeat,  ///< `args[0]...`
  };

  Kind kind;
  std::string_view text;
  size_t offset = 0;
  std::vector<Syntax> args;
  int depth = 1;
  std::string_view spelling;  ///< All of its text, if it is a whole expression.
};

/// A rule's `let`, a file's `define`, or one half of a `via`.
struct Definition {
  Syntax name;
  std::vector<Syntax> parameters;
  Syntax body;
};

/// `assuming claim [unless exception]`.
struct PremiseSyntax {
  Syntax claim;
  std::optional<Syntax> exception;
};

struct RuleSyntax {
  Syntax name;
  std::string comment;
  std::string_view text;
  bool is_relaxed = false;
  bool is_growing = false;
  bool is_layout = false;
  bool is_storage = false;
  bool is_lowering = false;
  bool is_one_way = false;
  bool is_two_way = false;
  std::vector<Syntax> left, right;
  std::vector<Definition> lets;
  std::vector<Syntax> conditions;
  std::vector<PremiseSyntax> premises;
  std::vector<Definition> via;  ///< None, or there and back.
};

/// `op dialect.name(x, k: kind) = body`, as a rule whose only right side is the body.
struct OpSyntax : RuleSyntax {
  struct Parameter {
    Syntax name;
    std::optional<Syntax> kind;  ///< Of an attribute.
  };
  std::string_view dialect;
  std::vector<Parameter> parameters;
};

struct FileSyntax {
  std::vector<Definition> definitions;
  std::vector<OpSyntax> ops;
  std::string shared_text;  ///< Of the definitions and the ops.
  std::vector<RuleSyntax> rules;
};

/// The result points into `source`.
FileSyntax parse_syntax(const Source& source);

}  // namespace isoform::rules
