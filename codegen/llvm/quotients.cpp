#include "codegen/llvm/quotients.h"

#include <bit>
#include <boost/integer/mod_inverse.hpp>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "codegen/llvm/control.h"
#include "codegen/plan/cost.h"

namespace isoform::codegen {
namespace {

using enum ElementType;
using enum ir::ScalarOp;
using ir::Expr;

constexpr int kDigits = std::numeric_limits<float>::digits;
/// Of a multiplied quotient, with its test for underflow.
constexpr double kInstructions = 6;

/// The significands x for which x / d lies within 2^-46 of a tie, relatively. The product is closer
/// than that to the quotient, so no other can round the wrong way. A tie is m / 2^shift for some m
/// below 2^25, and the distance is (m d - x 2^shift) / (x 2^shift).
std::vector<int64_t> hardest_dividends(int64_t d) {
  constexpr int64_t kFarthest = 9;
  const int twos = std::countr_zero(static_cast<uint64_t>(d));
  std::vector<int64_t> dividends;
  for (const int shift : {kDigits, kDigits + 1}) {
    const int64_t period = int64_t{1} << (shift - twos);
    const int64_t inverse = boost::integer::mod_inverse(d >> twos, period);
    for (int64_t gap = -kFarthest; gap <= kFarthest; ++gap) {
      if (gap == 0 || gap % (1 << twos) != 0) continue;
      for (int64_t m = ((gap >> twos) * inverse) & (period - 1); m < 2 << kDigits; m += period) {
        dividends.push_back((m * d - gap) >> shift);
      }
    }
  }
  return dividends;
}

/// fma(x, high, x * low) has the bits of x / d, unless x * low underflows.
struct SplitReciprocal {
  float high, low;
};

std::optional<SplitReciprocal> split_reciprocal(float divisor) {
  // Both parts get one sign, so that infinities and zeros keep theirs.
  const double exact = 1 / double{divisor};
  auto high = static_cast<float>(exact);
  if (std::abs(high) > std::abs(exact)) high = std::nextafter(high, 0.0f);
  const auto low = static_cast<float>(exact - high);
  if (!std::isnormal(divisor) || !std::isnormal(high) || !std::isnormal(low)) return std::nullopt;

  int exponent = 0;
  const float fraction = std::frexp(std::abs(divisor), &exponent);
  for (const int64_t digits : hardest_dividends(std::llround(std::ldexp(fraction, kDigits)))) {
    const float x = std::ldexp(static_cast<float>(digits), exponent - kDigits);
    if (std::fma(x, high, x * low) != x / divisor) return std::nullopt;
  }
  return SplitReciprocal{high, low};
}

std::optional<SplitReciprocal> reciprocal_in(const Expr& e) {
  if (e->kind != Expr::Kind::Apply || e->op != Divide || e->type != F32 ||
      e->args[1]->kind != Expr::Kind::Constant) {
    return std::nullopt;
  }
  return split_reciprocal(static_cast<float>(e->args[1]->value.to_float()));
}

/// Whether some lane is not zero, yet below `limit` in magnitude.
LLVMValueRef has_tiny_lane(Module& m, Lanes x, float limit) {
  // Doubling the bits drops the sign. The offset puts zero last in signed order, which x86
  // compares.
  const auto order = [](uint32_t bits) { return ir::Scalar{I32, 2 * bits + INT32_MAX}; };
  const Lanes bits = bitcast(m, x, I32);
  const Lanes ordered = apply(m, Add, {apply(m, Add, {bits, bits}), constant(m, order(0))});
  return any_lane(m, apply(m, Lt, {ordered, constant(m, order(std::bit_cast<uint32_t>(limit)))}));
}

}  // namespace

bool waits_for_divider(std::span<const Expr> exprs) {
  double divider = 0, others = 0;
  std::unordered_set<Expr> seen;
  for (const Expr& root : exprs) {
    ir::for_each(root, [&](const Expr& e) {
      if (e->kind == Expr::Kind::Reduce) others = std::numeric_limits<double>::infinity();
      if (e->kind != Expr::Kind::Apply || !seen.insert(e).second) return;
      const bool divides = e->op == Divide || e->op == Sqrt || e->op == Rsqrt;
      (divides ? divider : others) += instructions(e->op, e->type);
      if (reciprocal_in(e)) others += kInstructions;
    });
  }
  return divider > others;
}

std::optional<Lanes> multiplied_quotient(Module& m, const Expr& e, Lanes x) {
  const std::optional<SplitReciprocal> reciprocal = reciprocal_in(e);
  if (!reciprocal || !m.target().has_fma) return std::nullopt;
  const auto number = [&](float value) { return constant(m, ir::Scalar::of_float(F32, value)); };
  const auto multiply = [&] {
    const Lanes rest = apply(m, Multiply, {x, number(reciprocal->low)});
    return Registers{apply(m, Fma, {x, number(reciprocal->high), rest}).value};
  };
  const Expr& dividend = e->args[0];
  const bool is_whole = dividend->kind == Expr::Kind::Apply && dividend->op == Convert &&
                        !ir::is_float(dividend->args[0]->type);
  if (is_whole) return Lanes{multiply()[0], F32};

  const auto divide = [&] {
    return Registers{apply(m, Divide, {x, constant(m, e->args[1]->value)}).value};
  };
  const float limit = 2 * std::numeric_limits<float>::min() / std::abs(reciprocal->low);
  return Lanes{emit_if(m, has_tiny_lane(m, x, std::max(limit, std::numeric_limits<float>::min())),
                       divide, multiply)[0],
               F32};
}

}  // namespace isoform::codegen
