#pragma once

// The proof that two elements are equal. It splits on guards until both sides are plain arithmetic
// on reads and reductions, identifies those by index reasoning, and leaves the rest to a lemma.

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

class Equality {
 public:
  explicit Equality(const Premises& premises)
      : premises_(premises), symbol_count_(premises.symbol_count) {}

  /// False says only that no proof was found.
  bool equal(const ir::Expr& a, const ir::Expr& b, const Context& context);
  /// Counts a unit of work. False once the budget is spent.
  bool spend();
  void trust(Trusted trusted) { outcome_.trusted |= trusted; }

  void suspect(Suspect suspect);
  /// The symbol that stands for an integer of which nothing is known. Equal ones share theirs.
  ir::Affine symbol_for(const ir::Expr& value, Context& context);

  const Premises& premises() const { return premises_; }
  const Outcome& outcome() const { return outcome_; }

 private:
  class Abstraction;

  bool split(const ir::Expr& a, const ir::Expr& b, const ir::Expr& branch, const Context& context);
  bool bind(const ir::Expr& a, const ir::Expr& b, const ir::Expr& binder, Context context);
  bool equal_atoms(const ir::Expr& a, const ir::Expr& b, const Context& context);
  bool equal_plain(const ir::Expr& a, const ir::Expr& b, const Context& context);
  bool equal_by_parts(const ir::Expr& a, const ir::Expr& b, const Context& context);

  const Premises& premises_;
  int symbol_count_;
  int budget_ = 20'000;
  Outcome outcome_;
};

/// The first If or Bind of `e` that is evaluated and is under no reduction.
ir::Expr first_choice(const ir::Expr& e);
/// `e` with the Ifs of this guard decided, outside reductions.
ir::Expr take_branch(const ir::Expr& e, const ir::Guard& guard, bool holds);

}  // namespace isoform::verify
