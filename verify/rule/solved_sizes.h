#pragma once

#include <utility>
#include <vector>

#include "ir/expr.h"
#include "verify/index/condition.h"

namespace isoform::verify {

/// Eliminates the symbols that equations among the sizes determine, so that sizes that are equal
/// are also spelled alike. Definitions, reshape's above all, are simpler for it.
class SolvedSizes {
 public:
  SolvedSizes(Condition sizes, int symbol_count);

  /// The condition, over the symbols that remain.
  const Condition& sizes() const { return sizes_; }
  /// Each symbol in terms of those that remain.
  const ir::Affines& symbols() const { return symbols_; }

  /// The same value, over the symbols that remain.
  ir::Affine operator()(const ir::Affine& given) const;
  ir::Affines operator()(ir::Affines list) const;
  ir::Expr operator()(const ir::Expr& scalar) const;

 private:
  void eliminate(const ir::Guard& equations);
  bool count_in_multiples(const ir::Affine& zero);

  Condition sizes_;
  ir::Affines symbols_;
  bool has_multiples_ = false;
  /// Quotients, remainders and products whose values the equations give.
  std::vector<std::pair<ir::Affine, ir::Affine>> known_atoms_;
};

}  // namespace isoform::verify
