#pragma once

// What became of the rules that the user asked about.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "extract/tensor/pricing.h"
#include "rules/dsl/rule.h"
#include "rules/graph/saturate.h"

namespace isoform::driver {

struct RuleFate {
  /// By how far the rule got.
  enum class Cause : uint8_t { Excluded, NoMatch, Guard, Budget, Redundant, Price, LeftOut, Used };

  std::string rule;
  Cause cause;
  std::string reason;
  std::optional<double> loss;  ///< What the cheapest program that was found with it costs more.
  int progress = 0;            ///< Among those of one cause.
};

std::string_view name(RuleFate::Cause cause);

/// A program has several searches, and each rule keeps the furthest that it got in any.
void record_fate(std::vector<RuleFate>& fates, RuleFate fate);
/// Says of the rules that were used that their program lost after all.
void lose_on_price(std::vector<RuleFate>& fates, const std::string& reason);

/// One search, as it stood when its choice was made.
struct Search {
  const rules::Saturation& saturation;
  const extract::Pricing& pricing;
  const ir::Choice& chosen;
  std::function<double(const ir::Choice&)> price;
};

/// Why a watched rule had no part in the choice, supposing that it had none.
RuleFate diagnose(const rules::Rule& rule, const Search& search);

}  // namespace isoform::driver
