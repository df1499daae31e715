#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <random>

#include "ir/scalar/evaluate.h"

namespace isoform::ir::wide {
namespace {

struct Bound {
  ScalarOp op;
  long double (*exact)(long double);
  double ulps;
};

/// The table of docs/numerics.md.
const Bound kBounds[] = {
    {ScalarOp::Exponential, std::exp, 1.5},
    {ScalarOp::ExponentialMinusOne, std::expm1, 2},
    {ScalarOp::Log, std::log, 1.5},
    {ScalarOp::LogPlusOne, std::log1p, 1.5},
    {ScalarOp::Logistic, [](long double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {ScalarOp::Tanh, std::tanh, 3},
    {ScalarOp::Erf, std::erf, 2},
    {ScalarOp::Erfc, std::erfc, 6},
    {ScalarOp::Sine, std::sin, 2.5},
    {ScalarOp::Cosine, std::cos, 2.5},
};

/// Infinite where a NaN, an infinity or the sign of a zero is wrong.
double ulps_from(double got, long double exact) {
  const auto rounded = static_cast<double>(exact);
  if (std::isnan(exact)) return std::isnan(got) ? 0 : INFINITY;
  if (std::isnan(got) || std::signbit(got) != std::signbit(exact)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
  return static_cast<double>(std::abs(got - exact) /
                             std::ldexp(1.0L, std::max(std::ilogb(exact), -1022) - 52));
}

std::vector<uint64_t> arguments_to_try(int draws) {
  std::vector<uint64_t> bits;
  const auto around = [&](double x) {
    for (const uint64_t step : {-1, 0, 1}) {
      const uint64_t near = std::bit_cast<uint64_t>(x) + step;
      bits.insert(bits.end(), {near, near ^ uint64_t{1} << 63});
    }
  };
  for (const double x : {0.0, 0x1p-1022, 0x1p-54, 0x1p-27, 1.0, M_SQRT2, 27.2, 708.3964185322641,
                         709.782712893384, 745.1332191019411, 0x1p30, 0x1p1023, HUGE_VAL})
    around(x);
  std::mt19937_64 random(0);
  for (int k = 0; k < draws; ++k) {
    const double fraction = std::uniform_real_distribution()(random);
    bits.push_back(random());
    around(std::ldexp(fraction, k % 16 - 5));
    around(static_cast<double>(std::floor(std::ldexp(fraction, k % 30)) * M_PI_2l));
  }
  return bits;
}

TEST(Math, StaysWithinItsUlpBoundsInF64) {
  const char* asked = std::getenv("ISOFORM_ULP_DRAWS");
  const std::vector<uint64_t> xs = arguments_to_try(asked != nullptr ? std::stoi(asked) : 3000);
  for (const Bound& bound : kBounds) {
    std::pair<double, double> worst;
    for (size_t first = 0; first < xs.size(); first += 1024) {
      std::vector<uint64_t> ys(std::min<size_t>(1024, xs.size() - first));
      const Lanes argument{ElementType::F64, &xs[first]};
      evaluate(bound.op, ElementType::F64, {&argument, 1}, ys.size(), ys.data());
      for (size_t i = 0; i < ys.size(); ++i) {
        const auto x = std::bit_cast<double>(xs[first + i]);
        const double ulps = ulps_from(std::bit_cast<double>(ys[i]), bound.exact(x));
        if (ulps > worst.first) worst = {ulps, x};
      }
    }
    EXPECT_LE(worst.first, bound.ulps) << info(bound.op).name << " at " << worst.second;
    RecordProperty(std::string(info(bound.op).name), std::to_string(worst.first));
  }
}

TEST(Math, GivesAnglesWithinTwoUlps) {
  std::vector<uint64_t> xs, ys;
  const std::vector<uint64_t> some = arguments_to_try(12);
  for (const uint64_t y : some) {
    xs.insert(xs.end(), some.begin(), some.end());
    ys.insert(ys.end(), some.size(), y);
  }
  for (size_t k = 0; k < xs.size(); ++k) {
    const std::array<Scalar, 2> pair{{{ElementType::F64, ys[k]}, {ElementType::F64, xs[k]}}};
    const long double y = pair[0].to_float(), x = pair[1].to_float();
    ASSERT_LE(
        ulps_from(evaluate(ScalarOp::Atan2, ElementType::F64, pair).to_float(), std::atan2(y, x)),
        2)
        << y << ", " << x;
  }
}

}  // namespace
}  // namespace isoform::ir::wide
