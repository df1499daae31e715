#pragma once

// The proof that two elements are equal. It splits on guards until both sides are plain arithmetic
// on reads and reductions, identifies those by index reasoning, and leaves the rest to a lemma.

#include "verify/tensor/judge.h"

namespace isoform::verify {

class Equality final : public Judge {
 public:
  explicit Equality(const Premises& premises)
      : premises_(premises), symbol_count_(premises.symbol_count) {}

  bool equal(const ir::Expr& a, const ir::Expr& b, const Context& context) override;
  ir::Affine symbol_for(const ir::Expr& value, Context& context) override;
  bool spend() override;
  void trust(Trusted trusted) override { outcome_.trusted |= trusted; }
  void suspect(Suspect suspect) override;
  const Premises& premises() const override { return premises_; }

  const Outcome& outcome() const { return outcome_; }

 private:
  class Abstraction;

  bool split(const ir::Expr& a, const ir::Expr& b, const ir::Expr& branch, const Context& context);
  bool bind(const ir::Expr& a, const ir::Expr& b, const ir::Expr& binder, Context context);
  bool equal_atoms(const ir::Expr& a, const ir::Expr& b, const Context& context);
  bool equal_plain(const ir::Expr& a, const ir::Expr& b, const Context& context);
  bool equal_at_both_values(const ir::Expr& a, const ir::Expr& b, const Context& context);
  bool equal_by_parts(const ir::Expr& a, const ir::Expr& b, const Context& context);

  const Premises& premises_;
  int symbol_count_;
  int budget_ = 20'000;
  Outcome outcome_;
};

}  // namespace isoform::verify
