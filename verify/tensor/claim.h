#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ir/ops/op.h"
#include "ir/step.h"
#include "verify/index/condition.h"
#include "verify/trust.h"

namespace isoform::verify {

/// What is known of every element of a tensor that a claim reads. Each is a scalar, or null.
struct SourceFacts {
  ir::Expr lower, upper, may_be_nan;
};

/// What a claim may assume.
struct Premises {
  /// Gives nothing for an index of the wrong length.
  using Map = std::function<std::optional<ir::Affines>(const ir::Affines&)>;

  Numerics numerics = Numerics::Strict;
  /// Every float tensor has one type, so a conversion between floats only serves an accumulator.
  bool has_one_float_type = true;
  int symbol_count = 0;
  Condition sizes;                   ///< Over symbols.
  std::vector<ir::Expr> facts;       ///< True i1 scalars.
  std::vector<SourceFacts> sources;  ///< By a Read's source; those past the list have none.
  Map to_right, to_left;  ///< A rule's own maps between the two sides' summation indices, if any.
};

bool has_one_float_type(std::vector<ElementType> types);

/// Where a proof got stuck, as a hint for the search for a counterexample.
struct Suspect {
  Condition where;
  std::vector<std::pair<int, ir::Scalar>> elements;  ///< (source, value)
};

struct Outcome {
  bool is_proved = false;
  Trusted trusted = 0;
  std::vector<Suspect> suspects;
};

/// Tries to show that two definitions agree at every index of `shape`.
Outcome prove_equal(const ir::Expr& left, const ir::Expr& right, const ir::Affines& shape,
                    const Premises& premises);

/// The definition of each result of a program without opaque ops. A Read's source is the position
/// of an argument or of a constant that is not a scalar.
std::vector<ir::Expr> inlined_results(const ir::Program& program);

}  // namespace isoform::verify
