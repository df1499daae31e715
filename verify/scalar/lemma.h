#pragma once

#include <vector>

#include "ir/expr.h"
#include "ir/step.h"
#include "verify/trust.h"

namespace isoform::verify {

/// A claim about single elements: wherever all `facts` are true, `left` equals `right`. Variable k
/// is a rank-0 Read of source k. Facts are always in IEEE arithmetic. Relaxed sides are in exact
/// arithmetic with one zero; their infinities and NaNs must still match.
struct Lemma {
  std::vector<ElementType> variables;
  std::vector<ir::Expr> facts;
  ir::Expr left, right;
  Numerics numerics = Numerics::Strict;

  std::vector<ir::Expr> roots() const { return ir::join(facts, {left, right}); }
  uint64_t hash() const;
  friend bool operator==(const Lemma&, const Lemma&) = default;
};

struct LemmaResult {
  /// Refuted only if evaluating the lemma at `values` showed it false.
  ir::Verdict verdict = ir::Verdict::Unknown;
  Trusted trusted = 0;
  std::vector<ir::Scalar> values;  ///< Empty, or where the lemma fails or may fail.
};

/// Memoized.
LemmaResult decide(const Lemma& lemma);

/// Asks Z3. Never says Refuted, since its model of rounding allows more than IEEE does.
LemmaResult solve(const Lemma& lemma);

/// Strict: the same bits, or both NaN. Relaxed floats may also be both infinite, or both finite and
/// apart by no more than rounding could explain.
bool agree(ir::Scalar a, ir::Scalar b, Numerics numerics);

/// Values at which identities tend to break, the plainest first. `tame` leaves out those that
/// overflow or lose digits in a few operations.
std::vector<ir::Scalar> edge_values(ElementType type, bool tame);

/// Whether a relaxed counterexample to a claim that holds `e` may use values that are not tame:
/// relaxed rewrites may move an overflow, but not through a math function or a conversion.
bool must_keep_range(const ir::Expr& e);

}  // namespace isoform::verify
