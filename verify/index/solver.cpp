// Axes rarely constrain one another, so a question falls into independent groups of variables,
// tied together only by disjunctions. Each group is a small Problem, and most have been seen
// before.

#include "verify/index/solver.h"

#include <algorithm>
#include <array>
#include <map>

#include "ir/affine/open.h"
#include "verify/memo.h"

namespace isoform::verify {

namespace {

Solution decide(const Problem& problem, Patience patience) {
  constexpr int64_t kGlance = 3'000, kWalk = 300'000, kLastResort = 100'000'000;
  static std::array<Memo<Problem, Solution>, 2> memos;
  return memos[static_cast<int>(patience)].get(problem, [&] {
    const std::optional<double> points = problem.volume();
    Solution solution = enumerate(problem, points && *points < kWalk ? 4 * kWalk : kGlance);
    if (solution.answer == Answer::Unknown) solution = solve(problem, patience);
    if (solution.answer == Answer::Unknown && points) {
      solution = enumerate(problem, patience == Patience::Long ? kLastResort : 4 * kWalk);
    }
    return solution;
  });
}

class GroupSearch {
 public:
  GroupSearch(const Condition& given, const Condition& extra, Patience patience = Patience::Long)
      : patience_(patience) {
    link(given);
    link(extra);
    chosen_.resize(parents_.size());
    if (given.kind == Condition::Kind::All) {
      for (const Condition& part : given.parts) take_as_given(part);
    } else {
      take_as_given(given);
    }
    pending_.push_back(&extra);
  }

  /// Satisfies the pending conditions, the last first.
  Answer search() {
    if (pending_.empty()) return finish();
    if (--budget_ < 0) return Answer::Unknown;
    const Condition* next = pending_.back();
    pending_.pop_back();
    const size_t rest = pending_.size();
    const Answer answer =
        next->kind == Condition::Kind::Any ? search_any(*next) : search_all(*next);
    pending_.resize(rest);
    pending_.push_back(next);
    return answer;
  }

  const Point& point() const { return point_; }

 private:
  static constexpr int kSeveral = -1;

  int root(int variable) {
    while (variable >= static_cast<int>(parents_.size())) {
      parents_.push_back(static_cast<int>(parents_.size()));
    }
    while (parents_[variable] != variable) variable = parents_[variable];
    return variable;
  }

  static std::optional<int> variable_of(const ir::AffineAtom& atom) {
    if (atom.kind == ir::AffineAtom::Kind::Dim) return 2 * atom.index;
    if (atom.kind == ir::AffineAtom::Kind::Symbol) return 2 * atom.index + 1;
    return {};
  }

  void link(const ir::Affine& e, int& group) {
    for (const ir::AffineTerm& term : e.terms()) {
      if (const auto variable = variable_of(*term.atom)) {
        const int own = root(*variable);
        if (group == kSeveral) group = own;
        parents_[own] = group;
      } else {
        link(term.atom->lhs, group);
        link(term.atom->rhs, group);
      }
    }
  }

  void link(const Condition& c) {
    int group = kSeveral;
    link(c.constraint.value, group);
    for (const Condition& part : c.parts) link(part);
  }

  int group_of(const ir::Affine& e) {
    const ir::AffineAtom& atom = *e.terms()[0].atom;
    if (const auto variable = variable_of(atom)) return root(*variable);
    return group_of(atom.lhs.is_constant() ? atom.rhs : atom.lhs);
  }

  int group_of(const Condition& c) {
    if (c.kind == Condition::Kind::Leaf) return group_of(c.constraint.value);
    if (c.parts.empty()) return kSeveral;
    const int first = group_of(c.parts[0]);
    const auto agrees = [&](const Condition& part) { return group_of(part) == first; };
    return std::all_of(c.parts.begin() + 1, c.parts.end(), agrees) ? first : kSeveral;
  }

  void take_as_given(const Condition& c) {
    const int group = group_of(c);
    (group == kSeveral ? pending_ : chosen_[group]).push_back(&c);
  }

  Answer check(int group) {
    std::vector<const ir::AffineAtom*> atoms;
    const Solution solution = decide(Problem::of(chosen_[group], atoms), patience_);
    for (size_t slot = 0; slot < solution.values.size(); ++slot) {
      if (const auto variable = variable_of(*atoms[slot])) {
        ir::Ints& values = *variable % 2 == 0 ? point_.dims : point_.symbols;
        values.resize(std::max<size_t>(values.size(), atoms[slot]->index + 1));
        values[atoms[slot]->index] = solution.values[slot];
      }
    }
    return solution.answer;
  }

  /// The last check of each group left its solution in the point, unless a choice was since undone;
  /// and a solution of more constraints is still one of fewer.
  Answer finish() const { return doubts_ > 0 ? Answer::Unknown : Answer::Satisfiable; }

  Answer search_all(const Condition& all) {
    std::map<int, size_t> old_sizes;
    const auto take = [&](const Condition& part) {
      const int group = group_of(part);
      if (group != kSeveral) old_sizes.try_emplace(group, chosen_[group].size());
      take_as_given(part);
    };
    if (all.kind == Condition::Kind::All) {
      for (const Condition& part : all.parts) take(part);
    } else {
      take(all);
    }
    const int old_doubts = doubts_;
    const bool is_possible = std::ranges::all_of(old_sizes, [&](const auto& entry) {
      const Answer answer = check(entry.first);
      doubts_ += answer == Answer::Unknown;
      return answer != Answer::Unsatisfiable;
    });
    const Answer answer = is_possible ? search() : Answer::Unsatisfiable;
    doubts_ = old_doubts;
    for (const auto& [group, size] : old_sizes) chosen_[group].resize(size);
    return answer;
  }

  Answer search_any(const Condition& any) {
    std::map<int, Condition> by_group;
    std::vector<const Condition*> options;
    for (const Condition& part : any.parts) {
      if (const int group = group_of(part); group == kSeveral) {
        options.push_back(&part);
      } else {
        by_group.try_emplace(group, truth(false)).first->second.parts.push_back(part);
      }
    }
    for (const auto& [group, option] : by_group) options.push_back(&option);
    const size_t rest = pending_.size();
    for (const Condition* option : options) {
      const Answer answer = search_all(*option);
      pending_.resize(rest);
      if (answer != Answer::Unsatisfiable) return answer;
    }
    return Answer::Unsatisfiable;
  }

  Patience patience_;
  std::vector<int> parents_;
  std::vector<std::vector<const Condition*>> chosen_;  ///< For each group, a conjunction.
  std::vector<const Condition*> pending_;
  Point point_;
  int doubts_ = 0;
  int budget_ = 20'000;
};

/// Whether `given` holds a constraint that plainly contradicts `c`.
bool plainly_excludes(const Condition& given, const Condition& c) {
  const auto excluded = [&](const Condition& part) { return plainly_excludes(given, part); };
  if (c.kind == Condition::Kind::Any) return std::ranges::all_of(c.parts, excluded);
  if (c.kind == Condition::Kind::All) return std::ranges::any_of(c.parts, excluded);
  if (given.kind != Condition::Kind::All) return false;
  const ir::Affine& value = c.constraint.value;
  const ir::Affine negated = -value;
  return std::ranges::any_of(given.parts, [&](const Condition& known) {
    if (known.kind != Condition::Kind::Leaf) return false;
    const ir::Affine& other = known.constraint.value;
    if (std::ranges::equal(other.terms(), negated.terms())) {
      return other.offset() < negated.offset();
    }
    return known.constraint.is_equality && std::ranges::equal(other.terms(), value.terms()) &&
           value.offset() < other.offset();
  });
}

/// To the solver an open size is a symbol, past those that a proof has, within a range.
class OpenSizes {
 public:
  static constexpr int kFirstSymbol = 64;

  explicit OpenSizes(std::initializer_list<const Condition*> conditions) {
    for (const Condition* c : conditions) collect(*c);
  }

  bool exist() const { return !symbols_.empty(); }
  const Condition& ranges() const { return ranges_; }
  Condition replaced_in(const Condition& c) const {
    return transform(c, [&](const ir::Constraint& leaf) {
      return holds(ir::Constraint{leaf.value.at_sizes(symbols_), leaf.is_equality});
    });
  }

 private:
  void collect(const Condition& c) {
    for (const Condition& part : c.parts) collect(part);
    for (const ir::Affine& size : ir::open_sizes_in(c.constraint.value)) {
      const ir::AffineAtom& atom = *size.terms()[0].atom;
      symbols_.resize(std::max<size_t>(symbols_.size(), atom.index + 1));
      if (symbols_[atom.index] != 0) continue;
      const ir::Affine& symbol = symbols_[atom.index] =
          ir::Affine::symbol(kFirstSymbol + atom.index);
      ranges_ = ranges_ && holds({ir::at_least(symbol, atom.lhs), ir::at_least(atom.rhs, symbol)});
    }
  }

  ir::Affines symbols_;
  Condition ranges_;
};

}  // namespace

bool excludes(const Condition& given, const Condition& extra) {
  if (given.is_false() || plainly_excludes(given, extra)) return true;
  if (const OpenSizes sizes{&given, &extra}; sizes.exist()) {
    return excludes(sizes.replaced_in(given) && sizes.ranges(), sizes.replaced_in(extra));
  }
  return !extra.is_true() && GroupSearch(given, extra).search() == Answer::Unsatisfiable;
}

Answer find_point(const Condition& condition, Point& point, Patience patience) {
  if (const OpenSizes sizes{&condition}; sizes.exist()) {
    const Answer answer =
        find_point(sizes.replaced_in(condition) && sizes.ranges(), point, patience);
    point.symbols.resize(std::max<size_t>(point.symbols.size(), OpenSizes::kFirstSymbol));
    point.sizes.assign(point.symbols.begin() + OpenSizes::kFirstSymbol, point.symbols.end());
    return answer;
  }
  const Condition nothing;
  GroupSearch search(nothing, condition, patience);
  const Answer answer = search.search();
  point = search.point();
  return answer;
}

}  // namespace isoform::verify
