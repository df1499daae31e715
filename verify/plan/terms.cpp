// A kernel may walk the terms of a reduction in other loops, write them out, take them in runs, or
// skip those that are inserted zeros. Each way is guessed from its shape, and then proved.

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/affine/integers.h"
#include "verify/plan/match.h"
#include "verify/scalar/fold.h"

namespace isoform::verify {
namespace {

using ir::Affine;
using ir::Affines;
using ir::Expr;
using ir::ScalarOp;

/// A longer reduction is never written out whole.
constexpr int64_t kMostWrittenOut = 32;

int64_t terms_of(const Expr& reduction) { return ir::product(reduction->index).constant(); }

bool reduces_by(const Expr& e, ScalarOp op) { return e->kind == Expr::Kind::Reduce && e->op == op; }

/// The values of one summed dimension at which an equality holds: `count` of them, `period` apart.
struct Solutions {
  Affine first;
  int64_t period = 1, count = 0;
};

/// Extrapolates from the first points of the region. `value` is linear in `tap`, or a remainder.
std::optional<Solutions> guess_solutions(const Affine& value, int tap, const Region& region) {
  const ir::AffineAtom& atom = *value.terms()[0].atom;
  const bool wraps = value.terms().size() == 1 && atom.kind == ir::AffineAtom::Kind::Mod;
  const Affine& linear = wraps ? atom.lhs : value;
  const std::optional<int64_t> stride = linear.stride(tap);
  if (!stride) return std::nullopt;
  const int64_t size = region.bounds()[tap].high + 1;
  const Affine rest = linear - Affine::dim(tap) * *stride;
  ir::Ints corner;
  for (const ir::Interval& range : region.bounds()) corner.push_back(range.low);
  const int64_t start = rest.evaluate(corner);
  const auto first_at = [&](int64_t phase) {
    int64_t k = 0;
    for (; k < size; ++k) {
      const int64_t at = start + phase + *stride * k;
      if (wraps ? ir::floor_remainder(at, atom.rhs.constant()) == -value.offset() : at == 0) break;
    }
    return k;
  };
  const int64_t period =
      wraps ? atom.rhs.constant() / std::gcd(atom.rhs.constant(), *stride) : size;
  const Affine phase = region.simplify(wraps ? ir::mod(rest - start, atom.rhs) : rest - start);
  int64_t unit = 0;
  for (const ir::AffineTerm& term : phase.terms()) unit = std::gcd(unit, term.coefficient);
  if (region.range(phase).high <= 0) unit = -unit;
  const int64_t first = first_at(0);
  const Affine moved = unit == 0 ? 0 : ir::floordiv(unit < 0 ? -phase : phase, std::abs(unit));
  return Solutions{region.simplify(moved * (first_at(unit) - first) + first), period,
                   (size - first + period - 1) / period};
}

/// Whether the equality holds at those values, and at no others.
bool are_the_solutions(const Solutions& found, const ir::Constraint& equality, int tap,
                       const Region& region) {
  if (found.count == 0) return region.proves(!holds(equality));
  const Affine offset = Affine::dim(tap) - found.first;
  const int64_t span = found.period * (found.count - 1);
  const Condition is_listed =
      within({offset}, {span + 1}) && holds(ir::equal(ir::mod(offset, found.period), 0));
  return region.proves(within({found.first}, {region.bounds()[tap].high + 1 - span})) &&
         region.proves(is_listed || !holds(equality)) &&
         region.proves(!is_listed || holds(equality));
}

/// The sum of the terms at which some equalities hold, in loops over just those.
std::optional<Expr> sum_where(const Expr& sum, const ir::Guard& equalities, const Region& region) {
  const Region inside = region.extended(ir::to_ints(sum->index));
  Affines dims = ir::dims(inside.depth()), sizes = sum->index;
  for (const ir::Constraint& equality : equalities) {
    int tap = region.depth();
    while (tap < inside.depth() && !equality.value.uses_dim(tap)) ++tap;
    if (tap == inside.depth()) {
      const std::optional<bool> holds = region.decide({equality});
      if (holds != true) return holds ? std::optional(sum->args[0]) : std::nullopt;
      continue;
    }
    if (uses_dims(equality.value, tap + 1) || dims[tap] != Affine::dim(tap)) return std::nullopt;
    const std::optional<Solutions> found = guess_solutions(equality.value, tap, inside);
    if (!found || !are_the_solutions(*found, equality, tap, inside)) return std::nullopt;
    if (found->count == 0) return sum->args[0];
    dims[tap] = found->first + dims[tap] * found->period;
    sizes[tap - region.depth()] = found->count;
  }
  return Expr::reduce(sum->op, sum->first_dim, sizes, sum->args[0],
                      ir::substitute(sum->args[1], dims, inside.depth()));
}

bool is_zero_outside(const ir::Guard& guard, Expr factor, const Region& region) {
  if (applies(factor, ScalarOp::Convert)) factor = Expr(factor->args[0]);
  const Expr zero = Expr::constant({factor->type, 0});
  const auto is_factors = [&](const ir::Constraint& c) {
    return std::ranges::count(factor->guard, c) > 0;
  };
  if (guard.empty() || factor == zero) return true;
  return factor->kind == Expr::Kind::If && factor->args[1] == zero &&
         (std::ranges::all_of(guard, is_factors) ||
          region.proves(holds(guard) || !holds(factor->guard)));
}

/// Guesses at the guard outside of which a kernel skips terms: that of its sum of skipped terms,
/// and each choice among the equalities that make a factor zero.
std::vector<ir::Guard> guesses_at_gaps(const Expr& actual, const Expr& wanted, Expr factor) {
  constexpr size_t kMostGuesses = 16;
  std::vector<ir::Guard> guesses{{}};
  if (applies(factor, ScalarOp::Convert)) factor = Expr(factor->args[0]);
  if (factor == Expr::constant({factor->type, 0})) guesses.push_back({ir::equal(0, 1)});
  for (const ir::Constraint& constraint : factor->guard) {
    for (size_t k = guesses.size(); constraint.is_equality && k < kMostGuesses && k-- > 0;) {
      guesses.push_back(ir::join(guesses[k], {constraint}));
    }
  }
  std::ranges::stable_sort(guesses, std::greater(), &ir::Guard::size);
  if (!ir::is_float(wanted->type)) {
    guesses.pop_back();  // Nothing would be skipped.
  } else if (const Expr& skipped = actual->args[1]; reduces_by(skipped, ScalarOp::Add) &&
                                                    skipped->index == wanted->index &&
                                                    skipped->args[1]->kind == Expr::Kind::If) {
    guesses.push_back(skipped->args[1]->guard);
  }
  return guesses;
}

}  // namespace

bool Matcher::same_reduction(const Expr& actual, const Expr& wanted) {
  if (ir::is_open(wanted->index) || (reduces_by(actual, wanted->op) && ir::is_open(actual->index)))
    return reduces_by(actual, wanted->op) && same(actual->args[0], wanted->args[0]) &&
           same_open_terms(actual, wanted);
  const int64_t terms = terms_of(wanted);
  if (reduces_by(actual, wanted->op) && terms_of(actual) == terms) {
    return same(actual->args[0], wanted->args[0]) && same_terms(actual, wanted, 0);
  }
  if (terms > kMostWrittenOut ? with(Liberty::PartialSums, same_in_runs(actual, wanted))
                              : same(actual, matching_.unfold.written_out(wanted, region_))) {
    return true;
  }
  return with(Liberty::SkippedZeros, same_without_gaps(actual, wanted));
}

/// Whether the terms of `run` are those of `wanted` from number `first` on, in row-major order. The
/// last loop of the run may have been further out.
bool Matcher::same_terms(const Expr& run, const Expr& wanted, int64_t first) {
  const ir::Ints sizes = ir::to_ints(run->index);
  if (run->index == wanted->index && same_inside(sizes, run->args[1], wanted->args[1])) return true;
  const int depth = region_.depth(), loops = static_cast<int>(sizes.size());
  const Region inside = region_.extended(sizes);
  ir::Ints order = ir::range(0, loops);
  for (int place = loops - 1;; --place) {
    const Affine number =
        ir::linearize(ir::pick(ir::dims(loops, depth), order), ir::pick(run->index, order)) + first;
    const Affines digits = ir::simplify(ir::delinearize(number, wanted->index), inside.bounds());
    const auto [shape, dims] = split_at_divisions(depth, sizes, digits);
    const Region split = region_.extended(shape);
    Affines index = ir::dims(depth);
    for (const Affine& digit : digits) index.push_back(split.simplify(digit.substitute(dims)));
    if (same_inside(shape, matching_.unfold(run->args[1], {}, dims, split),
                    matching_.unfold(wanted->args[1], {}, index, split))) {
      return true;
    }
    if (place <= 0) return false;
    std::swap(order[place], order[place - 1]);
  }
}

/// Open loops are never merged or split, but the last may have been further out.
bool Matcher::same_open_terms(const Expr& actual, const Expr& wanted) {
  const int depth = region_.depth(), loops = static_cast<int>(actual->index.size());
  const Region inside = region_.extended(actual->index);
  for (int place = loops - 1; place >= 0; --place) {
    const ir::Ints order = ir::inverse(ir::join(ir::other_axes(loops, {place}), {place}));
    if (ir::pick(actual->index, order) != wanted->index) continue;
    const Affines dims = ir::join(ir::dims(depth), ir::pick(ir::dims(loops, depth), order));
    const Expr term =
        place == loops - 1 ? wanted->args[1] : matching_.unfold(wanted->args[1], {}, dims, inside);
    if (same_inside(actual->index, actual->args[1], term)) return true;
  }
  return false;
}

/// As a chain of shorter reductions and single terms, which may begin in the middle and wrap
/// around.
bool Matcher::same_in_runs(const Expr& actual, const Expr& wanted) {
  const ScalarOp op = wanted->op;
  const Expr neutral = Expr::constant(ir::identity(op, wanted->type));
  const auto as_run = [&](const Expr& e) {
    return reduces_by(e, op) && e->args[0] == neutral
               ? e
               : Expr::reduce(op, region_.depth(), {}, neutral, e);
  };
  std::vector<Expr> runs;
  Expr rest = actual;
  int64_t left = terms_of(wanted);
  for (; left > 0 && rest != neutral; left -= terms_of(runs.front())) {
    Expr run = as_run(rest), before = neutral;
    if (reduces_by(rest, op)) {
      std::tie(run, before) = std::pair(rest, rest->args[0]);
    } else if (left == 1 && wanted->args[0] == neutral) {
      // It is the first term itself.
    } else if (applies(rest, op)) {
      std::tie(run, before) = std::pair(as_run(rest->args[1]), rest->args[0]);
    } else if (applies(rest, ScalarOp::Fma) && op == ScalarOp::Add) {
      run = as_run(folded(ScalarOp::Multiply, {rest->args[0], rest->args[1]}));
      before = rest->args[2];
    }
    runs.insert(runs.begin(), run);
    rest = before;
  }
  if (left != 0 || !same(rest, wanted->args[0])) return false;
  for (size_t turn = 0; turn < runs.size(); ++turn) {
    int64_t first = 0;
    const auto comes_next = [&](const Expr& run) {
      return same_terms(run, wanted, std::exchange(first, first + terms_of(run)));
    };
    if (std::ranges::all_of(runs, comes_next)) return true;
    std::ranges::rotate(runs, runs.begin() + 1);
  }
  return false;
}

/// As the sum of the terms whose factor is no inserted zero, plus, for floats, the sum of the
/// others: zero times the other factor.
bool Matcher::same_without_gaps(const Expr& actual, const Expr& wanted) {
  const Expr zero = Expr::constant({wanted->type, 0});
  const Expr& term = wanted->args[1];
  const bool is_float = ir::is_float(wanted->type);
  if (wanted->op != ScalarOp::Add || wanted->args[0] != zero ||
      !applies(term, ScalarOp::Multiply) || (is_float && !applies(actual, ScalarOp::Add))) {
    return false;
  }
  const Region inside = region_.extended(ir::to_ints(wanted->index));
  const auto is = [&](const Expr& part, const Expr& sum) {
    return same(part, matching_.unfold(sum, {}, ir::dims(region_.depth()), region_));
  };
  for (const int spread : {0, 1}) {
    const Expr &factor = term->args[spread], &other = term->args[1 - spread];
    for (const ir::Guard& kept : guesses_at_gaps(actual, wanted, factor)) {
      const std::optional<Expr> shorter = sum_where(wanted, kept, region_);
      if (!shorter) continue;
      ir::ExprNode skipped = *wanted;
      skipped.args[1] = Expr::if_else(kept, zero, Expr::apply(ScalarOp::Multiply, {zero, other}));
      const bool adds_up =
          is_float ? is(actual->args[1], Expr::of(skipped)) && is(actual->args[0], *shorter)
                   : is(actual, *shorter);
      if (adds_up && is_zero_outside(kept, factor, inside)) return true;
    }
  }
  return false;
}

}  // namespace isoform::verify
