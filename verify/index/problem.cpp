#include "verify/index/problem.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "ir/affine/integers.h"
#include "support/hash.h"

namespace isoform::verify {

namespace {

using Sum = Problem::Sum;
using Clause = Problem::Clause;
using SlotKind = ir::AffineAtom::Kind;

/// An order of atoms that, unlike their hashes, is the same on every axis: by form, then by the
/// variables' numbers.
using Form = std::pair<uint64_t, int64_t>;

Form form_of(const ir::Affine& e);

Form form_of(const ir::AffineAtom& atom) {
  const Form a = form_of(atom.lhs), b = form_of(atom.rhs);
  return {hash_mix(static_cast<int>(atom.kind), a.first + b.first),
          atom.index + a.second + b.second};
}

Form form_of(const ir::Affine& e) {
  Form total{e.offset(), 0};
  for (const ir::AffineTerm& term : e.terms()) {
    const Form part = form_of(*term.atom);
    total = {total.first + hash_mix(part.first, term.coefficient), total.second + part.second};
  }
  return total;
}

struct Flattener {
  Problem& problem;
  std::vector<const ir::AffineAtom*>& atoms;

  int slot(const ir::AffineAtom& atom) {
    if (const auto it = std::ranges::find(atoms, &atom); it != atoms.end()) {
      return static_cast<int>(it - atoms.begin());
    }
    Problem::Slot fresh{SlotKind::Dim};
    if (atom.kind != SlotKind::Dim && atom.kind != SlotKind::Symbol) {
      const bool swaps = atom.kind >= SlotKind::Min && form_of(atom.rhs) < form_of(atom.lhs);
      fresh = {atom.kind, sum(swaps ? atom.rhs : atom.lhs), sum(swaps ? atom.lhs : atom.rhs)};
    }
    problem.slots.push_back(std::move(fresh));
    atoms.push_back(&atom);
    return static_cast<int>(atoms.size()) - 1;
  }

  Sum sum(const ir::Affine& e) {
    Sum flat{e.offset()};
    std::vector<std::pair<Form, const ir::AffineAtom*>> unseen;
    for (const ir::AffineTerm& term : e.terms()) {
      if (std::ranges::find(atoms, term.atom.get()) == atoms.end()) {
        unseen.emplace_back(form_of(*term.atom), term.atom.get());
      }
    }
    std::ranges::stable_sort(unseen, {}, [](const auto& entry) { return entry.first; });
    for (const auto& [form, atom] : unseen) slot(*atom);
    for (const ir::AffineTerm& term : e.terms()) {
      flat.terms.emplace_back(slot(*term.atom), term.coefficient);
    }
    std::ranges::sort(flat.terms);
    return flat;
  }

  Clause clause(const Condition& c) {
    Clause flat{c.kind, c.constraint.is_equality, sum(c.constraint.value)};
    for (const Condition& part : c.parts) flat.parts.push_back(clause(part));
    return flat;
  }
};

uint64_t hash_of(uint64_t seed, const Sum& sum) {
  for (const auto& [slot, coefficient] : sum.terms) {
    seed = hash_mix(hash_mix(seed, slot), coefficient);
  }
  return hash_mix(seed, sum.offset);
}

uint64_t hash_of(uint64_t seed, const Clause& clause) {
  for (const Clause& part : clause.parts) seed = hash_of(seed, part);
  return hash_of(hash_mix(seed, clause.is_equality), clause.value);
}

/// What the clauses of a single term say of each slot.
ir::Bounds slot_ranges(const Problem& problem) {
  ir::Bounds ranges(problem.slots.size());
  for (const Clause& clause : problem.clauses) {
    if (clause.kind != Condition::Kind::Leaf || clause.value.terms.size() != 1) continue;
    const auto [slot, factor] = clause.value.terms[0];
    const int64_t bound = ir::floor_quotient(clause.value.offset, std::abs(factor));
    if (bound == ir::Interval{}.low) continue;
    ir::Interval& range = ranges[slot];
    const int64_t edge = factor > 0 ? -bound : bound;
    if (factor > 0 || clause.is_equality) range.low = std::max(range.low, edge);
    if (factor < 0 || clause.is_equality) range.high = std::min(range.high, edge);
  }
  return ranges;
}

bool is_bounded(const ir::Interval& range) {
  return range.low != ir::Interval{}.low && range.high != ir::Interval{}.high;
}

/// Depth-first over the slots. A clause is tested as soon as its last slot has a value.
class Enumerator {
 public:
  Enumerator(const Problem& problem, int64_t budget)
      : problem_(problem),
        budget_(budget),
        values_(problem.slots.size()),
        ranges_(slot_ranges(problem)),
        due_(problem.slots.size()) {
    for (const Clause& clause : problem.clauses) due_[last_slot(clause)].push_back(&clause);
  }

  Solution run() {
    for (reach_ = 1; reach_ <= kMaxReach && budget_ > 0; ++reach_) {
      is_exhaustive_ = true;
      if (assign(0)) return {Answer::Satisfiable, values_};
      if (is_exhaustive_ && budget_ > 0) return {Answer::Unsatisfiable};
    }
    return {};
  }

 private:
  /// How far from zero, or from its one bound, an unbounded variable is tried.
  static constexpr int64_t kMaxReach = 4;

  static int last_slot(const Clause& clause) {
    int last = clause.value.terms.empty() ? 0 : clause.value.terms.back().first;
    for (const Clause& part : clause.parts) last = std::max(last, last_slot(part));
    return last;
  }

  /// After an overflow the point is neither a solution nor known not to be one.
  int64_t evaluate(const Sum& sum) {
    int64_t total = sum.offset;
    for (const auto& [slot, coefficient] : sum.terms) {
      int64_t term = 0;
      is_undefined_ |= __builtin_mul_overflow(values_[slot], coefficient, &term);
      is_undefined_ |= __builtin_add_overflow(total, term, &total);
    }
    return total;
  }

  int64_t evaluate(const Problem::Slot& slot) {
    const int64_t a = evaluate(slot.lhs), b = evaluate(slot.rhs);
    if (slot.kind == SlotKind::Min) return std::min(a, b);
    if (slot.kind == SlotKind::Max) return std::max(a, b);
    int64_t product = 0;
    if (slot.kind == SlotKind::Product) {
      is_undefined_ |= __builtin_mul_overflow(a, b, &product);
      return product;
    }
    is_undefined_ |= b < 1;
    if (b < 1) return 0;
    return slot.kind == SlotKind::FloorDiv ? ir::floor_quotient(a, b) : ir::floor_remainder(a, b);
  }

  bool evaluate(const Clause& clause) {
    if (clause.kind == Condition::Kind::Leaf) {
      const int64_t value = evaluate(clause.value);
      return clause.is_equality ? value == 0 : value >= 0;
    }
    const bool stop_at = clause.kind == Condition::Kind::Any;
    for (const Clause& part : clause.parts) {
      if (evaluate(part) == stop_at) return stop_at;
    }
    return !stop_at;
  }

  bool attempt(size_t slot, int64_t value) {
    values_[slot] = value;
    const bool passes =
        std::ranges::all_of(due_[slot], [&](const Clause* clause) { return evaluate(*clause); });
    if (std::exchange(is_undefined_, false)) {
      is_exhaustive_ = false;
      return false;
    }
    return passes && assign(slot + 1);
  }

  bool assign(size_t slot) {
    if (slot == values_.size()) return true;
    if (!problem_.slots[slot].is_variable()) return attempt(slot, evaluate(problem_.slots[slot]));

    const auto [low, high] = ranges_[slot];
    if (low > high) return false;
    const bool whole = is_bounded(ranges_[slot]);
    is_exhaustive_ &= whole;
    const int64_t start = std::clamp<int64_t>(0, low, high);
    const auto in_reach = [&](int64_t value) {
      return budget_-- > 0 && (whole || std::abs(value - start) <= reach_);
    };
    for (int64_t value = start; value <= high && in_reach(value); ++value) {
      if (attempt(slot, value)) return true;
    }
    for (int64_t value = start - 1; value >= low && in_reach(value); --value) {
      if (attempt(slot, value)) return true;
    }
    return false;
  }

  const Problem& problem_;
  int64_t budget_;
  ir::Ints values_;
  ir::Bounds ranges_;
  std::vector<std::vector<const Clause*>> due_;
  int64_t reach_ = 1;
  bool is_exhaustive_ = true;
  bool is_undefined_ = false;
};

}  // namespace

Problem Problem::of(std::span<const Condition* const> conjuncts,
                    std::vector<const ir::AffineAtom*>& atoms) {
  Problem problem;
  Flattener flattener{problem, atoms};
  for (const Condition* c : conjuncts) problem.clauses.push_back(flattener.clause(*c));
  return problem;
}

std::optional<double> Problem::volume() const {
  const ir::Bounds ranges = slot_ranges(*this);
  double points = 1;
  for (size_t k = 0; k < slots.size(); ++k) {
    if (!slots[k].is_variable()) continue;
    if (!is_bounded(ranges[k])) return {};
    points *= static_cast<double>(ranges[k].high) - static_cast<double>(ranges[k].low) + 1;
  }
  return points;
}

uint64_t Problem::hash() const {
  uint64_t seed = slots.size();
  for (const Slot& slot : slots) seed = hash_of(hash_of(seed, slot.lhs), slot.rhs);
  for (const Clause& clause : clauses) seed = hash_of(seed, clause);
  return seed;
}

Solution enumerate(const Problem& problem, int64_t budget) {
  return Enumerator(problem, budget).run();
}

}  // namespace isoform::verify
