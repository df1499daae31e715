#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/declared.h"
#include "ir/program.h"
#include "support/source.h"

namespace isoform::formats {

/// Values for `dense_resource<NAME>`, beside those in the text.
using Resources = std::map<std::string, ir::Tensor>;

/// Reads StableHLO, or the tensor and linalg dialects. The program is @main, or else the only
/// public function, with every call inlined. Bad input is an Error that gives its place.
ir::Program read_mlir(const Source& source, const Resources& resources = {});

struct MlirFunction {
  std::string name;
  bool is_entry;  ///< If not, it is the first of several public functions, none of them @main.
  std::vector<DeclaredInput> inputs;
  std::optional<ir::Program> program;  ///< Nothing if sizes are open, and no arguments were given.
};
MlirFunction read_first_function(const Source& source, const Resources& resources = {},
                                 std::span<const ir::Type> arguments = {});
[[noreturn]] void refuse_without_entry(const Source& source, bool has_functions);

/// Reads "(d0, d1)[s0] -> (d0 + s0)", with or without "affine_map<...>" around it.
ir::AffineMap parse_affine_map(const Source& source);

/// The full names of the ops that read_mlir takes, such as "stablehlo.add", sorted.
std::vector<std::string> supported_mlir_ops();

}  // namespace isoform::formats
