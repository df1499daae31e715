#pragma once

// What each way of proving two elements equal may ask of the proof as a whole.

#include <optional>
#include <vector>

#include "verify/tensor/claim.h"

namespace isoform::verify {

/// An arbitrary point at which elements are compared, and what is known of it.
struct Context {
  /// An index that was read from a tensor, and the symbol that stands for it.
  struct Datum {
    ir::Expr value;
    int depth;
    ir::Affine symbol;
  };

  Condition given;
  ir::Bounds bounds;  ///< One for each dimension in scope.
  std::vector<Datum> data;

  int depth() const { return static_cast<int>(bounds.size()); }
  /// With further dimensions of these sizes, and `where` known. Nothing if there is no such point.
  std::optional<Context> extended(const ir::Affines& sizes, const Condition& where) const;
  bool implies(const Condition& goal) const;
};

class Judge {
 public:
  virtual ~Judge() = default;

  /// False says only that no proof was found.
  virtual bool equal(const ir::Expr& a, const ir::Expr& b, const Context& context) = 0;
  /// The symbol that stands for an integer of which nothing is known. Equal ones share theirs.
  virtual ir::Affine symbol_for(const ir::Expr& value, Context& context) = 0;

  /// Counts a unit of work. False once the budget is spent.
  virtual bool spend() = 0;
  virtual void trust(Trusted trusted) = 0;
  virtual void suspect(Suspect suspect) = 0;
  virtual const Premises& premises() const = 0;
};

}  // namespace isoform::verify
