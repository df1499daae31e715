#pragma once

#include <unordered_map>
#include <vector>

#include "formats/term.h"

namespace isoform::formats::onnx {

/// Builds the closed body of a loop or a branch out of values of the program around it.
class ClosedBody {
 public:
  /// Nodes of `outer` from `first_inside` on belong to the body, and so are copied into it.
  ClosedBody(ir::Builder& outer, ir::Value first_inside);

  ir::Builder& builder() { return inner_; }
  /// The body's own form of an outer value. Constants are copied, so that they stay constants.
  Term bring(Term outer);
  /// What became an argument of the body, in order: as an outer value, and as the argument.
  const ir::Values& captured() const { return captured_; }
  const ir::Values& captures() const { return captures_; }

 private:
  ir::Builder& outer_;
  ir::Builder inner_;
  std::vector<bool> copied_;
  std::unordered_map<ir::Value, ir::Value> brought_;
  ir::Values captured_, captures_;
};

}  // namespace isoform::formats::onnx
