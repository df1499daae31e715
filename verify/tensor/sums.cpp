#include "verify/tensor/sums.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <unordered_map>

#include "support/hash.h"
#include "support/task.h"
#include "verify/scalar/fold.h"
#include "verify/tensor/expand.h"
#include "verify/tensor/whole_sums.h"

namespace isoform::verify {

using ir::Affines;
using ir::Expr;
using ir::ScalarOp;

namespace {

/// The tensors whose elements `e` holds: only factors that agree in this are compared.
std::set<int> sources_of(const Expr& e) {
  std::set<int> sources, indices;
  ir::for_each(e, [&](const Expr& part) {
    if (part->kind == Expr::Kind::Read) sources.insert(part->source);
    if (part->kind == Expr::Kind::Bind) indices.merge(sources_of(part->args[0]));
  });
  for (const int source : indices) sources.erase(source);
  return sources;
}

bool holds_reduction(const Expr& root) {
  bool found = false;
  ir::for_each(root, [&](const Expr& e) { found |= e->kind == Expr::Kind::Reduce; });
  return found;
}

size_t index_count(const Summand& s) {
  size_t count = 0;
  for (const Expr& factor : s.factors) {
    ir::for_each(factor, [&](const Expr& e) { count += e->index.size(); });
  }
  return count;
}

bool is_alike(const Summand& a, const Summand& b) {
  return a.factors == b.factors && a.sizes == b.sizes && a.where == b.where;
}

/// Makes one summand of those that are spelled alike, with their coefficients joined by `add`.
template <class Add>
Summands collected(Summands summands, const Add& add) {
  Summands distinct;
  std::unordered_multimap<uint64_t, size_t> by_hash;
  for (Summand& s : summands) {
    stop_if_interrupted();
    std::ranges::sort(s.factors, {}, [](const Expr& e) { return e->hash; });
    uint64_t hash = 0;
    for (const Expr& factor : s.factors) hash = hash_mix(hash, factor->hash);
    auto [it, end] = by_hash.equal_range(hash);
    while (it != end && !is_alike(distinct[it->second], s)) ++it;
    if (it == end) {
      by_hash.emplace(hash, distinct.size());
      distinct.push_back(std::move(s));
    } else {
      Coefficient& total = distinct[it->second].coefficient;
      total = add(total, s.coefficient);
    }
  }
  return distinct;
}

/// Whether a summand may be left out, given the context of its points.
using IsNeutral = std::function<bool(const Summand&, const Context&)>;

class Matcher {
 public:
  Matcher(Judge& judge, const Context& context, ElementType type)
      : judge_(judge), context_(context), type_(type) {}

  /// Whether both lists have the same total. With `counts_only`, coefficients are multiplicities.
  bool cancel(Summands left, Summands right, const IsNeutral& is_neutral, bool counts_only) {
    counts_only_ = counts_only;
    for (Summand& s : right) s.coefficient = s.coefficient * Coefficient::of(-1);
    // Only the two sides' totals may differ by a rounding. Within one side, 1 + 1e10 - 1e10 is 1.
    const auto exactly = [&](const Coefficient& a, const Coefficient& b) { return sum(a, b); };
    const auto nearly = [&](const Coefficient& a, const Coefficient& b) {
      return cancels(a, b) ? Coefficient::of(0) : sum(a, b);
    };
    Summands both =
        ir::join(collected(std::move(left), exactly), collected(std::move(right), exactly));
    std::vector<Part> open = parts_of(collected(std::move(both), nearly));
    // Those that read the most go first: the maps that they reveal serve the rest.
    std::ranges::stable_sort(open, {}, [](const Part& part) { return index_count(part.summand); });
    while (!open.empty()) {
      if (!judge_.spend()) return false;
      const Part part = std::move(open.back());
      open.pop_back();
      if (!absorb(part, open) && !is_neutral(part.summand, part.context)) return false;
    }
    return !has_lost_digits_;
  }

  /// Whether both lists, of one factor a summand, have the same set of values, but for those that
  /// vanish when `combiner` joins them to a value of the other list.
  bool cover(Summands left, Summands right, const IsNeutral& is_neutral,
             std::optional<ScalarOp> combiner = {}) {
    const auto once = [](const Coefficient& first, const Coefficient&) { return first; };
    const std::vector<Part> a = parts_of(collected(std::move(left), once)),
                            b = parts_of(collected(std::move(right), once));
    const auto all_in = [&](const std::vector<Part>& parts, const std::vector<Part>& others) {
      return std::ranges::all_of(parts, [&](const Part& part) {
        return is_covered(part, others) || is_neutral(part.summand, part.context) ||
               (combiner && is_absorbed(part, others, *combiner));
      });
    };
    return all_in(a, b) && all_in(b, a);
  }

 private:
  /// A summand that may have points, with its factors sorted by what they read.
  struct Part {
    Summand summand;
    Context context;
    std::vector<std::set<int>> sources;
  };

  /// Maps between two boxes.
  struct Pairing {
    Affines from, to, there, back;
  };

  bool is_zero(const Coefficient& c) const {
    if (counts_only_ || ir::is_float(type_) || type_ == ElementType::I1) return c.real == 0;
    return c.wrapped << (64 - ir::bit_width(type_)) == 0;
  }

  /// A constant that was computed at compile time is off by up to half a unit in the last place.
  bool cancels(const Coefficient& a, const Coefficient& b) {
    if (is_zero(a + b)) return true;
    if (counts_only_ || !ir::is_float(type_)) return false;
    const ir::Scalar one = ir::Scalar::of_float(type_, 1);
    const double half_unit = (ir::Scalar{type_, one.bits + 1}.to_float() - 1) / 2;
    if (std::abs(a.real + b.real) >= half_unit * std::max(std::abs(a.real), std::abs(b.real))) {
      return false;
    }
    judge_.trust(kRoundedConstants);
    return true;
  }

  /// Notes if the smaller of two real numbers does not survive in their sum.
  Coefficient sum(const Coefficient& a, const Coefficient& b) {
    const Coefficient total = a + b;
    const auto [small, large] =
        std::minmax(a.real, b.real, [](auto x, auto y) { return std::abs(x) < std::abs(y); });
    const long double lost = std::abs(total.real - large - small);
    has_lost_digits_ |=
        ir::is_float(type_) && lost > std::abs(small) * std::numeric_limits<double>::epsilon();
    return total;
  }

  /// Drops the summands that are zero or have no points.
  std::vector<Part> parts_of(Summands summands) {
    std::vector<Part> parts;
    for (Summand& s : summands) {
      if (is_zero(s.coefficient)) continue;
      std::optional<Context> inner = context_.extended(s.sizes, s.where);
      if (!inner) continue;
      std::ranges::stable_sort(s.factors, {}, sources_of);
      Part& part = parts.emplace_back(Part{std::move(s), std::move(*inner)});
      for (const Expr& factor : part.summand.factors) part.sources.push_back(sources_of(factor));
    }
    return parts;
  }

  static std::optional<Part> restricted(Part part, const Condition& where) {
    std::optional<Context> inner = part.context.extended({}, where);
    if (!inner) return {};
    part.summand.where = std::move(part.summand.where) && where;
    part.context = std::move(*inner);
    return part;
  }

  /// Whether the factors of `a` are those of `b` at `image`.
  bool factors_agree(const Part& a, const Summand& b, const Affines& image) {
    return std::ranges::equal(a.summand.factors, b.factors, [&](const Expr& x, const Expr& y) {
      return judge_.equal(x, ir::substitute(y, b.at(image), a.context.depth()), a.context);
    });
  }

  /// The points of `a` that `there` takes into `b` and `back` brings back. Those of `b` with the
  /// maps exchanged correspond to them one to one, whatever the maps are.
  static Condition shared_points(const Part& a, const Summand& b, const Affines& there,
                                 Affines back) {
    for (ir::Affine& index : back) index = index.substitute(b.at(there));
    const Condition shared = b.contains(there) && same(back, a.summand.own_dims());
    return a.context.implies(shared) ? truth(true) : simplify(shared, a.context.bounds);
  }

  /// Adds up `a` and `b` where the maps pair their points, and appends what is left of them.
  bool merge(const Part& a, const Part& b, const Affines& there, const Affines& back,
             std::vector<Part>& rest) {
    const Condition in_a = shared_points(a, b.summand, there, back);
    std::optional<Part> shared = restricted(a, in_a);
    if (!shared || !factors_agree(*shared, b.summand, there)) return false;
    if (!a.summand.sizes.empty()) judge_.trust(kReindexing);
    if (auto left = restricted(a, !in_a)) rest.push_back(std::move(*left));
    if (auto left = restricted(b, !shared_points(b, a.summand, back, there))) {
      rest.push_back(std::move(*left));
    }
    if (!cancels(a.summand.coefficient, b.summand.coefficient)) {
      shared->summand.coefficient = sum(a.summand.coefficient, b.summand.coefficient);
      rest.push_back(std::move(*shared));
    }
    return true;
  }

  /// The point of `to` that one of a rule's own maps gives, if it is defined all over `from`.
  static std::optional<Affines> image_by(const Premises::Map& map, const Part& from,
                                         const Summand& to) {
    std::optional<Affines> image = map ? map(from.summand.own_dims()) : std::nullopt;
    const bool fits = image && image->size() == to.sizes.size() &&
                      from.context.implies(has_positive_divisors(*image));
    return fits ? image : std::nullopt;
  }

  bool merge_by_given_maps(const Part& left, const Part& right, std::vector<Part>& rest) {
    const auto there = image_by(judge_.premises().to_right, left, right.summand);
    const auto back = image_by(judge_.premises().to_left, right, left.summand);
    return there && back && merge(left, right, *there, *back, rest);
  }

  /// Tries each pairing of factors that read the same tensors.
  bool merge(const Part& a, Part b, std::vector<Part>& rest) {
    constexpr size_t kMostFactors = 5;
    const std::vector<Expr> factors = b.summand.factors;
    ir::Ints order = ir::range(0, std::ssize(factors));
    do {
      if (ir::pick(b.sources, order) != a.sources) continue;
      b.summand.factors = ir::pick(factors, order);
      const Affines own = a.summand.own_dims();
      const auto merges_whole = [&](const Affines& there, const Affines& back) {
        return a.context.implies(b.summand.contains(there)) && factors_agree(a, b.summand, there) &&
               merge(a, b, there, back, rest);
      };
      for (const Pairing& known : pairings_) {
        if (known.from == a.summand.sizes && known.to == b.summand.sizes &&
            merges_whole(known.there, known.back)) {
          return true;
        }
      }
      const bool is_same_box = a.summand.sizes == b.summand.sizes;
      if (is_same_box && merges_whole(own, own)) return true;
      const Affines there = guess_map(a.summand, b.summand), back = guess_map(b.summand, a.summand);
      if (merge(a, b, there, back, rest)) {
        pairings_ = {{a.summand.sizes, b.summand.sizes, there, back},
                     {b.summand.sizes, a.summand.sizes, back, there}};
        return true;
      }
      if (is_same_box && there != own && merge(a, b, own, own, rest)) return true;
      if (merge_by_given_maps(a, b, rest) || merge_by_given_maps(b, a, rest)) return true;
    } while (order.size() <= kMostFactors && std::ranges::next_permutation(order).found);
    return false;
  }

  bool absorb(const Part& part, std::vector<Part>& open) {
    for (const bool must_cancel : {true, false}) {
      for (size_t k = 0; k < open.size(); ++k) {
        const Coefficient &c = part.summand.coefficient, &other = open[k].summand.coefficient;
        if (open[k].sources != part.sources || (c.real * other.real < 0) != must_cancel) continue;
        std::vector<Part> rest;
        if (!merge(part, open[k], rest)) continue;
        open.erase(open.begin() + static_cast<ptrdiff_t>(k));
        std::ranges::move(rest, std::back_inserter(open));
        return true;
      }
    }
    return false;
  }

  /// Where the value of `part` is that of `other` at `image`.
  Condition found_at(const Part& part, const Summand& other, const Affines& image) {
    const Expr &x = part.summand.factors[0], &y = other.factors[0];
    Condition found = other.contains(image);
    if (x->kind == Expr::Kind::Read && y->kind == x->kind) {
      return found &&
             same(x->index, ir::substitute(y, other.at(image), part.context.depth())->index);
    }
    const std::optional<Part> shared = restricted(part, found);
    return shared && factors_agree(*shared, other, image) ? found : truth(false);
  }

  bool is_covered(const Part& part, const std::vector<Part>& others) {
    const auto is_twin = [&](const Part& other) { return is_alike(part.summand, other.summand); };
    if (std::ranges::any_of(others, is_twin)) return true;
    Condition anywhere = truth(false);
    for (const Part& other : others) {
      if (other.sources != part.sources || !judge_.spend()) continue;
      std::vector<Affines> images{guess_map(part.summand, other.summand)};
      const Affines own = part.summand.own_dims();
      if (own.size() == images[0].size() && own != images[0]) images.push_back(own);
      for (const Premises::Map* map : {&judge_.premises().to_right, &judge_.premises().to_left}) {
        if (auto image = image_by(*map, part, other.summand)) images.push_back(std::move(*image));
      }
      for (const Affines& image : images) {
        const Condition found = simplify(found_at(part, other.summand, image), part.context.bounds);
        if (!found.is_false() && part.context.implies(found)) return true;
        anywhere = std::move(anywhere) || found;
      }
    }
    if (part.context.implies(anywhere)) return true;
    judge_.suspect({part.context.given && !anywhere});
    return false;
  }

  bool is_absorbed(const Part& part, const std::vector<Part>& others, ScalarOp combiner) {
    Condition anywhere = truth(false);
    for (const Part& other : others) {
      const Affines image = guess_map(part.summand, other.summand);
      const Condition found = other.summand.contains(image);
      const std::optional<Part> shared = restricted(part, found);
      if (!shared) continue;
      const Expr value =
          ir::substitute(other.summand.factors[0], other.summand.at(image), part.context.depth());
      const Expr joined = fold_all(Expr::apply(combiner, {part.summand.factors[0], value}));
      if (!holds_reduction(joined) && judge_.equal(joined, value, shared->context)) {
        anywhere = std::move(anywhere) || found;
      }
    }
    return part.context.implies(anywhere);
  }

  Judge& judge_;
  const Context& context_;
  ElementType type_;
  bool counts_only_ = false;
  bool has_lost_digits_ = false;
  std::vector<Pairing> pairings_;  ///< The last that worked, both ways.
};

/// The same box, initial value and term.
bool equal_termwise(Judge& judge, const Expr& a, const Expr& b, const Context& context) {
  if (a->kind != Expr::Kind::Reduce || b->kind != a->kind || a->op != b->op ||
      a->index.size() != b->index.size() || !context.implies(same(a->index, b->index))) {
    return false;
  }
  const std::optional<Context> inner = context.extended(a->index, truth(true));
  return judge.equal(a->args[0], b->args[0], context) &&
         (!inner || judge.equal(a->args[1], b->args[1], *inner));
}

/// The term of a reduction as a function of one dimension, its row-major position. Nothing unless
/// the term uses its box only through that, as a read of a reshape does.
Expr term_by_position(const Expr& reduction, int depth) {
  const Affines& sizes = reduction->index;
  const int count = static_cast<int>(sizes.size());
  if (count == 0) return {};
  Affines last_only = ir::join(ir::dims(depth), Affines(count, 0));
  last_only.back() = ir::Affine::dim(depth);
  const Expr term = ir::substitute(reduction->args[1], last_only, depth + 1);
  const Affines position = ir::join(ir::dims(depth), {linearize(ir::dims(count, depth), sizes)});
  return ir::substitute(term, position, depth + count) == reduction->args[1] ? term : Expr();
}

/// Two boxes of one size, walked in row-major order. Symbolic sizes would make that map too hard to
/// check.
bool equal_by_position(Judge& judge, const Expr& a, const Expr& b, const Context& context) {
  if (a->kind != Expr::Kind::Reduce || b->kind != a->kind || a->op != b->op || a->index == b->index)
    return false;
  const int depth = context.depth();
  const Affines counts{ir::product(a->index), ir::product(b->index)};
  const Expr terms[] = {term_by_position(a, depth), term_by_position(b, depth)};
  const bool is_one_term = counts[0] == 1 || counts[1] == 1;
  const auto in_order = [&](const Expr& reduction, const Expr& by_position) {
    const ir::Affine position = is_one_term ? 0 : ir::Affine::dim(depth);
    const Affines point = by_position ? Affines{position} : delinearize(position, reduction->index);
    return ir::substitute(by_position ? by_position : reduction->args[1],
                          ir::join(ir::dims(depth), point), depth + 1);
  };
  if (in_order(a, terms[0]) != in_order(b, terms[1]) ||
      !context.implies(same({counts[0]}, {counts[1]})) ||
      !judge.equal(a->args[0], b->args[0], context)) {
    return false;
  }
  judge.trust(kReindexing);
  return true;
}

bool equal_combinations(Judge& judge, ScalarOp combiner, const Expr& a, const Expr& b,
                        const Context& context) {
  const ElementType type = a->type;
  const bool is_set = is_idempotent(combiner, type);
  const bool is_relaxed = judge.premises().numerics == Numerics::Relaxed;
  // Sums that form a ring are equal_polynomials()'s.
  if (combiner == ScalarOp::Add && !is_set && (is_relaxed || !ir::is_float(type))) return false;
  // Strict floats may be reordered only within one reduction.
  const bool only_terms = ir::is_float(type) && !is_set && !is_relaxed;
  if (only_terms && (a->kind != Expr::Kind::Reduce || b->kind != a->kind || a->op != b->op ||
                     !judge.equal(a->args[0], b->args[0], context))) {
    return false;
  }
  auto left = expand_operands(a, context.depth(), combiner, only_terms);
  auto right = expand_operands(b, context.depth(), combiner, only_terms);
  if (!left || !right) return false;

  const Expr identity = Expr::constant(ir::identity(combiner, type)),
             zero = Expr::constant({type, 0});
  // A sum that holds a +0 is never -0, so that a zero of either sign leaves it as it is.
  const bool ignores_zeros =
      only_terms && combiner == ScalarOp::Add && judge.equal(a->args[0], zero, context);
  const auto is_neutral = [&](const Summand& s, const Context& inner) {
    if (!ignores_zeros) return judge.equal(s.factors[0], identity, inner);
    return judge.equal(fold_all(Expr::apply(combiner, {zero, s.factors[0]})), zero, inner);
  };
  for (Summands* side : {&*left, &*right}) {
    std::erase_if(*side, [&](const Summand& s) {
      return s.factors[0] == identity || (ignores_zeros && s.factors[0] == zero);
    });
  }
  Matcher matcher(judge, context, type);
  if (is_set ? !matcher.cover(*left, *right, is_neutral, combiner)
             : !matcher.cancel(*left, *right, is_neutral, true)) {
    return false;
  }
  judge.trust(kReindexing);
  return true;
}

}  // namespace

bool equal_polynomials(Judge& judge, const Expr& one, const Expr& other, const Context& context) {
  const Premises& premises = judge.premises();
  const bool is_relaxed = premises.numerics == Numerics::Relaxed;
  const Expr a = is_relaxed ? with_real_sums(judge, one, context) : one;
  const Expr b = is_relaxed ? with_real_sums(judge, other, context) : other;
  if (!is_arithmetic(a, premises) && !is_arithmetic(b, premises)) return false;
  const auto has_zero_factor = [&](const Summand& s, const Context& inner) {
    return std::ranges::any_of(s.factors, [&](const Expr& factor) {
      return judge.equal(factor, Expr::constant({factor->type, 0}), inner);
    });
  };
  const auto is_finite = [&](const Summand& s, const Context& inner) {
    return judge.equal(fold_all(Expr::apply(ScalarOp::IsFinite, s.factors)), boolean(true), inner);
  };

  Matcher matcher(judge, context, a->type);
  auto left = expand_polynomial(a, context.depth(), premises);
  auto right = expand_polynomial(b, context.depth(), premises);
  if (!left || !right ||
      !matcher.cancel(std::move(*left), std::move(*right), has_zero_factor, false)) {
    return false;
  }
  if (ir::is_float(a->type)) {
    left = expand_factors(a, context.depth(), premises);
    right = expand_factors(b, context.depth(), premises);
    if (!left || !right || !matcher.cover(std::move(*left), std::move(*right), is_finite)) {
      return false;
    }
  }
  judge.trust(kRingLaws);
  return true;
}

bool equal_reductions(Judge& judge, const Expr& a, const Expr& b, const Context& context) {
  if (equal_by_position(judge, a, b, context) || equal_termwise(judge, a, b, context) ||
      equal_polynomials(judge, a, b, context)) {
    return true;
  }
  const auto by_root_of = [&](const Expr& side) {
    const bool combines = side->kind == Expr::Kind::Reduce || side->kind == Expr::Kind::Apply;
    return combines && ir::is_combiner(side->op) &&
           equal_combinations(judge, side->op, a, b, context);
  };
  const bool has_same_root = a->op == b->op && a->args.size() == b->args.size();
  return by_root_of(a) || (!has_same_root && by_root_of(b));
}

}  // namespace isoform::verify
