#pragma once

#include <functional>
#include <optional>

#include "formats/mlir/importer.h"
#include "formats/mlir/statement.h"

namespace isoform::formats::mlir {

/// Whether the dialect's printer spells a value of this type so.
bool is_printed_type(const TypeSyntax& type, Dialect dialect);

/// Reads ops for an Importer, and keeps as Statements those that could be printed again.
class Keeper {
 public:
  /// `is_in_dialect` says whether an op, with all that it holds and calls, may be printed.
  Keeper(std::shared_ptr<const Source> source, Dialect dialect,
         std::function<bool(const Op&)> is_in_dialect)
      : source_(std::move(source)), dialect_(dialect), is_in_dialect_(std::move(is_in_dialect)) {}

  Bindings read(Importer& in, const Op& op);
  Dialect dialect() const { return dialect_; }

  Statements statements;
  int64_t ops = 0;  ///< With calls inlined, and without constants.

 private:
  /// Nothing, if the text would not be right on other values of the same types.
  std::optional<Statement> probe(Importer& in, const Op& op, bool takes_every_operand);

  std::shared_ptr<const Source> source_;
  Dialect dialect_;
  std::function<bool(const Op&)> is_in_dialect_;
  bool is_probing_ = false;  ///< An op is being read on its own, not as a part of the program.
};

}  // namespace isoform::formats::mlir
