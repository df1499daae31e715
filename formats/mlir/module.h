#pragma once

// An MLIR file whose functions are replaced, while all else in it stays as it was written.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/mlir/statement.h"

namespace isoform::formats {

namespace mlir {
struct Op;
struct Parsed;
}  // namespace mlir

class MlirModule {
 public:
  /// It is read, and printed again, for this dialect.
  MlirModule(std::shared_ptr<const Source> source, Dialect dialect);
  MlirModule(MlirModule&&) noexcept;
  MlirModule& operator=(MlirModule&&) noexcept;
  ~MlirModule();

  const std::shared_ptr<const Source>& source() const { return source_; }
  std::vector<std::string> public_functions() const;
  /// Whether the function, with all that it calls, has only ops of the dialect.
  bool is_in_dialect(const std::string& function) const;

  struct Function {
    std::string name;
    /// Ops that are to stay whole, such as composites, are verbatim ops in it.
    ir::Program program;
    Statements statements;
    int64_t ops = 0;  ///< In the text, with calls inlined and without constants.
    /// If its arguments are not those of the text: the position of each there, or -1.
    std::optional<ir::Ints> arguments;
  };
  Function read(const std::string& function);

  /// The text with new bodies for these functions, and without what only the old ones used.
  std::string with(std::span<const Function> functions) const;

 private:
  bool is_in_dialect(const mlir::Op& op) const;

  std::shared_ptr<const Source> source_;
  Dialect dialect_;
  std::unique_ptr<mlir::Parsed> parsed_;
};

}  // namespace isoform::formats
