// The arith, math and affine dialects, on scalars and on tensors alike.

#include "formats/mlir/dialects/arith.h"

#include <algorithm>
#include <cmath>

#include "formats/formulas.h"
#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/expand.h"

namespace isoform::formats::mlir {
namespace {

void check_takes(std::string_view name, Takes takes, Term x) {
  if (ir::is_float(x.element()) != (takes == Takes::Floats)) {
    fail("{} takes {}, not {}", name, takes == Takes::Floats ? "floats" : "integers",
         ir::name(x.element()));
  }
}

/// `x` in a type whose arithmetic is the one asked for. The IR's i1 is a truth value, not a number.
Term as_number(Term x, Takes takes) {
  if (takes == Takes::Floats) return x;
  if (x.element() == ElementType::I1) {
    return cast_signless(x, ElementType::I8, takes != Takes::Signed);
  }
  return takes == Takes::Unsigned ? unsigned_bits(x) : signed_bits(x);
}

Term from_number(Term x, ElementType element) {
  if (x.element() == ElementType::I1) return x;
  return element == ElementType::I1 ? (x & 1) != 0 : x.as(element);
}

Term with_sign_bit(Term x, Term sign) {
  const Term bits = signed_bits(x), mask = bits.like(ir::Scalar::lowest(bits.element()));
  return ((bits & ~mask) | (signed_bits(sign) & mask)).as(x.element());
}

Term ignoring_nan(ScalarOp op, Term x, Term y) {
  return select(is_nan(x), y, select(is_nan(y), x, x.apply(op, y)));
}

/// An op that is a formula over several of the IR's.
struct Formula {
  std::string_view name;
  size_t arity;
  Term (*compute)(const Terms& x);
  Takes takes = Takes::Floats;
};

constexpr Formula kFormulas[] = {
    {"arith.floordivsi", 2, [](const Terms& x) { return floor_divide(x[0], x[1]); }, Takes::Signed},
    {"arith.ceildivsi", 2,
     [](const Terms& x) {
       return floor_divide(x[0], x[1]) + (x[0] % x[1] != 0).to(x[0].element());
     },
     Takes::Signed},
    {"arith.ceildivui", 2,
     [](const Terms& x) { return x[0] / x[1] + (x[0] % x[1] != 0).to(x[0].element()); },
     Takes::Unsigned},
    {"arith.maxnumf", 2,
     [](const Terms& x) { return ignoring_nan(ScalarOp::Maximum, x[0], x[1]); }},
    {"arith.maximumnumf", 2,
     [](const Terms& x) { return ignoring_nan(ScalarOp::Maximum, x[0], x[1]); }},
    {"arith.minimumnumf", 2,
     [](const Terms& x) { return ignoring_nan(ScalarOp::Minimum, x[0], x[1]); }},
    {"arith.minnumf", 2,
     [](const Terms& x) { return ignoring_nan(ScalarOp::Minimum, x[0], x[1]); }},
    {"math.clampf", 3, [](const Terms& x) { return clamp(x[1], x[0], x[2]); }},
    {"math.copysign", 2, [](const Terms& x) { return with_sign_bit(x[0], x[1]); }},
    {"math.cttz", 1, [](const Terms& x) { return (~x[0] & (x[0] - 1)).apply(ScalarOp::Popcnt); },
     Takes::Signless},
    {"math.exp2", 1, [](const Terms& x) { return x[0].like(2.0).apply(ScalarOp::Power, x[0]); }},
    {"math.fma", 3, [](const Terms& x) { return fused_multiply_add(x[0], x[1], x[2]); }},
    {"math.isinf", 1, [](const Terms& x) { return abs(x[0]) == INFINITY; }},
    {"math.isnan", 1, [](const Terms& x) { return is_nan(x[0]); }},
    {"math.log10", 1, [](const Terms& x) { return logarithm(x[0], 10); }},
    {"math.log2", 1, [](const Terms& x) { return logarithm(x[0], 2); }},
    {"math.trunc", 1,
     [](const Terms& x) {
       return select(x[0] < 0, x[0].apply(ScalarOp::Ceil), x[0].apply(ScalarOp::Floor));
     }},
};

/// Those that chlo has too.
constexpr std::string_view kSpecialMath[] = {"math.acos", "math.acosh", "math.asin", "math.asinh",
                                             "math.atan", "math.atanh", "math.cosh", "math.sinh"};

constexpr std::string_view kCasts[] = {"arith.convertf",   "arith.extf",         "arith.extsi",
                                       "arith.extui",      "arith.fptosi",       "arith.fptoui",
                                       "arith.index_cast", "arith.index_castui", "arith.sitofp",
                                       "arith.truncf",     "arith.trunci",       "arith.uitofp"};

/// An index that is constant is kept as one, since it may give a size.
Results scalar_result(Site& s, Term result) {
  const bool is_index =
      s.result_syntax().is_index && result.shape().empty() && result.element() == ElementType::I64;
  const auto constant = is_index ? s.b.evaluate(result.value()) : std::nullopt;
  return constant ? Results(Binding::of_index(constant->at(0).to_int())) : result;
}

/// Index arithmetic stays an expression where it can, so that reads through it are affine.
std::optional<ir::Affine> index_arithmetic(const Site& s) {
  const Bindings operands = s.bindings();
  if (operands.size() != 2 || operands[0].kind != Binding::Kind::Index ||
      operands[1].kind != Binding::Kind::Index) {
    return std::nullopt;
  }
  const ir::Affine &x = operands[0].index, &y = operands[1].index;
  const auto is_small = [&](const ir::Affine& e) {
    constexpr int64_t kFarFromWrapping = int64_t{1} << 31;
    constexpr int kMaxAtoms = 32;
    const ir::Interval range = s.in.range_of(e);
    return e.size() < kMaxAtoms && range.low > -kFarFromWrapping && range.high < kFarFromWrapping;
  };
  if (!is_small(x) || !is_small(y)) return std::nullopt;
  const std::string_view name = s.op.name;
  if (name == "arith.addi") return x + y;
  if (name == "arith.subi") return x - y;
  if (name == "arith.muli" && (x.is_constant() || y.is_constant())) return x * y;
  if (name == "arith.minsi") return min(x, y);
  if (name == "arith.maxsi") return max(x, y);
  if (!y.is_constant() || y.constant() < 1 || s.in.range_of(x).low < 0) return std::nullopt;
  if (name == "arith.divsi" || name == "arith.divui") return floordiv(x, y);
  if (name == "arith.remsi" || name == "arith.remui") return mod(x, y);
  return std::nullopt;
}

Results read_arith(Site& s) {
  if (const auto index = index_arithmetic(s)) return Binding::of_index(s.in.simplified(*index));
  return scalar_result(s, apply_arith(s.op.name, s.lane_operands()));
}

Results read_select(Site& s) {
  s.require_operands(3);
  return scalar_result(s, {s.b, s.b.apply(ScalarOp::Select, values_of(s.spread_operands()))});
}

Results read_fpowi(Site& s) {
  s.require_operands(2);
  const Terms x = s.lane_operands();
  check_takes(s.op.name, Takes::Floats, x[0]);
  return x[0]
      .to(ElementType::F64)
      .apply(ScalarOp::Power, x[1].to(ElementType::F64))
      .to(x[0].element());
}

Results read_sincos(Site& s) {
  const Terms x = s.lane_operands();
  return values_of({apply_arith("math.sin", x), apply_arith("math.cos", x)});
}

/// `view` says how the op takes its integers.
Results read_extended_product(Term (*view)(Term), Site& s) {
  s.require_operands(2);
  const Terms x = s.lane_operands();
  check_takes(s.op.name, Takes::Signless, x[0]);
  return Values{(x[0] * x[1]).value(),
                multiply_high(view(x[0]), view(x[1])).as(x[0].element()).value()};
}

/// The generic form numbers the predicates in the order of `names`.
std::string_view predicate(Site& s, std::span<const std::string_view> names) {
  s.require_operands(2);
  const Attr& attr = s.positional(0, {"predicate"});
  const size_t position = attr.kind == Attr::Kind::Number
                              ? s.number(attr)
                              : std::ranges::find(names, s.word(attr)) - names.begin();
  if (position >= names.size()) {
    s.in.source().fail(attr.at, fmt::format("expected a predicate such as {}", names[2]));
  }
  return names[position];
}

/// By the last two letters of a predicate.
Term compare_by(std::string_view predicate, Term x, Term y) {
  using Ending = std::pair<std::string_view, ScalarOp>;
  constexpr Ending kEndings[] = {{"eq", ScalarOp::Eq}, {"ne", ScalarOp::Ne}, {"lt", ScalarOp::Lt},
                                 {"le", ScalarOp::Le}, {"gt", ScalarOp::Gt}, {"ge", ScalarOp::Ge}};
  const std::string_view ending = predicate.substr(predicate.size() - 2);
  return x.apply(std::ranges::find(kEndings, ending, &Ending::first)->second, y);
}

Results read_cmpi(Site& s) {
  constexpr std::string_view kNames[] = {"eq",  "ne",  "slt", "sle", "sgt",
                                         "sge", "ult", "ule", "ugt", "uge"};
  const std::string_view name = predicate(s, kNames);
  const Terms x = s.lane_operands();
  check_takes(s.op.name, Takes::Signless, x[0]);
  const Takes takes = name[0] == 'u' ? Takes::Unsigned : Takes::Signed;
  if (x[0].element() == ElementType::I1 && name[0] != 's') return compare_by(name, x[0], x[1]);
  return compare_by(name, as_number(x[0], takes), as_number(x[1], takes));
}

Results read_cmpf(Site& s) {
  constexpr std::string_view kNames[] = {"false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
                                         "ueq",   "ugt", "uge", "ult", "ule", "une", "uno", "true"};
  const std::string_view name = predicate(s, kNames);
  const Terms operands = s.lane_operands();
  const Term x = operands[0], y = operands[1];
  check_takes(s.op.name, Takes::Floats, x);
  const Term unordered = is_nan(x) | is_nan(y);
  if (name == "true" || name == "false") return unordered.like_integer(name == "true");
  if (name == "ord" || name == "uno") return name == "uno" ? unordered : ~unordered;
  if (name == "one") return (x < y) | (x > y);
  const Term plain = compare_by(name, x, y);
  return name[0] == 'o' || name == "une" ? plain : plain | unordered;
}

Results read_cast(Site& s) {
  const bool is_unsigned = s.op.name.find("ui") != std::string_view::npos;
  return scalar_result(s, cast_signless(s.only_operand(), s.result_element(), is_unsigned));
}

Results read_bitcast(Site& s) {
  const Term x = s.only_operand();
  if (ir::bit_width(x.element()) != ir::bit_width(s.result_element())) {
    fail("{} needs types of one width", s.op.name);
  }
  return x.as(s.result_element());
}

using AffineChoice = ir::Affine (*)(const ir::Affine&, const ir::Affine&);

/// `choose` picks among the map's results. It is null for affine.apply, whose map has one.
Results read_affine(AffineChoice choose, Site& s) {
  const ir::AffineMap& map = s.map(s.positional(0, {"map"}));
  ir::Affines inputs;
  for (const Binding& operand : s.bindings()) inputs.push_back(s.in.index_of(operand));
  if (s.op.positional.size() > 1) inputs = ir::join(inputs, s.mixed_list(s.op.positional[1], 0));
  if (std::ssize(inputs) != map.dim_count + map.symbol_count) {
    fail("the map takes {} dimensions and {} symbols, but is given {} values", map.dim_count,
         map.symbol_count, inputs.size());
  }
  if (map.results.empty() || (!choose && map.results.size() > 1)) {
    fail("the map has {} results", map.results.size());
  }
  // Naming a large input keeps a chain of maps from growing exponentially.
  constexpr int kMaxInlinedAtoms = 16;
  for (ir::Affine& input : inputs) {
    if (input.size() <= kMaxInlinedAtoms) continue;
    input = s.in.index_variable(s.in.value(Binding::of_index(input)), s.in.range_of(input));
  }
  std::optional<ir::Affine> value;
  for (const ir::Affine& result : map.results) {
    const ir::Affine next = result.substitute(std::span(inputs).first(map.dim_count),
                                              std::span(inputs).subspan(map.dim_count));
    value = value ? choose(*value, next) : next;
    constexpr int kMaxAtoms = 10'000;
    if (value->size() > kMaxAtoms) fail("this expression is past the limit of {} terms", kMaxAtoms);
  }
  return Binding::of_index(s.in.simplified(*value));
}

/// The operands in types whose arithmetic is the one that the op asks for.
Terms as_numbers(std::string_view name, Terms operands, size_t arity, Takes takes) {
  if (operands.size() != arity) fail("{} takes {} operands, not {}", name, arity, operands.size());
  const ElementType element = operands[0].element();
  for (Term& x : operands) {
    check_takes(name, takes, x);
    if (x.element() != element) fail("the operands of {} need one type", name);
    x = as_number(x, takes);
  }
  return operands;
}

Term apply_plain(const ArithOp& op, const Terms& operands) {
  const Terms numbers = as_numbers(op.name, operands, ir::info(op.op).arity, op.takes);
  const Terms& x = is_bitwise(op.op) ? operands : numbers;
  return from_number(x[0].sibling(x[0].builder().apply(op.op, values_of(x))),
                     operands[0].element());
}

}  // namespace

Term apply_arith(std::string_view name, const Terms& operands) {
  // In a wider type, the zeros of an i1 would be miscounted.
  const bool counts_zeros = name == "math.ctlz" || name == "math.cttz";
  if (counts_zeros && operands.size() == 1 && operands[0].element() == ElementType::I1) {
    return ~operands[0];
  }

  const auto plain = std::ranges::find(kArithOps, name, &ArithOp::name);
  if (plain != std::end(kArithOps)) return apply_plain(*plain, operands);
  const auto formula = std::ranges::find(kFormulas, name, &Formula::name);
  if (formula != std::end(kFormulas)) {
    const Term result =
        formula->compute(as_numbers(name, operands, formula->arity, formula->takes));
    return from_number(result, operands[0].element());
  }
  if (std::ranges::count(kSpecialMath, name) == 0) fail("the op {} is not supported here", name);
  const SpecialFunction& special = *std::ranges::find(
      special_functions(), name.substr(name.find('.') + 1), &SpecialFunction::name);
  return special(as_numbers(name, operands, 1, Takes::Floats)[0]);
}

Term cast_signless(Term x, ElementType to, bool is_unsigned) {
  const ElementType from = x.element();
  if (from == to) return x;
  if (to == ElementType::I1) return ((ir::is_float(from) ? x.to(ElementType::I8) : x) & 1) != 0;
  if (from == ElementType::I1) return is_unsigned ? x.to(to) : (-x.to(ElementType::I8)).to(to);
  if (!is_unsigned) return x.to(to);
  if (ir::is_integer(from)) return unsigned_bits(x).to(to);
  return ir::is_float(to) ? x.to(to) : x.to(ir::integer_type(ir::bit_width(to), false)).as(to);
}

void add_arith_readers(OpReaders& readers) {
  const auto add = [&](std::string_view name) {
    const bool is_test = name.starts_with("math.is");
    readers.push_back({std::string(name), read_arith,
                       is_test ? StatedTypes::OfOperands : StatedTypes::OfResults});
  };
  for (const ArithOp& op : kArithOps) add(op.name);
  for (const Formula& op : kFormulas) add(op.name);
  for (const std::string_view name : kSpecialMath) add(name);
  for (const std::string_view name : kCasts) readers.push_back({std::string(name), read_cast});
  readers.insert(
      readers.end(),
      {
          {"affine.apply", std::bind_front(read_affine, nullptr)},
          {"affine.max", std::bind_front(read_affine, ir::max)},
          {"affine.min", std::bind_front(read_affine, ir::min)},
          {"arith.bitcast", read_bitcast},
          {"arith.cmpf", read_cmpf, StatedTypes::OfOperands},
          {"arith.cmpi", read_cmpi, StatedTypes::OfOperands},
          {"arith.constant", read_constant},
          {"arith.mulsi_extended", std::bind_front(read_extended_product, signed_bits)},
          {"arith.mului_extended", std::bind_front(read_extended_product, unsigned_bits)},
          {"arith.select", read_select},
          {"builtin.unrealized_conversion_cast", read_bitcast},
          {"math.fpowi", read_fpowi, StatedTypes::OfOperands},
          {"math.sincos", read_sincos, StatedTypes::OfOperands},
          {"tensor.bitcast", read_bitcast},
      });
}

}  // namespace isoform::formats::mlir
