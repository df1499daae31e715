#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>

#include "ir/scalar/evaluate.h"

namespace isoform::ir {
namespace {

using enum ElementType;
using enum ScalarOp;

struct UlpBound {
  ScalarOp op;
  double (*exact)(double);
  double ulps;
};

/// The table of docs/numerics.md.
const UlpBound kUlpBounds[] = {
    {Exponential, std::exp, 1.5},
    {ExponentialMinusOne, std::expm1, 2},
    {Log, std::log, 2},
    {LogPlusOne, std::log1p, 2.5},
    {Logistic, [](double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {Tanh, std::tanh, 3},
    {Erf, std::erf, 3},
    {Erfc, std::erfc, 4.5},
    {Sine, std::sin, 2.5},
    {Cosine, std::cos, 2.5},
    {Rsqrt, [](double x) { return 1 / std::sqrt(x); }, 1.5},
};

/// Infinite where a NaN, an infinity or the sign of a zero is wrong.
double ulps_from(float got, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(got) ? 0 : INFINITY;
  if (std::isnan(got) || std::signbit(got) != std::signbit(exact)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
  return std::abs(got - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

std::vector<uint64_t> edge_cases() {
  std::vector<uint64_t> bits;
  const auto around = [&](double x) {
    for (const uint32_t step : {-1, 0, 1}) {
      const uint32_t near = std::bit_cast<uint32_t>(static_cast<float>(x)) + step;
      bits.insert(bits.end(), {near, near ^ 0x80000000U});
    }
  };
  for (const double x : {0.0, 0x1p-126, 1.0, 87.33654, 88.72284, 103.97208, 0x1p17, HUGE_VAL}) {
    around(x);
  }
  for (int quarter = 1; quarter < 100'000; quarter += 37) around(quarter * M_PI_2);
  return bits;
}

// ISOFORM_ULP_STEP=1 checks every float, which takes hours.
TEST(Math, StaysWithinItsUlpBounds) {
  const char* asked = std::getenv("ISOFORM_ULP_STEP");
  const uint64_t step = asked != nullptr ? std::stoull(asked) : 30'011;
  for (const UlpBound& bound : kUlpBounds) {
    double worst = 0;
    float worst_at = 0;
    std::vector<uint64_t> xs = edge_cases();
    for (uint64_t next = 0; !xs.empty();) {
      std::vector<uint64_t> ys(xs.size());
      const Lanes argument{F32, xs.data()};
      evaluate(bound.op, F32, {&argument, 1}, xs.size(), ys.data());
      for (size_t i = 0; i < xs.size(); ++i) {
        const auto x = std::bit_cast<float>(static_cast<uint32_t>(xs[i]));
        const auto y = std::bit_cast<float>(static_cast<uint32_t>(ys[i]));
        if (const double ulps = ulps_from(y, bound.exact(x)); ulps > worst) {
          worst = ulps;
          worst_at = x;
        }
      }
      for (xs.clear(); xs.size() < 1024 && next >> 32 == 0; next += step) xs.push_back(next);
    }
    EXPECT_LE(worst, bound.ulps) << info(bound.op).name << " at " << worst_at;
    RecordProperty(std::string(info(bound.op).name), std::to_string(worst));
  }
}

TEST(Math, PowerIsAllButCorrectlyRounded) {
  std::vector<float> values{0,      1,      2,     3,        0.5, 0.75,     1.0000001f, 0.99999994f,
                            1e-40f, 1e-45f, 3e38f, 16777215, 4e8, INFINITY, NAN};
  for (float x = 1e-3f; x < 200; x *= 1.17f) values.push_back(x);
  for (const float x : std::vector(values)) values.push_back(-x);
  std::vector<uint64_t> exponents, powers(values.size());
  for (const float y : values) exponents.push_back(std::bit_cast<uint32_t>(y));
  for (const float x : values) {
    const std::vector<uint64_t> bases(values.size(), std::bit_cast<uint32_t>(x));
    const Lanes arguments[] = {{F32, bases.data()}, {F32, exponents.data()}};
    evaluate(Power, F32, arguments, values.size(), powers.data());
    for (size_t i = 0; i < values.size(); ++i) {
      const auto got = std::bit_cast<float>(static_cast<uint32_t>(powers[i]));
      EXPECT_LE(ulps_from(got, std::pow(double{x}, double{values[i]})), 0.51)
          << x << " ^ " << values[i];
    }
  }
}

Scalar integer(ElementType type, int64_t value) { return Scalar::of_int(type, value); }
Scalar real(ElementType type, double value) { return Scalar::of_float(type, value); }

TEST(Math, GivesTheCornerCases) {
  const struct {
    ScalarOp op;
    std::vector<Scalar> arguments;
    Scalar expected;
  } cases[] = {
      {Divide, {integer(I32, 7), integer(I32, 0)}, {I32, 0xFFFFFFFF}},
      {Divide, {integer(I8, -128), integer(I8, -1)}, {I8, 0x80}},
      {Divide, {integer(I8, -7), integer(I8, 2)}, integer(I8, -3)},
      {Remainder, {integer(I8, -7), integer(I8, 0)}, integer(I8, -7)},
      {Remainder, {Scalar::lowest(I64), integer(I64, -1)}, {I64, 0}},
      {Power, {integer(I16, -1), integer(I16, -3)}, {I16, 0xFFFF}},
      {Power, {integer(I16, 2), integer(I16, -1)}, {I16, 0}},
      {Power, {integer(U8, 3), integer(U8, 6)}, {U8, 729 % 256}},
      {ShiftLeft, {integer(I32, 1), integer(I32, 32)}, {I32, 0}},
      {ShiftRightArithmetic, {integer(U8, 0x80), integer(U8, 200)}, {U8, 0xFF}},
      {ShiftRightLogical, {integer(I8, -1), integer(I8, -1)}, {I8, 0}},
      {Maximum, {real(F32, -0.0), real(F32, 0.0)}, {F32, 0}},
      {Minimum, {real(F16, 0.0), real(F16, -0.0)}, {F16, 0x8000}},
      {Convert, {real(F32, NAN)}, {I32, 0}},
      {Convert, {real(F32, 3e9)}, {I32, 0x7FFFFFFF}},
      {Convert, {real(F64, -1e30)}, {I64, uint64_t{1} << 63}},
      {Convert, {real(F32, -1.5)}, {U8, 0}},
      {Convert, {real(F64, 65519.99)}, {F16, 0x7BFF}},
      {Convert, {real(F64, 65520)}, {F16, 0x7C00}},
      {Convert, {real(F64, 0x1.8p-24)}, {F16, 2}},
      // Each of these would tie, and round down, if it were first rounded to a wider float.
      {Convert, {real(F64, 1 + 0x1p-11 + 0x1p-40)}, {F16, 0x3C01}},
      {Convert, {integer(I64, (int64_t{0x101} << 54) + 1)}, {BF16, 0x5E81}},
  };
  for (const auto& [op, arguments, expected] : cases) {
    EXPECT_EQ(evaluate(op, expected.type, arguments).bits, expected.bits)
        << info(op).name << " of " << arguments[0].str();
  }
}

/// The prover takes these as given.
TEST(MathFunctions, HaveTheirSymmetriesAndSigns) {
  for (const ElementType type : {F16, BF16, F32, F64}) {
    const int width = bit_width(type);
    const uint64_t sign = uint64_t{1} << (width - 1);
    // Every pattern of the leading 16 bits, with the rest scrambled.
    for (uint64_t k = 0; k < 1 << 15; ++k) {
      const uint64_t rest = width == 16 || k % 4 == 0 ? 0 : k * 0x9E3779B97F4A7C15 >> (80 - width);
      const Scalar x{type, k << (width - 16) | rest}, minus_x{type, x.bits | sign};
      const auto at = [&](ScalarOp op, Scalar y) { return evaluate(op, type, {&y, 1}); };
      for (const ScalarOp op : {Sine, Cosine, Tan, Tanh, Erf, Cbrt}) {
        const Scalar y = at(op, x), mirrored = at(op, minus_x);
        ASSERT_TRUE(std::isnan(y.to_float()) || !std::isnan(x.to_float()));
        if (std::isnan(y.to_float()) && std::isnan(mirrored.to_float())) continue;
        ASSERT_EQ(mirrored.bits, op == Cosine ? y.bits : y.bits ^ sign)
            << info(op).name << ' ' << x.str();
      }
      for (const ScalarOp op : {Exponential, Logistic}) {
        for (const Scalar either : {x, minus_x}) {
          const double y = at(op, either).to_float();
          ASSERT_TRUE(std::isnan(either.to_float()) ? std::isnan(y)
                                                    : !std::isnan(y) && !std::signbit(y));
        }
      }
    }
  }
}

}  // namespace
}  // namespace isoform::ir
