// The arith, math and affine dialects, on scalars and on tensors alike.

#include "formats/mlir/dialects/arith.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/expand.h"

namespace isoform::formats::mlir {
namespace {

using ir::ScalarOp;
using Terms = std::vector<Term>;

void check_takes(std::string_view name, Takes takes, Term x) {
  if (ir::is_float(x.element()) != (takes == Takes::Floats)) {
    fail("{} takes {}, not {}", name, takes == Takes::Floats ? "floats" : "integers",
         ir::name(x.element()));
  }
}

/// `x` in a type whose arithmetic is the one asked for. The IR's i1 is a truth value, not a number.
Term as_number(Term x, Takes takes) {
  if (takes == Takes::Floats) return x;
  if (x.element() == ElementType::I1)
    return cast_signless(x, ElementType::I8, takes != Takes::Signed);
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
  return select(x != x, y, select(y != y, x, x.apply(op, y)));
}

template <class Function>
Term in_f64(Term x, Function function) {
  return function(x.to(ElementType::F64)).to(x.element());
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
    {"arith.minnumf", 2,
     [](const Terms& x) { return ignoring_nan(ScalarOp::Minimum, x[0], x[1]); }},
    {"math.clampf", 3,
     [](const Terms& x) {
       return x[0].apply(ScalarOp::Maximum, x[1]).apply(ScalarOp::Minimum, x[2]);
     }},
    {"math.copysign", 2, [](const Terms& x) { return with_sign_bit(x[0], x[1]); }},
    {"math.cttz", 1, [](const Terms& x) { return (~x[0] & (x[0] - 1)).apply(ScalarOp::Popcnt); },
     Takes::Signless},
    {"math.exp2", 1, [](const Terms& x) { return x[0].like(2.0).apply(ScalarOp::Power, x[0]); }},
    {"math.fma", 3,
     [](const Terms& x) {
       if (x[0].element() == ElementType::F64) fail("math.fma on f64 is not supported");
       return in_f64(x[0], [&](Term a) { return a * x[1].to(a.element()) + x[2].to(a.element()); });
     }},
    {"math.isinf", 1, [](const Terms& x) { return abs(x[0]) == INFINITY; }},
    {"math.isnan", 1, [](const Terms& x) { return x[0] != x[0]; }},
    {"math.log10", 1,
     [](const Terms& x) {
       return in_f64(x[0], [](Term a) { return log(a) / std::numbers::ln10; });
     }},
    {"math.log2", 1,
     [](const Terms& x) {
       return in_f64(x[0], [](Term a) { return log(a) / std::numbers::ln2; });
     }},
    {"math.trunc", 1,
     [](const Terms& x) {
       return select(x[0] < 0, x[0].apply(ScalarOp::Ceil), x[0].apply(ScalarOp::Floor));
     }},
};

/// Those that chlo has too.
constexpr std::string_view kSpecialMath[] = {"math.acos", "math.acosh", "math.asin", "math.asinh",
                                             "math.atan", "math.atanh", "math.cosh", "math.sinh"};

constexpr std::string_view kCasts[] = {"arith.extf",         "arith.extsi",  "arith.extui",
                                       "arith.fptosi",       "arith.fptoui", "arith.index_cast",
                                       "arith.index_castui", "arith.sitofp", "arith.truncf",
                                       "arith.trunci",       "arith.uitofp"};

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
  const Terms x = s.lane_operands();
  return scalar_result(s, select(x[0], x[1], x[2]));
}

Results read_fpowi(Site& s) {
  s.require_operands(2);
  const Terms x = s.lane_operands();
  check_takes(s.op.name, Takes::Floats, x[0]);
  return in_f64(x[0],
                [&](Term base) { return base.apply(ScalarOp::Power, x[1].to(base.element())); });
}

Results read_extended_product(Site& s) {
  s.require_operands(2);
  const Terms x = s.lane_operands();
  const auto view = s.reader.variant ? unsigned_bits : signed_bits;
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
  if (position >= names.size())
    s.in.source().fail(attr.at, fmt::format("expected a predicate such as {}", names[2]));
  return names[position];
}

/// By the last two letters of a predicate.
Term compare_by(std::string_view predicate, Term x, Term y) {
  constexpr std::string_view kEndings[] = {"eq", "ne", "lt", "le", "gt", "ge"};
  const auto offset =
      std::ranges::find(kEndings, predicate.substr(predicate.size() - 2)) - kEndings;
  return x.apply(static_cast<ScalarOp>(static_cast<int>(ScalarOp::Eq) + offset), y);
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
  const Term unordered = (x != x) | (y != y);
  if (name == "true" || name == "false") return unordered.like_integer(name == "true");
  if (name == "ord" || name == "uno") return name == "uno" ? unordered : ~unordered;
  if (name == "one") return (x < y) | (x > y);
  const Term plain = compare_by(name, x, y);
  return name[0] == 'o' || name == "une" ? plain : plain | unordered;
}

Results read_cast(Site& s) {
  return scalar_result(
      s, cast_signless(s.only_operand(), s.result_element(), *cast_signedness(s.op.name)));
}

Results read_bitcast(Site& s) {
  const Term x = s.only_operand();
  if (ir::bit_width(x.element()) != ir::bit_width(s.result_element()))
    fail("{} needs types of one width", s.op.name);
  return x.as(s.result_element());
}

/// affine.apply, and by variant affine.min and affine.max.
Results read_affine(Site& s) {
  const ir::AffineMap& map = s.map(s.positional(0, {"map"}));
  ir::Affines inputs;
  for (const Binding& operand : s.bindings()) inputs.push_back(s.in.index_of(operand));
  if (s.op.positional.size() > 1) inputs = ir::join(inputs, s.mixed_list(s.op.positional[1], 0));
  if (std::ssize(inputs) != map.dim_count + map.symbol_count) {
    fail("the map takes {} dimensions and {} symbols, but is given {} values", map.dim_count,
         map.symbol_count, inputs.size());
  }
  if (map.results.empty() || (s.reader.variant == 0 && map.results.size() > 1)) {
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
    value = !value ? next : s.reader.variant < 0 ? min(*value, next) : max(*value, next);
    constexpr int kMaxAtoms = 10'000;
    if (value->size() > kMaxAtoms) fail("this expression is past the limit of {} terms", kMaxAtoms);
  }
  return Binding::of_index(s.in.simplified(*value));
}

}  // namespace

Term apply_arith(std::string_view name, const Terms& operands) {
  const auto numbers = [&](size_t arity, Takes takes) {
    if (operands.size() != arity)
      fail("{} takes {} operands, not {}", name, arity, operands.size());
    Terms converted;
    for (const Term x : operands) {
      check_takes(name, takes, x);
      if (x.element() != operands[0].element()) fail("the operands of {} need one type", name);
      converted.push_back(as_number(x, takes));
    }
    return converted;
  };
  if (const auto plain = std::ranges::find(kArithOps, name, &ArithOp::name);
      plain != std::end(kArithOps)) {
    const Terms x = numbers(ir::info(plain->op).arity, plain->takes);
    if (plain->op == ScalarOp::And || plain->op == ScalarOp::Or || plain->op == ScalarOp::Xor) {
      return operands[0].apply(plain->op, operands[1]);
    }
    if (plain->op == ScalarOp::CountLeadingZeros && operands[0].element() == ElementType::I1)
      return ~operands[0];
    return from_number(x.size() == 1 ? x[0].apply(plain->op) : x[0].apply(plain->op, x[1]),
                       operands[0].element());
  }
  if (const auto formula = std::ranges::find(kFormulas, name, &Formula::name);
      formula != std::end(kFormulas)) {
    const Term result = formula->compute(numbers(formula->arity, formula->takes));
    if (name == "math.cttz" && operands[0].element() == ElementType::I1) return ~operands[0];
    return from_number(result, operands[0].element());
  }
  if (std::ranges::count(kSpecialMath, name) == 0) fail("the op {} is not supported here", name);
  return special_function(name.substr(name.find('.') + 1), numbers(1, Takes::Floats)[0]);
}

std::optional<bool> cast_signedness(std::string_view name) {
  if (std::ranges::count(kCasts, name) == 0) return std::nullopt;
  return name.find("ui") != std::string_view::npos;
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
  for (const ArithOp& op : kArithOps) {
    readers.push_back({std::string(op.name), read_arith, 0, op.op == ScalarOp::IsFinite});
  }
  for (const Formula& op : kFormulas) {
    readers.push_back({std::string(op.name), read_arith, 0, op.name.starts_with("math.is")});
  }
  for (const std::string_view name : kSpecialMath)
    readers.push_back({std::string(name), read_arith});
  for (const std::string_view name : kCasts) readers.push_back({std::string(name), read_cast});
  readers.insert(readers.end(), {
                                    {"affine.apply", read_affine},
                                    {"affine.max", read_affine, 1},
                                    {"affine.min", read_affine, -1},
                                    {"arith.bitcast", read_bitcast},
                                    {"arith.cmpf", read_cmpf, 0, true},
                                    {"arith.cmpi", read_cmpi, 0, true},
                                    {"arith.constant", read_constant},
                                    {"arith.mulsi_extended", read_extended_product},
                                    {"arith.mului_extended", read_extended_product, 1},
                                    {"arith.select", read_select},
                                    {"builtin.unrealized_conversion_cast", read_bitcast},
                                    {"math.fpowi", read_fpowi, 0, true},
                                    {"tensor.bitcast", read_bitcast},
                                });
}

}  // namespace isoform::formats::mlir
