#pragma once

// The instances of a rule: every way to choose its ranks, element types, axes and operand counts.
// Sizes, amounts and constants stay symbolic.

#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "rules/dsl/instance.h"

namespace isoform::verify {

/// Walks a tree of choices that is discovered as it is asked.
class Odometer {
 public:
  /// With `random`, takes one path at random instead of each in turn.
  explicit Odometer(std::minstd_rand* random = nullptr) : random_(random) {}

  int pick(int count);
  /// Moves to the next path. False after the last.
  bool advance();
  /// The product of the counts on this path: on average over random paths, the number of paths.
  double weight() const;

 private:
  struct Digit {
    int value, count;
  };

  std::minstd_rand* random_;
  std::vector<Digit> digits_;
  size_t next_ = 0;
};

/// A part of a rule's instances.
struct Family {
  enum class Types : uint8_t {
    Any,       ///< Every combination.
    Patterns,  ///< One combination for each way in which they can be equal or differ.
    EachOne,   ///< One type throughout, for each type.
    One,       ///< `type` throughout.
  };

  int rank = 0;  ///< The highest that is chosen.
  Types types = Types::Any;
  ElementType type = ElementType::F32;
  int strands = std::numeric_limits<int>::max();  ///< Dots and gathers with more axes are left out.
};

/// The most operands that a `...` is taken to stand for, unless the rank is higher.
inline constexpr int kMostOperands = 3;
/// The source of the first symbolic scalar. Those below are the positions of terms.
inline constexpr int kFirstScalar = 1 << 16;

/// The answers that made an instance, by kind and in order.
struct Choices {
  std::vector<int> counts;
  std::vector<ir::SymbolicType> tensors;
  std::vector<ir::Attribute> attributes;
  std::vector<ElementType> function_results;
  std::vector<ir::Expr> scalars;
  ir::Affines whole_numbers;
  std::map<rules::Question, ir::Expr> facts;
  std::map<ElementType, ir::Affine> lanes;
  ir::Affines panels;
  int symbol_count = 0;
  ir::Guard natural;  ///< What is true of sizes and lane counts.
};

struct SymbolicInstance : rules::Instance {
  Choices choices;
  std::shared_ptr<rules::Chooser> chooser;  ///< Kept for the `via` maps, which may still ask it.
};

/// The instance on the odometer's path. Nothing if it is invalid or belongs to a lower rank.
std::optional<SymbolicInstance> choose_instance(const rules::Rule& rule, const Family& family,
                                                Odometer& odometer,
                                                const rules::Review& review = {});

/// Whether going through a family fits a budget, by Knuth's estimate from random paths. A choice
/// that leads nowhere costs 1, and an instance `cost_of_proof`.
bool is_affordable(const rules::Rule& rule, const Family& family, double budget, int cost_of_proof);

}  // namespace isoform::verify
