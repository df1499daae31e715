#include "verify/tensor/equality.h"

#include <algorithm>
#include <unordered_map>

#include "support/task.h"
#include "verify/scalar/fold.h"
#include "verify/scalar/lemma.h"
#include "verify/tensor/indices.h"
#include "verify/tensor/outer.h"
#include "verify/tensor/sums.h"

namespace isoform::verify {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;
using Kind = ir::Expr::Kind;

namespace {

/// A reduction over no element or one, written without a reduction.
Expr collapse(const Expr& reduction, const Context& context) {
  const ir::Affines& sizes = reduction->index;
  const ir::Affines origin(sizes.size(), 0);
  if (context.implies(!within(origin, sizes))) return reduction->args[0];
  if (!context.implies(same(sizes, ir::Affines(sizes.size(), 1)))) return {};
  const Expr term = ir::substitute(reduction->args[1], ir::join(ir::dims(context.depth()), origin),
                                   context.depth());
  return fold_all(Expr::apply(reduction->op, {reduction->args[0], term}));
}

/// a <= b in the order where -0 is below +0, for floats that are not NaN.
Expr in_order(const Expr& a, const Expr& b) {
  const Expr at_most = Expr::apply(ScalarOp::Le, {a, b});
  if (!ir::is_float(a->type)) return at_most;
  const ElementType bits = ir::integer_type(ir::bit_width(a->type), true);
  const auto is_negative = [&](const Expr& x) {
    return Expr::apply(ScalarOp::Lt, {Expr::bitcast(bits, x), Expr::constant({bits, 0})});
  };
  return Expr::apply(ScalarOp::And,
                     {at_most, Expr::apply(ScalarOp::Ge, {is_negative(a), is_negative(b)})});
}

}  // namespace

/// Turns plain elements into a Lemma, with one variable for each class of equal atoms.
class Equality::Abstraction {
 public:
  Abstraction(Equality& equality, const Context& context, const Expr& a, const Expr& b)
      : equality_(equality), context_(context) {
    lemma_.numerics = equality.premises_.numerics;
    lemma_.left = abstract(a);
    lemma_.right = abstract(b);
  }

  bool is_trivial() const { return lemma_.left == lemma_.right; }

  bool prove() {
    const bool has_floats =
        ir::is_float(lemma_.left->type) || std::ranges::any_of(lemma_.variables, ir::is_float);
    if (normalize_arithmetic(lemma_.left) == normalize_arithmetic(lemma_.right)) {
      if (has_floats) equality_.trust(kRounding);
      return true;
    }
    if (!has_floats) lemma_.numerics = Numerics::Strict;
    for (size_t k = 0, count = atoms_.size(); k < count; ++k) add_range(Expr(atoms_[k]));
    add_related_facts();
    const LemmaResult result = decide(lemma_);
    if (result.verdict == ir::Verdict::Proved) {
      equality_.trust(result.trusted);
      return true;
    }
    Suspect suspect{context_.given};
    for (size_t k = 0; k < result.values.size(); ++k) {
      if (atoms_[k]->kind == Kind::Read) {
        suspect.elements.emplace_back(atoms_[k]->source, result.values[k]);
      }
    }
    equality_.suspect(std::move(suspect));
    return false;
  }

 private:
  Expr variable(const Expr& atom) {
    auto known = std::ranges::find(atoms_, atom);
    if (known == atoms_.end()) {
      known = std::ranges::find_if(
          atoms_, [&](const Expr& other) { return equality_.equal_atoms(other, atom, context_); });
    }
    const int number = static_cast<int>(known - atoms_.begin());
    if (known == atoms_.end()) {
      atoms_.push_back(atom);
      lemma_.variables.push_back(atom->type);
    }
    return Expr::read(number, atom->type, {});
  }

  Expr abstract(const Expr& e) {
    if (e->kind == Kind::Constant) return e;
    if (const auto it = done_.find(e); it != done_.end()) return it->second;
    if (e->kind != Kind::Apply) return done_[e] = variable(e);
    std::vector<Expr> args;
    for (const Expr& arg : e->args) args.push_back(abstract(arg));
    if (!is_unknown_function(e) && ir::info(e->op).commutative) {
      std::ranges::sort(args, {}, [](const Expr& arg) { return arg->hash; });
    }
    return done_[e] = fold(e, std::move(args));
  }

  void add_range(const Expr& atom) {
    const std::vector<SourceFacts>& sources = equality_.premises_.sources;
    if (atom->kind == Kind::Index) return add_index_range(atom);
    if (atom->kind != Kind::Read || atom->source >= static_cast<int>(sources.size())) return;
    const SourceFacts& facts = sources[atom->source];
    const Expr is_nan =
        ir::is_float(atom->type) ? Expr::apply(ScalarOp::Ne, {atom, atom}) : boolean(false);
    const auto add = [&](const Expr& a, const Expr& b) {
      lemma_.facts.push_back(abstract(Expr::apply(ScalarOp::Or, {a, b})));
    };
    if (facts.lower) add(is_nan, in_order(facts.lower, atom));
    if (facts.upper) add(is_nan, in_order(atom, facts.upper));
    if (facts.may_be_nan) add(facts.may_be_nan, Expr::apply(ScalarOp::Not, {is_nan}));
  }

  void add_index_range(const Expr& atom) {
    const ir::Interval range = ir::range_of(atom->index[0], context_.bounds);
    const auto end = [](int64_t value) {
      return Expr::constant(ir::Scalar::of_int(ElementType::I64, value));
    };
    lemma_.facts.push_back(abstract(in_order(end(range.low), atom)));
    lemma_.facts.push_back(abstract(in_order(atom, end(range.high))));
  }

  /// Facts that share no variable with the lemma would only spoil the memo.
  void add_related_facts() {
    std::vector<Expr> unused = equality_.premises_.facts;
    const auto is_related = [&](const Expr& fact) {
      bool shares = false;
      ir::for_each(fact,
                   [&](const Expr& e) { shares |= std::ranges::find(atoms_, e) != atoms_.end(); });
      return shares;
    };
    for (auto it = unused.begin();
         (it = std::ranges::find_if(unused, is_related)) != unused.end();) {
      lemma_.facts.push_back(abstract(*it));
      unused.erase(it);
    }
  }

  Equality& equality_;
  const Context& context_;
  Lemma lemma_;
  std::vector<Expr> atoms_;
  std::unordered_map<Expr, Expr> done_;
};

bool Equality::spend() {
  stop_if_interrupted();
  return --budget_ >= 0;
}

bool Equality::equal(const Expr& a, const Expr& b, const Context& context) {
  if (a == b) return true;
  if (a->type != b->type || !spend()) return false;
  Expr choice = first_choice(a);
  if (!choice) choice = first_choice(b);
  if (!choice) return equal_plain(a, b, context);
  return choice->kind == Kind::If ? split(a, b, choice, context) : bind(a, b, choice, context);
}

bool Equality::split(const Expr& a, const Expr& b, const Expr& branch, const Context& context) {
  const Condition guard = holds(branch->guard);
  return std::ranges::all_of(std::array{true, false}, [&](bool taken) {
    const Expr x = take_branch(a, branch->guard, taken), y = take_branch(b, branch->guard, taken);
    if (x == y) return true;
    const std::optional<Context> inner = context.extended({}, taken ? guard : !guard);
    return !inner || equal(x, y, *inner);
  });
}

bool Equality::bind(const Expr& a, const Expr& b, const Expr& binder, Context context) {
  const auto datum = [&](const Expr& value) { return symbol_for(value, context); };
  const Affine position = max(0, min(*as_index(binder->args[0], context, datum), binder->index[0]));
  const Expr body = ir::substitute(binder->args[1], ir::join(ir::dims(context.depth()), {position}),
                                   context.depth());
  return equal(replace_outer(a, binder, body), replace_outer(b, binder, body), context);
}

Affine Equality::symbol_for(const Expr& value, Context& context) {
  for (const Context::Datum& known : context.data) {
    const Expr here = ir::substitute(known.value, ir::dims(known.depth), context.depth());
    if (equal(here, value, context)) return known.symbol;
  }
  context.data.push_back({value, context.depth(), Affine::symbol(symbol_count_++)});
  return context.data.back().symbol;
}

bool Equality::equal_atoms(const Expr& a, const Expr& b, const Context& context) {
  if (a->kind != b->kind || a->type != b->type || a->source != b->source) return false;
  if (a->kind == Kind::Reduce) return a->op == b->op && equal_reductions(*this, a, b, context);
  if (a->kind != Kind::Read && a->kind != Kind::Index) return false;
  const Condition same_index = same(a->index, b->index);
  if (context.implies(same_index)) return true;
  suspect({context.given && !same_index});
  return false;
}

bool Equality::equal_plain(const Expr& a, const Expr& b, const Context& context) {
  if (a->kind == Kind::Reduce && b->kind == Kind::Reduce) {
    return equal_atoms(a, b, context) || equal_by_parts(a, b, context);
  }
  if (first_reduction(a) || first_reduction(b)) {
    return equal_reductions(*this, a, b, context) || equal_by_parts(a, b, context);
  }
  if (equal_by_masks(*this, a, b, context)) return true;
  Abstraction abstraction(*this, context, a, b);
  return abstraction.is_trivial() || equal_polynomials(*this, a, b, context) ||
         abstraction.prove() || equal_at_both_values(a, b, context);
}

/// An index with two values may settle which of two reads another one is.
bool Equality::equal_at_both_values(const Expr& a, const Expr& b, const Context& context) {
  Expr index;
  ir::Interval range;
  for (const Expr& side : {a, b}) {
    ir::for_each(side, [&](const Expr& e) {
      if (index || e->kind != Kind::Index) return;
      range = ir::range_of(e->index[0], context.bounds);
      if (range.low == range.high - 1) index = e;
    });
  }
  return index && std::ranges::all_of(std::array{range.low, range.high}, [&](int64_t value) {
           const std::optional<Context> inner =
               context.extended({}, holds(ir::equal(index->index[0], value)));
           const Expr number = Expr::constant(ir::Scalar::of_int(index->type, value));
           return !inner ||
                  equal(replace_outer(a, index, number), replace_outer(b, index, number), *inner);
         });
}

/// For sides that hold reductions but are not equal as a whole by the laws of one combiner.
bool Equality::equal_by_parts(const Expr& a, const Expr& b, const Context& context) {
  if (a->kind == Kind::Apply && applies(b, a->op) && a->source == b->source) {
    const auto equal_args = [&](const Expr& x, const Expr& y) { return equal(x, y, context); };
    if (std::ranges::equal(a->args, b->args, equal_args)) return true;
  }
  for (const Expr& side : {a, b}) {
    const Expr reduction = first_reduction(side);
    if (const Expr plain = reduction ? collapse(reduction, context) : Expr()) {
      return equal(replace_outer(a, reduction, plain), replace_outer(b, reduction, plain), context);
    }
  }
  if (a->kind == Kind::Reduce && b->kind == Kind::Reduce) return false;
  Abstraction abstraction(*this, context, a, b);
  return abstraction.is_trivial() || abstraction.prove();
}

void Equality::suspect(Suspect suspect) {
  constexpr size_t kKept = 12;
  if (outcome_.suspects.size() == kKept) outcome_.suspects.pop_back();
  outcome_.suspects.insert(outcome_.suspects.begin(), std::move(suspect));
}

}  // namespace isoform::verify
