#pragma once

#include <limits>
#include <unordered_map>
#include <vector>

#include "formats/term.h"

namespace isoform::formats {

/// Builds a closed program, such as the body of a loop, out of values of the program around it.
class ClosedBody {
 public:
  /// Nodes of `outer` from `first_inside` on belong to the body, and so are copied into it.
  explicit ClosedBody(ir::Builder& outer,
                      ir::Value first_inside = std::numeric_limits<ir::Value>::max())
      : outer_(outer), first_inside_(first_inside) {}

  ir::Builder& builder() { return inner_; }
  /// Makes `outer` an argument, and has what follows from it alone copied. Before any bring().
  void start_from(ir::Value outer);
  /// The body's own form of an outer value. Constants are copied, so that they stay constants.
  Term bring(Term outer);
  /// What became an argument of the body, in order: as an outer value, and as the argument.
  const ir::Values& captured() const { return captured_; }
  const ir::Values& captures() const { return captures_; }

 private:
  void capture(ir::Value outer);

  ir::Builder& outer_;
  ir::Value first_inside_;
  ir::Builder inner_;
  std::vector<bool> is_known_;
  std::unordered_map<ir::Value, ir::Value> brought_;
  ir::Values starts_, captured_, captures_;
};

}  // namespace isoform::formats
