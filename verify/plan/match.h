#pragma once

// The proof that a kernel's element is the program's, once both are unfolded. The two are walked
// together: they must have the same arithmetic, on reads whose positions are equal.

#include <map>
#include <optional>
#include <set>

#include "verify/plan/check.h"
#include "verify/plan/unfold.h"

namespace isoform::verify {

/// What one proof shares among its regions.
struct Matching {
  Unfolder& unfold;
  Numerics numerics;
  std::set<Liberty> liberties;
  std::vector<Point> suspects;  ///< Where two indices differed.
  Budget budget{400'000};
};

class Matcher {
 public:
  Matcher(Matching& matching, Region region) : matching_(matching), region_(std::move(region)) {}

  /// False says only that no proof was found.
  bool same(const ir::Expr& actual, const ir::Expr& wanted);

 private:
  bool compare(const ir::Expr& actual, const ir::Expr& wanted);
  bool same_index(const ir::Affine& a, const ir::Affine& b);
  bool same_arguments(const ir::Expr& actual, const ir::Expr& wanted);
  bool same_by_cases(const ir::Expr& actual, const ir::Expr& wanted, const ir::Guard& guard);
  bool same_when_fused(const ir::Expr& fma, const ir::Expr& wanted);
  bool same_inside(const ir::Amounts& sizes, const ir::Expr& actual, const ir::Expr& wanted);
  bool with(Liberty liberty, bool is_taken);

  // In terms.cpp. Each shows that `actual` takes every term of the Reduce `wanted` exactly once.
  bool same_reduction(const ir::Expr& actual, const ir::Expr& wanted);
  bool same_terms(const ir::Expr& run, const ir::Expr& wanted, int64_t first);
  bool same_open_terms(const ir::Expr& actual, const ir::Expr& wanted);
  bool same_in_runs(const ir::Expr& actual, const ir::Expr& wanted);
  bool same_without_gaps(const ir::Expr& actual, const ir::Expr& wanted);

  Matching& matching_;
  Region region_;
  std::map<std::pair<const ir::ExprNode*, const ir::ExprNode*>, bool> known_;
  std::vector<ir::Expr> alive_;  ///< What `known_` points to.
};

}  // namespace isoform::verify
