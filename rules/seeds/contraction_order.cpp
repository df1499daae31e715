// Association alone finds the best order of n factors only after some 3^n forms. This reads a tree
// of dots as one network, searches its connected parts, and offers the one best tree.

#include <algorithm>
#include <bit>
#include <map>

#include "ir/ops/ops.h"
#include "rules/seeds/seeds.h"

namespace isoform::rules {
namespace {

using Set = uint64_t;  ///< Of factors, or of indices.

constexpr size_t kFewestFactors = 4, kMostFactors = 48, kMostIndices = 64;
/// The search is exact while no more parts than this have one number of factors.
constexpr size_t kMostPartsOfOneSize = 64;
/// To store an element takes about as long as this many products.
constexpr double kProductsForAStore = 16;
constexpr double kShareOfCompileTime = 1e-4;
/// A smaller gain is within the error of this count, and is left to the rules.
constexpr double kLeastGain = 1.5;

Set set_of(const ir::Ints& members) {
  Set set = 0;
  for (const int64_t member : members) set |= Set{1} << member;
  return set;
}

/// A term, and the network's index for each of its axes.
struct Indexed {
  Term term;
  ir::Ints indices;
};

/// A product of some factors, and the cheapest way to it that is known.
struct Part {
  Set factors;
  Set open;  ///< The indices that other factors or the result have too.
  double cost = 0;
  Set left = 0;  ///< The factors of its first operand.
};

class Network {
 public:
  Network(Match& match, Term root)
      : match_(match), root_(root), sizes_(match.type(root).typical().shape) {
    result_ = ir::range(0, std::ssize(sizes_));
    met_ = ir::join({root}, match.operands(root));
    if (sizes_.size() <= kMostIndices && admits(root)) take_apart(root, result_);
  }

  size_t factor_count() const { return factors_.size(); }
  double written_cost() const { return written_cost_; }

  /// Nothing if the network falls apart.
  std::optional<double> search() {
    std::vector<std::vector<Part>> by_size(factors_.size() + 1);
    for (size_t k = 0; k < factors_.size(); ++k) {
      by_size[1].push_back({Set{1} << k, set_of(factors_[k].indices)});
    }
    for (size_t size = 2; size < by_size.size(); ++size) {
      std::map<Set, Part> found;
      for (size_t smaller = 1; 2 * smaller <= size; ++smaller) {
        for (const Part& a : by_size[size - smaller]) {
          for (const Part& b : by_size[smaller]) consider(a, b, found);
        }
      }
      std::vector<Part>& parts = by_size[size];
      for (const auto& [factors, part] : found) parts.push_back(part);
      std::ranges::sort(parts, {},
                        [](const Part& part) { return std::pair(part.cost, part.factors); });
      parts.resize(std::min(parts.size(), kMostPartsOfOneSize));
      for (const Part& part : parts) best_[part.factors] = part;
    }
    return by_size.back().empty() ? std::nullopt : std::optional(by_size.back()[0].cost);
  }

  /// Nothing if a product on the way is past the limits of a tensor.
  std::optional<Term> build() {
    const std::optional<Indexed> whole = built(all());
    return whole ? std::optional(whole->term) : std::nullopt;
  }

 private:
  Set all() const { return (Set{1} << factors_.size()) - 1; }

  bool admits(Term dot) const {
    const ElementType type = match_.type(dot).element;
    const Terms operands = match_.operands(dot);
    return type != ElementType::I1 && ir::accumulator_type(type) == type &&
           match_.type(operands[0]).element == type &&
           sizes_.size() + match_.type(operands[0]).rank() <= kMostIndices &&
           !match_.have_same_elements(operands[0], operands[1]);
  }

  /// No factor may occur twice: an order could then form a Gram matrix, or take one apart.
  std::optional<Term> dot_to_open(Term operand) {
    const auto is_new = [&](Term x) {
      return std::ranges::none_of(met_,
                                  [&](Term old) { return match_.have_same_elements(x, old); });
    };
    const Terms forms = match_.forms(operand, &ir::kDot);
    if (forms.empty() || met_.size() >= 2 * kMostFactors - 2) return {};
    const Terms operands = match_.operands(forms[0]);
    if (!admits(forms[0]) || !std::ranges::all_of(operands, is_new)) return {};
    met_ = ir::join(std::move(met_), operands);
    return forms[0];
  }

  void take_apart(Term dot, const ir::Ints& result) {
    const Terms operands = match_.operands(dot);
    std::map<int64_t, int64_t> summed;
    ir::Ints indices[2];
    for (const int k : {0, 1}) {
      for (const int64_t label : std::get<ir::Ints>(match_.attrs(dot)[k])) {
        if (label < 0 && summed.try_emplace(label, std::ssize(sizes_)).second) {
          sizes_.push_back(match_.type(operands[k]).typical().shape[indices[k].size()]);
        }
        indices[k].push_back(label < 0 ? summed[label] : result[label]);
      }
    }
    written_cost_ += cost_of(set_of(indices[0]) | set_of(indices[1]), set_of(result),
                             match_.depends_only_on_weights(dot));
    for (const int k : {0, 1}) {
      if (const std::optional<Term> inner = dot_to_open(operands[k])) {
        match_.refine(dot, k, *inner);
        take_apart(*inner, indices[k]);
      } else {
        if (match_.depends_only_on_weights(operands[k])) weights_ |= Set{1} << factors_.size();
        factors_.push_back({operands[k], indices[k]});
      }
    }
  }

  double count(Set indices) const {
    double elements = 1;
    for (; indices != 0; indices &= indices - 1) {
      elements *= static_cast<double>(sizes_[std::countr_zero(indices)]);
    }
    return elements;
  }

  double cost_of(Set touched, Set open, bool is_weight) const {
    return (count(touched) + kProductsForAStore * count(open)) *
           (is_weight ? kShareOfCompileTime : 1);
  }

  void consider(const Part& a, const Part& b, std::map<Set, Part>& found) const {
    const bool is_connected = (a.open & b.open) != 0 || a.open == 0 || b.open == 0;
    if ((a.factors & b.factors) != 0 || !is_connected) return;
    const Set factors = a.factors | b.factors;
    const auto [entry, is_new] = found.try_emplace(factors);
    Part& part = entry->second;
    if (is_new) {
      Set outside = set_of(result_);
      for (Set rest = all() & ~factors; rest != 0; rest &= rest - 1) {
        outside |= set_of(factors_[std::countr_zero(rest)].indices);
      }
      part = {factors, (a.open | b.open) & outside};
    }
    const double cost =
        a.cost + b.cost + cost_of(a.open | b.open, part.open, (factors & ~weights_) == 0);
    if (is_new || cost < part.cost) part = {factors, part.open, cost, a.factors};
  }

  std::optional<Indexed> built(Set factors) {
    if (std::has_single_bit(factors)) return factors_[std::countr_zero(factors)];
    const Part& part = best_.at(factors);
    std::optional<Indexed> a = built(part.left), b = built(factors & ~part.left);
    if (!a || !b) return {};
    if (std::countr_zero(part.left) > std::countr_zero(factors)) std::swap(a, b);
    ir::Ints kept = factors == all() ? result_ : ir::Ints();
    for (const int64_t index : ir::join(a->indices, b->indices)) {
      if ((part.open >> index & 1) != 0 && !ir::contains(kept, index)) kept.push_back(index);
    }
    const auto labels = [&](ir::Ints indices) {
      for (int64_t& index : indices) {
        index =
            ir::contains(kept, index) ? std::ranges::find(kept, index) - kept.begin() : -1 - index;
      }
      return indices;
    };
    const Term operands[] = {a->term, b->term};
    const std::vector<ir::Attribute> attrs{labels(a->indices), labels(b->indices),
                                           match_.attrs(root_)[2]};
    const std::optional<Term> product = match_.add(ir::kDot, operands, attrs);
    return product ? std::optional(Indexed{*product, kept}) : std::nullopt;
  }

  Match& match_;
  Term root_;
  ir::Ints sizes_;   ///< Of each index.
  ir::Ints result_;  ///< Its indices.
  Terms met_;
  std::vector<Indexed> factors_;
  Set weights_ = 0;
  double written_cost_ = 0;
  std::map<Set, Part> best_;
};

void reorder(Match& match) {
  const Term root = match[2];
  if (match.depends_only_on_weights(root) || match.type(root).count() == 0) return;
  Network network(match, root);
  const size_t factors = network.factor_count();
  if (factors < kFewestFactors || !match.is_first_visit(root, static_cast<int64_t>(factors)))
    return;
  const std::optional<double> cost = network.search();
  if (!cost || *cost * kLeastGain >= network.written_cost()) return;
  if (ir::is_float(match.type(root).element)) match.require_stability();
  if (const std::optional<Term> best = network.build()) match.equate(root, *best);
}

}  // namespace

Rewrite contraction_order() {
  return {"contraction_order", Numerics::Relaxed, /*grows=*/true, on_variables(ir::kDot), reorder};
}

}  // namespace isoform::rules
