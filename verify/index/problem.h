#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ir/type.h"
#include "verify/index/condition.h"

namespace isoform::verify {

enum class Answer : uint8_t { Satisfiable, Unsatisfiable, Unknown };

/// A conjunction with its variables numbered in order of appearance, so that what is asked of one
/// axis is recognized when it is asked of another.
struct Problem {
  struct Sum {
    int64_t offset = 0;
    std::vector<std::pair<int, int64_t>> terms;  ///< (slot, coefficient)

    friend bool operator==(const Sum&, const Sum&) = default;
  };
  /// A variable, whose kind is Dim, or an operation on earlier slots.
  struct Slot {
    ir::AffineAtom::Kind kind;
    Sum lhs, rhs;

    bool is_variable() const { return kind == ir::AffineAtom::Kind::Dim; }
    friend bool operator==(const Slot&, const Slot&) = default;
  };
  struct Clause {
    Condition::Kind kind;
    bool is_equality = false;
    Sum value;
    std::vector<Clause> parts;

    friend bool operator==(const Clause&, const Clause&) = default;
  };

  std::vector<Slot> slots;
  std::vector<Clause> clauses;

  /// `atoms` receives what each slot stands for.
  static Problem of(std::span<const Condition* const> conjuncts,
                    std::vector<const ir::AffineAtom*>& atoms);

  /// The number of points in the variables' bounds, if each has both.
  std::optional<double> volume() const;
  uint64_t hash() const;
  friend bool operator==(const Problem&, const Problem&) = default;
};

struct Solution {
  Answer answer = Answer::Unknown;
  ir::Ints values;  ///< Of each slot that is a variable, if satisfiable.
};

/// Tries small values first, and gives up after `budget` of them. Unsatisfiable only if every
/// variable is bounded and every point was tried.
Solution enumerate(const Problem& problem, int64_t budget);

/// Brief is for questions of which one compile may have hundreds.
enum class Patience : uint8_t { Brief, Long };

/// Asks Z3.
Solution solve(const Problem& problem, Patience patience);

}  // namespace isoform::verify
