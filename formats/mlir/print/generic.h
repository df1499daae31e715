#pragma once

// The regions of linalg.generic: elementwise ops that are fused, as arith and math on scalars.

#include <map>
#include <string>
#include <vector>

#include "formats/mlir/print/lower.h"
#include "formats/mlir/print/writer.h"

namespace isoform::formats::mlir {

inline ir::Type signless_type(const ir::Type& type) { return type.with(signless(type.element)); }
inline std::string type_text(const ir::Type& type) { return tensor_type(signless_type(type)); }
inline std::string element_text(const ir::Type& type) {
  return std::string(ir::name(signless(type.element)));
}

inline std::string map_text(int loops, const ir::Affines& results) {
  return fmt::format("affine_map<{}>", ir::AffineMap{loops, 0, results}.str());
}

std::string_view arith_name(ScalarOp op, ElementType element);
std::string write_scalar_constant(Writer& w, ir::Scalar value);

/// An elementwise node, and those that are fused into it.
class FusedRegion {
 public:
  FusedRegion(const ir::Program& program, const std::vector<bool>& is_fused, ir::Value root);

  /// The tensors that it reads, and the map through which it reads each.
  ir::Values inputs;
  std::vector<ir::Affines> maps;

  /// Writes its ops, given an element of each input, and returns the root's.
  std::string write(Writer& w, const Names& elements) const;

 private:
  void add_input(ir::Value v, ir::Value tensor, ir::Affines map);

  const ir::Program& program_;
  ir::Values computed_;                   ///< Operands first.
  std::map<ir::Value, size_t> input_of_;  ///< For the nodes whose elements are given.
};

}  // namespace isoform::formats::mlir
