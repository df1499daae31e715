#pragma once

// The round after the algebra, in which the `storage` rules lay out the operands of each
// contraction. A tile's speed hangs on both operands at once, so prices do not add up over nodes.
// Each site therefore has an e-graph of its own, and every term in that is planned.

#include <unordered_map>

#include "driver/layout/sites.h"
#include "driver/optimize.h"

namespace isoform::driver {

class Layouts {
 public:
  explicit Layouts(OptimizeOptions options);

  /// For prices alone, so nothing is proved.
  ir::Program of(const ir::Program& program);
  /// Lays out the result's program by steps that are proved, and adds those to it.
  void apply(Optimized& result);

 private:
  struct Solution {
    Site site;
    rules::Saturation saturation;
    ir::Choice choice;
    ir::Program program;
  };

  const Solution& solve(const Site& site);
  double price(const Site& site, const ir::Program& term) const;
  /// False if a step had to be left out. That step is not made again.
  bool prove(const Solution& solution, const ir::Node& at, Optimized& result);
  void record_fates(const Solution& solution, Optimized& result) const;

  const OptimizeOptions options_;
  const std::vector<rules::Rewrite> rewrites_;
  rules::Bans bans_;
  std::unordered_multimap<uint64_t, Solution> solutions_;
};

extract::Pricing with_layouts(extract::Pricing pricing, const std::shared_ptr<Layouts>& layouts);
/// Prices of our own kernels, whose operands the built-in rules lay out.
extract::Pricing with_layouts(const extract::Pricing& pricing);

}  // namespace isoform::driver
