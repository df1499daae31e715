#include "codegen/llvm/scalar.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <unordered_map>

#include "ir/scalar/math.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

using enum ElementType;
using enum ir::ScalarOp;
using ir::ScalarOp;

Lanes binary(Module& m, LLVMOpcode opcode, Lanes a, Lanes b) {
  return {LLVMBuildBinOp(m.builder(), opcode, a.value, b.value, ""), a.type};
}

Lanes unary_intrinsic(Module& m, std::string_view name, Lanes x) {
  return {m.intrinsic(name, {LLVMTypeOf(x.value)}, {x.value}), x.type};
}

Lanes binary_intrinsic(Module& m, std::string_view name, Lanes a, Lanes b) {
  return {m.intrinsic(name, {LLVMTypeOf(a.value)}, {a.value, b.value}), a.type};
}

Lanes select(Module& m, Lanes predicate, Lanes a, Lanes b) {
  return {LLVMBuildSelect(m.builder(), predicate.value, a.value, b.value, ""), a.type};
}

Lanes compare(Module& m, ScalarOp op, Lanes a, Lanes b) {
  constexpr LLVMRealPredicate kFloat[] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT,
                                          LLVMRealOLE, LLVMRealOGT, LLVMRealOGE};
  constexpr LLVMIntPredicate kSigned[] = {LLVMIntEQ,  LLVMIntNE,  LLVMIntSLT,
                                          LLVMIntSLE, LLVMIntSGT, LLVMIntSGE};
  constexpr LLVMIntPredicate kUnsigned[] = {LLVMIntEQ,  LLVMIntNE,  LLVMIntULT,
                                            LLVMIntULE, LLVMIntUGT, LLVMIntUGE};
  const int k = static_cast<int>(op) - static_cast<int>(Eq);
  if (ir::is_float(a.type)) {
    return {LLVMBuildFCmp(m.builder(), kFloat[k], a.value, b.value, ""), I1};
  }
  const LLVMIntPredicate predicate = ir::is_signed(a.type) ? kSigned[k] : kUnsigned[k];
  return {LLVMBuildICmp(m.builder(), predicate, a.value, b.value, ""), I1};
}

Lanes integer_like(Module& m, Lanes x, int64_t value) {
  return constant(m, ir::Scalar::of_int(x.type, value), x.count());
}

Lanes float_like(Module& m, Lanes x, double value) {
  return constant(m, ir::Scalar::of_float(x.type, value), x.count());
}

/// The value of f32 or f64 lanes that all hold one constant.
std::optional<double> float_constant(Module& m, Lanes x) {
  if (LLVMIsConstant(x.value) == 0) return std::nullopt;
  const Lanes first = extract(m, x, 0);
  if (LLVMIsAConstantFP(first.value) == nullptr || splat(m, first, x.count()).value != x.value) {
    return std::nullopt;
  }
  LLVMBool inexact = 0;
  return LLVMConstRealGetDouble(first.value, &inexact);
}

Lanes divide_integers(Module& m, ScalarOp op, Lanes a, Lanes b) {
  // The two divisors that can trap are replaced by 1.
  const Lanes by_zero = compare(m, Eq, b, integer_like(m, a, 0));
  const Lanes by_minus_one = ir::is_signed(a.type) ? compare(m, Eq, b, integer_like(m, a, -1))
                                                   : constant(m, {I1, 0}, a.count());
  const Lanes safe = select(m, binary(m, LLVMOr, by_zero, by_minus_one), integer_like(m, a, 1), b);
  if (op == Remainder) {
    return select(m, by_zero, a, binary(m, ir::is_signed(a.type) ? LLVMSRem : LLVMURem, a, safe));
  }
  const Lanes quotient = binary(m, ir::is_signed(a.type) ? LLVMSDiv : LLVMUDiv, a, safe);
  return select(m, by_zero, integer_like(m, a, -1),
                select(m, by_minus_one, apply(m, Negate, {a}), quotient));
}

Lanes integer_power(Module& m, Lanes base, Lanes exponent) {
  const Lanes zero = integer_like(m, base, 0);
  const Lanes one = integer_like(m, base, 1);
  Lanes power = one;
  Lanes square = base;
  for (int bit = 0; bit < ir::bit_width(base.type); ++bit) {
    const Lanes shifted = binary(m, LLVMLShr, exponent, integer_like(m, base, bit));
    const Lanes is_set = compare(m, Ne, binary(m, LLVMAnd, shifted, one), zero);
    power = select(m, is_set, binary(m, LLVMMul, power, square), power);
    square = binary(m, LLVMMul, square, square);
  }
  if (!ir::is_signed(base.type)) return power;
  const Lanes vanishes = binary(m, LLVMAnd, compare(m, Lt, exponent, zero),
                                compare(m, Ne, apply(m, Abs, {base}), one));
  return select(m, vanishes, zero, power);
}

Lanes shift(Module& m, LLVMOpcode opcode, Lanes x, Lanes amount) {
  const int width = ir::bit_width(x.type);
  const Lanes last = integer_like(m, x, width - 1);
  const Lanes fits{LLVMBuildICmp(m.builder(), LLVMIntULE, amount.value, last.value, ""), I1};
  const Lanes shifted = binary(m, opcode, x, select(m, fits, amount, last));
  return opcode == LLVMAShr ? shifted : select(m, fits, shifted, integer_like(m, x, 0));
}

Lanes apply_to_integers(Module& m, ScalarOp op, Lanes a, Lanes b) {
  const bool has_sign = ir::is_signed(a.type);
  const auto with_false = [&](std::string_view name) {
    return Lanes{m.intrinsic(name, {LLVMTypeOf(a.value)}, {a.value, constant(m, {I1, 0}).value}),
                 a.type};
  };
  if (a.type == I1 && (op == Add || op == Maximum)) op = Or;
  if (a.type == I1 && (op == Multiply || op == Minimum)) op = And;
  switch (op) {
      // clang-format off
    case Add: return binary(m, LLVMAdd, a, b);
    case Subtract: return binary(m, LLVMSub, a, b);
    case Multiply: return binary(m, LLVMMul, a, b);
    case Divide:
    case Remainder: return divide_integers(m, op, a, b);
    case Power: return integer_power(m, a, b);
    case Maximum: return binary_intrinsic(m, has_sign ? "llvm.smax" : "llvm.umax", a, b);
    case Minimum: return binary_intrinsic(m, has_sign ? "llvm.smin" : "llvm.umin", a, b);
    case And: return binary(m, LLVMAnd, a, b);
    case Or: return binary(m, LLVMOr, a, b);
    case Xor: return binary(m, LLVMXor, a, b);
    case ShiftLeft: return shift(m, LLVMShl, a, b);
    case ShiftRightArithmetic: return shift(m, LLVMAShr, a, b);
    case ShiftRightLogical: return shift(m, LLVMLShr, a, b);
    case Negate: return binary(m, LLVMSub, integer_like(m, a, 0), a);
    case Abs: return has_sign ? with_false("llvm.abs") : a;
    case Sign:
      if (has_sign) a = apply(m, Maximum, {a, integer_like(m, a, -1)});
      return apply(m, Minimum, {a, integer_like(m, a, 1)});
    case Not: return {LLVMBuildNot(m.builder(), a.value, ""), a.type};
    case Popcnt: return unary_intrinsic(m, "llvm.ctpop", a);
    case CountLeadingZeros: return with_false("llvm.ctlz");
    default: bug("a scalar op is not defined on integers");
      // clang-format on
  }
}

/// Maximum or Minimum. On x86, `a > b ? a : b` is one instruction, which gives b for a tie or NaN.
Lanes float_extreme(Module& m, ScalarOp op, Lanes a, Lanes b) {
  if (is_aarch64(m.target())) {
    return binary_intrinsic(m, op == Maximum ? "llvm.maximum" : "llvm.minimum", a, b);
  }
  const auto or_second = [&](Lanes x, Lanes y) {
    return select(m, compare(m, op == Maximum ? Gt : Lt, x, y), x, y);
  };
  if (float_constant(m, b)) std::swap(a, b);
  const std::optional<double> known = float_constant(m, a);
  const bool zeros_matter = m.orders_zeros() && known.value_or(0) == 0;
  if (zeros_matter && known && std::signbit(*known) == (op == Minimum)) {
    return select(m, compare(m, op == Maximum ? Le : Ge, b, a), a, b);  // `a` wins a tie.
  }
  const Lanes extreme = or_second(a, b);
  if (known && !std::isnan(*known) && !zeros_matter) return extreme;

  const ElementType integer = ir::integer_type(ir::bit_width(a.type), true);
  Lanes bits = bitcast(m, extreme, integer);
  if (zeros_matter) {
    // The two orders differ in the sign of a tie between zeros, or else one of them is NaN.
    bits = binary(m, op == Maximum ? LLVMAnd : LLVMOr, bits, bitcast(m, or_second(b, a), integer));
  }
  LLVMValueRef nan = LLVMBuildFCmp(m.builder(), LLVMRealUNO, a.value, b.value, "");
  const Lanes all_ones{LLVMBuildSExt(m.builder(), nan, LLVMTypeOf(bits.value), ""), integer};
  return bitcast(m, binary(m, LLVMOr, bits, all_ones), a.type);
}

/// Calls the C library on each lane.
Lanes call_library(Module& m, ScalarOp op, const std::vector<Lanes>& arguments) {
  const ir::LibraryFunction* library = ir::library_function(op);
  expect(library != nullptr, "a scalar op is not defined on floats");
  std::vector parameters(arguments.size(), register_type(m, F64));
  LLVMTypeRef signature = LLVMFunctionType(parameters[0], parameters.data(), parameters.size(), 0);
  LLVMValueRef function = LLVMGetNamedFunction(m.get(), library->name);
  if (function == nullptr) {
    function = LLVMAddFunction(m.get(), library->name, signature);
    m.add_attribute(function, "nobuiltin");  // LLVM's own idea of it may round otherwise.
    m.add_attribute(function, "nounwind");
  }
  Lanes result = arguments[0];
  const int lanes = result.count();
  for (int lane = 0; lane < lanes; ++lane) {
    std::vector<LLVMValueRef> values;
    for (const Lanes& x : arguments) values.push_back(convert(m, extract(m, x, lane), F64).value);
    const Lanes wide{
        LLVMBuildCall2(m.builder(), signature, function, values.data(), values.size(), ""), F64};
    LLVMValueRef value = convert(m, wide, result.type).value;
    result.value = lanes == 1
                       ? value
                       : LLVMBuildInsertElement(m.builder(), result.value, value, m.i32(lane), "");
  }
  return result;
}

/// A power with a small constant exponent, as a product.
std::optional<Lanes> multiplied_out(Module& m, Lanes base, Lanes exponent) {
  const std::optional<double> known = float_constant(m, exponent);
  const bool relaxed = m.numerics() == Numerics::Relaxed;
  if (known == 1) return base;
  if (known == 2 && (base.type == F32 || relaxed)) return binary(m, LLVMFMul, base, base);
  if (known == 3 && relaxed) return binary(m, LLVMFMul, binary(m, LLVMFMul, base, base), base);
  return std::nullopt;
}

Lanes expand(Module& m, const ir::Expr& definition, const std::vector<Lanes>& inputs) {
  std::unordered_map<ir::Expr, Lanes> values;
  ir::for_each(definition, [&](const ir::Expr& e) {
    std::vector<Lanes> arguments;
    for (const ir::Expr& arg : e->args) arguments.push_back(values.at(arg));
    values[e] = e->kind == ir::Expr::Kind::Read       ? inputs[e->source]
                : e->kind == ir::Expr::Kind::Constant ? constant(m, e->value)
                : e->op == Convert                    ? convert(m, arguments[0], e->type)
                : e->op == Bitcast                    ? bitcast(m, arguments[0], e->type)
                                                      : apply(m, e->op, std::move(arguments));
  });
  return values.at(definition);
}

/// A function that follows the definition, and branches to the library if a lane is past its limit.
LLVMValueRef limited_function(Module& m, ScalarOp op, const ir::MathFunction& math, Lanes like) {
  const std::string name =
      fmt::format("{}.{}x{}", ir::info(op).name, ir::name(like.type), like.count());
  if (LLVMValueRef known = LLVMGetNamedFunction(m.get(), name.c_str())) return known;
  LLVMTypeRef type = LLVMTypeOf(like.value);
  LLVMValueRef function =
      LLVMAddFunction(m.get(), name.c_str(), LLVMFunctionType(type, &type, 1, 0));
  LLVMSetLinkage(function, LLVMInternalLinkage);
  LLVMBuilderRef builder = m.builder();
  LLVMBasicBlockRef caller = LLVMGetInsertBlock(builder);
  const auto block = [&] { return LLVMAppendBasicBlockInContext(m.context(), function, ""); };
  LLVMBasicBlockRef entry = block();
  LLVMBasicBlockRef common = block();
  LLVMBasicBlockRef rare = block();

  LLVMPositionBuilderAtEnd(builder, entry);
  const Lanes x{LLVMGetParam(function, 0), like.type};
  const Lanes within = expand(m, math.definition, {x});
  const Lanes beyond = compare(m, Gt, apply(m, Abs, {x}), float_like(m, x, math.limit));
  LLVMBuildCondBr(builder, any_lane(m, beyond), rare, common);
  LLVMPositionBuilderAtEnd(builder, common);
  LLVMBuildRet(builder, within.value);
  LLVMPositionBuilderAtEnd(builder, rare);
  LLVMBuildRet(builder, select(m, beyond, call_library(m, op, {x}), within).value);
  LLVMPositionBuilderAtEnd(builder, caller);
  return function;
}

Lanes apply_to_floats(Module& m, ScalarOp op, const std::vector<Lanes>& arguments) {
  Lanes a = arguments.front();
  const Lanes b = arguments.back();
  if (const auto product = op == Power ? multiplied_out(m, a, b) : std::nullopt) return *product;
  if (const ir::MathFunction* math = ir::math_function(op, a.type)) {
    if (std::isinf(math->limit)) return expand(m, math->definition, arguments);
    LLVMValueRef function = limited_function(m, op, *math, a);
    LLVMTypeRef signature = LLVMGlobalGetValueType(function);
    return {LLVMBuildCall2(m.builder(), signature, function, &a.value, 1, ""), a.type};
  }
  switch (op) {
      // clang-format off
    case Add: return binary(m, LLVMFAdd, a, b);
    case Subtract: return binary(m, LLVMFSub, a, b);
    case Multiply: return binary(m, LLVMFMul, a, b);
    case Divide: return binary(m, LLVMFDiv, a, b);
    case Fma:
      return {m.intrinsic("llvm.fma", {LLVMTypeOf(a.value)},
                          {a.value, arguments[1].value, b.value}), a.type};
    case Maximum:
    case Minimum: return float_extreme(m, op, a, b);
    case Negate: return {LLVMBuildFNeg(m.builder(), a.value, ""), a.type};
    case Abs: return unary_intrinsic(m, "llvm.fabs", a);
    case Sign:
      return select(m, compare(m, Gt, apply(m, Abs, {a}), float_like(m, a, 0)),
                    binary_intrinsic(m, "llvm.copysign", float_like(m, a, 1), a), a);
    case Floor: return unary_intrinsic(m, "llvm.floor", a);
    case Ceil: return unary_intrinsic(m, "llvm.ceil", a);
    case RoundNearestEven: return unary_intrinsic(m, "llvm.nearbyint", a);
    case RoundNearestAfz: return unary_intrinsic(m, "llvm.round", a);
    case Sqrt: return unary_intrinsic(m, "llvm.sqrt", a);
    case IsFinite: return compare(m, Lt, apply(m, Abs, {a}), float_like(m, a, INFINITY));
    default: return call_library(m, op, arguments);
      // clang-format on
  }
}

}  // namespace

Lanes apply(Module& m, ScalarOp op, std::vector<Lanes> arguments) {
  int lanes = 1;
  for (const Lanes& x : arguments) lanes = std::max(lanes, x.count());
  for (Lanes& x : std::span(arguments).subspan(op == Select ? 1 : 0)) x = splat(m, x, lanes);
  if (op == Select) return select(m, arguments[0], arguments[1], arguments[2]);

  const ElementType type = arguments[0].type;
  if (ir::is_narrow_float(type)) {
    for (Lanes& x : arguments) x = convert(m, x, F32);
    const Lanes wide = apply(m, op, std::move(arguments));
    return wide.type == F32 ? convert(m, wide, type) : wide;
  }
  if (ir::is_comparison(op)) return compare(m, op, arguments[0], arguments[1]);
  return ir::is_float(type) ? apply_to_floats(m, op, arguments)
                            : apply_to_integers(m, op, arguments.front(), arguments.back());
}

Lanes multiply_add(Module& m, Lanes a, Lanes b, Lanes c) {
  if (m.target().has_fma && (a.type == F32 || a.type == F64)) return apply(m, Fma, {a, b, c});
  return apply(m, Add, {apply(m, Multiply, {a, b}), c});
}

LLVMValueRef any_lane(Module& m, Lanes truths) {
  LLVMTypeRef mask = LLVMIntTypeInContext(m.context(), truths.count());
  return LLVMBuildIsNotNull(m.builder(), LLVMBuildBitCast(m.builder(), truths.value, mask, ""), "");
}

Lanes reduce_lanes(Module& m, ScalarOp combiner, Lanes x) {
  const int lanes = x.count();
  if (lanes == 1) return x;
  const auto part = [&](int first, int count) { return shuffle(m, x, x, counting(count, first)); };
  const int half = lanes / 2;
  const Lanes sum =
      reduce_lanes(m, combiner, apply(m, combiner, {part(0, half), part(half, half)}));
  return lanes % 2 == 0 ? sum : apply(m, combiner, {sum, extract(m, x, lanes - 1)});
}

}  // namespace isoform::codegen
