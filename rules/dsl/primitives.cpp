#include "rules/dsl/primitives.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "ir/narrowing.h"
#include "ir/ops/ops.h"
#include "ir/scalar/evaluate.h"
#include "rules/dsl/evaluator.h"
#include "rules/dsl/facts.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

using ir::Affine;
using ir::Affines;
using ir::Expr;
using ir::ScalarOp;

constexpr int64_t kMaxListLength = 1024;

bool is_known(const Expr& e) { return e->kind == Expr::Kind::Constant; }

template <ScalarOp op>
Datum on_scalars(const Call& c) {
  std::vector<Expr> args;
  for (int k = 0; k < c.args.size(); ++k) args.push_back(c.scalar(k));
  return apply_to_scalars(op, std::move(args));
}

Expr converted(const Expr& value, ElementType type) {
  if (!is_known(value)) return Expr::convert(type, value);
  return Expr::constant(ir::evaluate(ScalarOp::Convert, type, {&value->value, 1}));
}

Expr holds(const ir::Constraint& constraint) {
  if (const auto answer = constraint.decided()) return truth(*answer);
  return Expr::if_else({constraint}, truth(true), truth(false));
}

Expr negation(const Expr& a) {
  if (const auto answer = decided(a)) return truth(!*answer);
  return Expr::apply(ScalarOp::Not, {a});
}

Expr either(const Expr& a, const Expr& b) {
  if (const auto answer = decided(a)) return *answer ? a : b;
  if (const auto answer = decided(b)) return *answer ? b : a;
  return Expr::apply(ScalarOp::Or, {a, b});
}

Datum integers_equal(const Call& c) { return holds(equal(c.integer(0), c.integer(1))); }
Datum integers_differ(const Call& c) { return negation(holds(equal(c.integer(0), c.integer(1)))); }

/// An operand itself if it is the least at all open sizes, so that an amount has one spelling.
Affine least_of(const Affine& a, const Affine& b) {
  if (at_least(b, a).decided() == true) return a;
  return at_least(a, b).decided() == true ? b : min(a, b);
}

Affine greatest_of(const Affine& a, const Affine& b) {
  if (at_least(a, b).decided() == true) return a;
  return at_least(b, a).decided() == true ? b : max(a, b);
}

/// Equal and not NaN, with -0 apart from +0.
Datum same_scalars(const Call& c) {
  const Expr &a = c.scalar(0), &b = c.scalar(1);
  const Expr equal = apply_to_scalars(ScalarOp::Eq, {a, b});
  if (!ir::is_float(a->type)) return equal;
  if (is_known(a) && is_known(b)) return both(equal, truth(a == b));
  const ElementType bits = ir::integer_type(ir::bit_width(a->type), true);
  const auto has_minus = [&](const Expr& e) {
    if (is_known(e)) return truth(std::signbit(e->value.to_float()));
    return Expr::apply(ScalarOp::Lt, {Expr::bitcast(bits, e), Expr::constant({bits, 0})});
  };
  return both(equal, apply_to_scalars(ScalarOp::Eq, {has_minus(a), has_minus(b)}));
}

Datum is_normal_scalar(const Call& c) {
  const Expr& value = c.scalar(0);
  const ElementType type = value->type;
  if (!ir::is_float(type)) return truth(false);
  const int exponent = ir::info(type).lowest_exponent();
  const Expr least = Expr::constant(ir::Scalar::of_float(type, std::ldexp(1.0, exponent)));
  return both(apply_to_scalars(ScalarOp::IsFinite, {value}),
              apply_to_scalars(ScalarOp::Ge, {apply_to_scalars(ScalarOp::Abs, {value}), least}));
}

size_t position_in(const Affines& list, const Affine& index) {
  const int64_t k = as_number(index);
  if (k < 0 || k >= std::ssize(list)) fail("index {} is outside a list of {}", k, list.size());
  return k;
}

void require_lengths(size_t a, size_t b) {
  if (a != b) fail("lists of {} and {} entries do not line up", a, b);
}

void limit_length(int64_t length) {
  if (length > kMaxListLength) fail("a list may have at most {} entries", kMaxListLength);
}

/// The first position of an entry, or -1.
int64_t find_entry(const Affine& entry, const Affines& list) {
  const int64_t wanted = as_number(entry);
  const auto found = std::ranges::find(list, wanted, as_number);
  return found == list.end() ? -1 : found - list.begin();
}

Datum masked(const Call& c) {
  require_lengths(c.list(0).size(), c.truths(1).size());
  Affines kept;
  for (size_t k = 0; k < c.list(0).size(); ++k) {
    if (c.evaluator.decide(c.truths(1)[k])) kept.push_back(c.list(0)[k]);
  }
  return kept;
}

Datum put_entries(const Call& c) {
  require_lengths(c.list(1).size(), c.list(2).size());
  Affines list = c.list(0);
  for (size_t k = 0; k < c.list(1).size(); ++k) {
    list[position_in(list, c.list(1)[k])] = c.list(2)[k];
  }
  return list;
}

Datum inverse_permutation(const Call& c) {
  const ir::Ints permutation = as_numbers(c.list(0));
  if (!ir::is_permutation(permutation)) fail("{} is not a permutation", ir::str(permutation));
  return ir::to_affines(ir::inverse(permutation));
}

template <Fact fact>
Datum ask(const Call& c) {
  return c.evaluator.ask({fact, c.term(0), c.args.size() > 1 ? c.term(1) : kNoTerm});
}

Affine enumerator(ElementType type) { return static_cast<int64_t>(type); }

Datum narrowest(const Call& c) {
  const ElementType own = c.evaluator.instance().terms[c.term(0)].type.element;
  for (const ElementType type : ir::kNarrowTypes) {
    if (!ir::is_narrower(type, own)) continue;
    if (!c.evaluator.decide(c.evaluator.ask({Fact::Fits, c.term(0), kNoTerm, type}))) continue;
    c.evaluator.instance().terms[c.term(0)].narrow = type;
    return enumerator(type);
  }
  return enumerator(own);
}

Datum scalar_as_integer(const Call& c) {
  const Expr& value = c.scalar(0);
  if (!ir::is_integer(value->type)) fail("'integer' does not take {}", ir::name(value->type));
  if (!is_known(value)) return (value->args.empty() ? value : value->args[0])->index.at(0);
  if (std::abs(value->value.to_float()) > kLargestInteger)
    fail("{} is too large", value->value.str());
  return Affine(value->value.to_int());
}

/// `table` has the image of EQ, NE, LT, LE, GT and GE.
Datum other_direction(const Call& c, std::array<ScalarOp, 6> table) {
  return Affine(
      static_cast<int64_t>(table[c.integer(0).constant() - static_cast<int>(ScalarOp::Eq)]));
}

/// Each function of elements, under the name of its op.
template <size_t... ops>
std::vector<Primitive> scalar_functions(std::index_sequence<ops...>) {
  const auto entry = [](ScalarOp op, Datum (*evaluate)(const Call&)) {
    return Primitive{ir::info(op).name, std::vector(ir::info(op).arity, Sort::Scalar),
                     op == ScalarOp::IsFinite ? Sort::Truth : Sort::Scalar, Primitive::Form::Plain,
                     evaluate};
  };
  return {entry(static_cast<ScalarOp>(ops), on_scalars<static_cast<ScalarOp>(ops)>)...};
}

std::vector<Primitive> make_primitives() {
  using enum ScalarOp;
  using enum Sort;
  using enum Primitive::Form;
  using C = const Call&;
  // clang-format off
  return {
    // Integers.
    {"+", {Integer, Integer}, Integer, Lifts, [](C c) -> Datum { return c.integer(0) + c.integer(1); }},
    {"-", {Integer, Integer}, Integer, Lifts, [](C c) -> Datum { return c.integer(0) - c.integer(1); }},
    {"-", {Integer}, Integer, Lifts, [](C c) -> Datum { return -c.integer(0); }},
    {"*", {Integer, Integer}, Integer, Lifts, [](C c) -> Datum { return c.integer(0) * c.integer(1); }},
    {"/", {Integer, Integer}, Integer, Lifts,
     [](C c) -> Datum { return floordiv(c.integer(0), c.evaluator.divisor(c.integer(1))); }},
    {"%", {Integer, Integer}, Integer, Lifts,
     [](C c) -> Datum { return mod(c.integer(0), c.evaluator.divisor(c.integer(1))); }},
    {"min", {Integer, Integer}, Integer, Lifts, [](C c) -> Datum { return least_of(c.integer(0), c.integer(1)); }},
    {"max", {Integer, Integer}, Integer, Lifts, [](C c) -> Datum { return greatest_of(c.integer(0), c.integer(1)); }},
    {"==", {Integer, Integer}, Truth, Lifts, integers_equal},
    {"!=", {Integer, Integer}, Truth, Lifts, integers_differ},
    {"<", {Integer, Integer}, Truth, Lifts, [](C c) -> Datum { return holds(below(c.integer(0), c.integer(1))); }},
    {">", {Integer, Integer}, Truth, Lifts, [](C c) -> Datum { return holds(below(c.integer(1), c.integer(0))); }},
    {"<=", {Integer, Integer}, Truth, Lifts, [](C c) -> Datum { return holds(at_least(c.integer(1), c.integer(0))); }},
    {">=", {Integer, Integer}, Truth, Lifts, [](C c) -> Datum { return holds(at_least(c.integer(0), c.integer(1))); }},

    // Truths.
    {"and", {Truth, Truth}, Truth, Lifts, [](C c) -> Datum { return both(c.scalar(0), c.scalar(1)); }},
    {"or", {Truth, Truth}, Truth, Lifts, [](C c) -> Datum { return either(c.scalar(0), c.scalar(1)); }},
    {"not", {Truth}, Truth, Lifts, [](C c) -> Datum { return negation(c.scalar(0)); }},
    {"where", {Truth, Integer, Integer}, Integer, Lifts,
     [](C c) -> Datum { return c.integer(c.evaluator.decide(c.scalar(0)) ? 1 : 2); }},
    {"all", {Truths}, Truth, Plain,
     [](C c) -> Datum { return std::accumulate(c.truths(0).begin(), c.truths(0).end(), truth(true), both); }},
    {"any", {Truths}, Truth, Plain,
     [](C c) -> Datum { return std::accumulate(c.truths(0).begin(), c.truths(0).end(), truth(false), either); }},

    // Lists.
    {"[,]", {Integer}, List, Variadic, [](C c) -> Datum {
       limit_length(std::ssize(c.args));
       Affines list;
       for (int k = 0; k < c.args.size(); ++k) list.push_back(c.integer(k));
       return list;
     }},
    {"[]", {List, Integer}, Integer, Lifts, [](C c) -> Datum { return c.list(0)[position_in(c.list(0), c.integer(1))]; }},
    {"[]", {List, Truths}, List, Plain, masked},
    {"++", {List, List}, List, Plain, [](C c) -> Datum {
       limit_length(std::ssize(c.list(0)) + std::ssize(c.list(1)));
       return ir::join(c.list(0), c.list(1));
     }},
    {"in", {Integer, List}, Truth, Lifts, [](C c) -> Datum { return truth(find_entry(c.integer(0), c.list(1)) >= 0); }},
    {"find", {Integer, List}, Integer, Lifts, [](C c) -> Datum { return Affine(find_entry(c.integer(0), c.list(1))); }},
    {"len", {List}, Integer, Plain, [](C c) -> Datum { return Affine(std::ssize(c.list(0))); }},
    {"range", {Integer}, List, Plain, [](C c) -> Datum {
       const int64_t length = std::max<int64_t>(as_number(c.integer(0)), 0);
       limit_length(length);
       return ir::to_affines(ir::range(0, length));
     }},
    {"others", {List, Integer}, List, Plain, [](C c) -> Datum {
       const int64_t rank = std::max<int64_t>(as_number(c.integer(1)), 0);
       limit_length(rank);
       return ir::to_affines(ir::other_axes(static_cast<int>(rank), as_numbers(c.list(0))));
     }},
    {"sort", {List}, List, Plain, [](C c) -> Datum {
       ir::Ints entries = as_numbers(c.list(0));
       std::ranges::sort(entries);
       return ir::to_affines(entries);
     }},
    {"inverse", {List}, List, Plain, inverse_permutation},
    {"put", {List, List, List}, List, Plain, put_entries},
    {"sum", {List}, Integer, Plain,
     [](C c) -> Datum { return std::accumulate(c.list(0).begin(), c.list(0).end(), Affine(0)); }},
    {"product", {List}, Integer, Plain, [](C c) -> Datum { return ir::product(c.list(0)); }},

    // Types.
    {"shape", {Tensor}, List, Plain, [](C c) -> Datum { return c.evaluator.type(c.term(0)).shape; }},
    {"rank", {Tensor}, Integer, Plain, [](C c) -> Datum { return Affine(c.evaluator.type(c.term(0)).rank()); }},
    {"element", {Element}, Element, AsksType, [](C c) -> Datum { return c.integer(0); }},
    {"accumulator", {Element}, Element, AsksType, [](C c) -> Datum { return enumerator(ir::accumulator_type(c.element(0))); }},
    {"is_float", {Element}, Truth, AsksType, [](C c) -> Datum { return truth(ir::is_float(c.element(0))); }},
    {"is_integer", {Element}, Truth, AsksType, [](C c) -> Datum { return truth(ir::is_integer(c.element(0))); }},
    {"is_signed", {Element}, Truth, AsksType, [](C c) -> Datum { return truth(ir::is_signed(c.element(0))); }},
    {"bits", {Element}, Integer, AsksType, [](C c) -> Datum { return Affine(ir::bit_width(c.element(0))); }},
    {"lanes", {Element}, Integer, AsksType, [](C c) -> Datum { return c.evaluator.oracle().lanes(c.element(0)); }},
    {"panel", {Element, Integer}, Integer, AsksType,
     [](C c) -> Datum { return c.evaluator.oracle().panel(c.element(0), c.integer(1)); }},
    {"==", {Element, Element}, Truth, Plain, integers_equal},
    {"!=", {Element, Element}, Truth, Plain, integers_differ},
    {"==", {Combiner, Combiner}, Truth, Plain, integers_equal},
    {"!=", {Combiner, Combiner}, Truth, Plain, integers_differ},
    {"==", {Direction, Direction}, Truth, Plain, integers_equal},
    {"!=", {Direction, Direction}, Truth, Plain, integers_differ},
    {"swapped", {Direction}, Direction, Plain, [](C c) { return other_direction(c, {Eq, Ne, Gt, Ge, Lt, Le}); }},
    {"negated", {Direction}, Direction, Plain, [](C c) { return other_direction(c, {Ne, Eq, Ge, Gt, Le, Lt}); }},
    {kCombinerAsFunction, {Combiner}, Function, Plain,
     [](C c) -> Datum { return Operation{&ir::elementwise(static_cast<ScalarOp>(c.integer(0).constant()))}; }},

    // Scalars.
    {"+", {Scalar, Scalar}, Scalar, Plain, on_scalars<ScalarOp::Add>},
    {"-", {Scalar, Scalar}, Scalar, Plain, on_scalars<ScalarOp::Subtract>},
    {"-", {Scalar}, Scalar, Plain, on_scalars<ScalarOp::Negate>},
    {"*", {Scalar, Scalar}, Scalar, Plain, on_scalars<ScalarOp::Multiply>},
    {"/", {Scalar, Scalar}, Scalar, Plain, on_scalars<ScalarOp::Divide>},
    {"%", {Scalar, Scalar}, Scalar, Plain, on_scalars<ScalarOp::Remainder>},
    {"min", {Scalar, Scalar}, Scalar, Plain, on_scalars<ScalarOp::Minimum>},
    {"max", {Scalar, Scalar}, Scalar, Plain, on_scalars<ScalarOp::Maximum>},
    {"==", {Scalar, Scalar}, Truth, Plain, on_scalars<ScalarOp::Eq>},
    {"!=", {Scalar, Scalar}, Truth, Plain, on_scalars<ScalarOp::Ne>},
    {"<", {Scalar, Scalar}, Truth, Plain, on_scalars<ScalarOp::Lt>},
    {">", {Scalar, Scalar}, Truth, Plain, on_scalars<ScalarOp::Gt>},
    {"<=", {Scalar, Scalar}, Truth, Plain, on_scalars<ScalarOp::Le>},
    {">=", {Scalar, Scalar}, Truth, Plain, on_scalars<ScalarOp::Ge>},
    {"same", {Scalar, Scalar}, Truth, Plain, same_scalars},
    {"is_normal", {Scalar}, Truth, Plain, is_normal_scalar},
    {"convert", {Scalar, Element}, Scalar, AsksType, [](C c) -> Datum { return converted(c.scalar(0), c.element(1)); }},
    {kScalarAsInteger, {Scalar}, Integer, OfVariable, scalar_as_integer},
    {"lowest", {Element}, Scalar, AsksType, [](C c) -> Datum { return Expr::constant(ir::Scalar::lowest(c.element(0))); }},
    {"highest", {Element}, Scalar, AsksType, [](C c) -> Datum { return Expr::constant(ir::Scalar::highest(c.element(0))); }},
    {"identity", {Combiner, Element}, Scalar, AsksType, [](C c) -> Datum {
       const auto combiner = static_cast<ScalarOp>(c.integer(0).constant());
       if ((ir::info(combiner).accepts & ir::type_class(c.element(1))) == 0) {
         fail("'{}' does not take {}", ir::info(combiner).name, ir::name(c.element(1)));
       }
       return Expr::constant(ir::identity(combiner, c.element(1)));
     }},

    // What the analyses know.
    {"lower", {Tensor}, Scalar, OfVariable, ask<Fact::Lower>},
    {"upper", {Tensor}, Scalar, OfVariable, ask<Fact::Upper>},
    {"may_be_nan", {Tensor}, Truth, OfVariable, ask<Fact::MayBeNan>},
    {"is_weight", {Tensor}, Truth, OfVariable, ask<Fact::IsWeight>},
    {"is_broadcast", {Tensor}, Truth, OfVariable, ask<Fact::IsBroadcast>},
    {"is_concatenation", {Tensor}, Truth, OfVariable, ask<Fact::IsConcatenation>},
    {"is_quantized", {Tensor}, Truth, OfVariable, ask<Fact::IsQuantized>},
    {"is_structured", {Tensor}, Truth, OfVariable, ask<Fact::IsStructured>},
    {"is_invariant", {Tensor}, Truth, OfVariable, ask<Fact::IsInvariant>},
    {"is_laid_out", {Tensor}, Truth, OfVariable, ask<Fact::IsLaidOut>},
    {"narrowest", {Tensor}, Element, OfVariable, narrowest},
    {name(Fact::IsRounded), {Tensor}, Truth, AsksTerms, ask<Fact::IsRounded>},
    {name(Fact::IsNearOne), {Tensor}, Truth, AsksTerms, ask<Fact::IsNearOne>},
    {name(Fact::IsPowerOfTwo), {Tensor}, Truth, AsksTerms, ask<Fact::IsPowerOfTwo>},
    {name(Fact::IsSoftmaxSum), {Tensor}, Truth, AsksTerms, ask<Fact::IsSoftmaxSum>},
    {name(Fact::HasAllTaps), {Tensor}, Truth, AsksTerms, ask<Fact::HasAllTaps>},
    {name(Fact::AreComparable), {Tensor, Tensor}, Truth, AsksTerms, ask<Fact::AreComparable>},
    {name(Fact::AreDistinct), {Tensor, Tensor}, Truth, AsksTerms, ask<Fact::AreDistinct>},
    {name(Fact::AreDisjoint), {Tensor, Tensor}, Truth, AsksTerms, ask<Fact::AreDisjoint>},
  };
  // clang-format on
}

}  // namespace

std::span<const Primitive> primitives() {
  static const std::vector<Primitive> table =
      ir::join(make_primitives(),
               scalar_functions(std::make_index_sequence<static_cast<size_t>(ScalarOp::Eq)>()));
  return table;
}

const Expr& truth(bool value) {
  static const Expr answers[] = {Expr::constant({ElementType::I1, 0}),
                                 Expr::constant({ElementType::I1, 1})};
  return answers[value];
}

std::optional<bool> decided(const Expr& truth) {
  return is_known(truth) ? std::optional(truth->value.bits != 0) : std::nullopt;
}

Expr apply_to_scalars(ScalarOp op, std::vector<Expr> args) {
  const ElementType type = args.front()->type;
  if (args.back()->type != type || (ir::info(op).accepts & ir::type_class(type)) == 0) {
    fail("'{}' does not take {} and {}", ir::info(op).name, ir::name(type),
         ir::name(args.back()->type));
  }
  if (!std::ranges::all_of(args, is_known)) return Expr::apply(op, std::move(args));
  std::vector<ir::Scalar> values;
  for (const Expr& arg : args) values.push_back(arg->value);
  const bool gives_truth = ir::is_comparison(op) || op == ScalarOp::IsFinite;
  return Expr::constant(ir::evaluate(op, gives_truth ? ElementType::I1 : type, values));
}

Expr both(const Expr& a, const Expr& b) {
  if (const auto answer = decided(a)) return *answer ? b : a;
  if (const auto answer = decided(b)) return *answer ? a : b;
  return Expr::apply(ScalarOp::And, {a, b});
}

int64_t as_number(const Affine& value) {
  if (!value.is_constant()) {
    throw NeedsNumber("a size or an amount is used as an axis, a position or a length");
  }
  return value.offset();
}

ir::Ints as_numbers(const Affines& values) {
  ir::Ints numbers(values.size());
  std::ranges::transform(values, numbers.begin(), as_number);
  return numbers;
}

Expr as_scalar(const Affine& value, ElementType element) {
  if (value.is_constant()) return Expr::constant(ir::Scalar::of_int(element, value.offset()));
  return Expr::convert(element, Expr::index(value));
}

}  // namespace isoform::rules
