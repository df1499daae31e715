#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "ir/program.h"

namespace isoform::driver {

/// The MLIR file of which a program is one function.
struct Provenance {
  /// Makes the program from the function, where constants or JAX changed its arguments.
  struct Rebinding {
    std::function<ir::Program(const ir::Program&)> apply;
    ir::Ints arguments;  ///< The position of each in the text, or -1.
  };

  std::shared_ptr<const Source> source;
  std::string function;
  std::optional<Rebinding> rebinding;
  std::optional<Dialect> optimized_for;  ///< If the file is what optimize() printed.
};

}  // namespace isoform::driver
