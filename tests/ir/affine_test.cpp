#include "ir/affine/affine.h"

#include <gtest/gtest.h>

#include <random>

#include "ir/affine/simplify.h"
#include "isoform/error.h"

namespace isoform::ir {
namespace {

const Affine d0 = Affine::dim(0), d1 = Affine::dim(1), s0 = Affine::symbol(0);

TEST(Affine, EqualFormsAreOneValue) {
  EXPECT_EQ(d0 * 2 + d1 - d0, d1 + d0);
  EXPECT_EQ((d0 + 1) * s0, s0 + s0 * d0);
  EXPECT_EQ(floordiv(floordiv(d0, 2), 3), floordiv(d0, 6));
  EXPECT_EQ(mod(mod(d0, 12), 4), mod(d0, 4));
  EXPECT_NE(mod(mod(d0, 12), 5), mod(d0, 5));
}

TEST(Affine, DivisionRoundsAsInMathematics) {
  EXPECT_EQ(floordiv(-7, 2), -4);
  EXPECT_EQ(ceildiv(-7, 2), -3);
  EXPECT_EQ(mod(-7, 2), 1);
  EXPECT_THROW(floordiv(d0, 0), Error);
  EXPECT_THROW(d0 * INT64_MAX * 2, Error);
}

TEST(Affine, TellsSymbolicFromPureAffine) {
  EXPECT_TRUE((s0 * s0 + 1).is_symbolic());
  EXPECT_FALSE((d0 + s0).is_symbolic());
  EXPECT_TRUE((floordiv(d0 + s0, 4) + d1 * 3).is_pure_affine());
  EXPECT_FALSE((d0 * s0).is_pure_affine());
  EXPECT_FALSE(mod(d0, s0).is_pure_affine());
}

TEST(Affine, MapsCompose) {
  const AffineMap split{1, 0, {floordiv(d0, 4), mod(d0, 4)}}, merge{2, 1, {d0 * 4 + d1 + s0}};
  AffineMap both = merge.compose(split);
  both.results = simplify(both.results);
  EXPECT_EQ(both.str(), "(d0)[s0] -> (d0 + s0)");
}

TEST(Affine, ReshapingThereAndBackIsTheIdentity) {
  const Affines from{6, 10, 14}, to{4, 5, 3, 14};
  const Affines there = delinearize(linearize(dims(3), from), to);
  EXPECT_EQ(simplify(delinearize(linearize(there, to), from), bounds_of({6, 10, 14})), dims(3));
}

/// An expression, and its values on a 7 by 5 box as plain integer arithmetic gives them.
struct Sampled {
  Affine e;
  std::vector<int64_t> values;
};

Sampled random_affine(std::mt19937& random, int depth) {
  const auto below = [&](int n) { return static_cast<int64_t>(random() % n); };
  Sampled out;
  const int64_t kind = depth == 0 ? below(3) : 3 + below(8), c = 1 + below(12), k = below(25) - 12;
  const Sampled a = depth ? random_affine(random, depth - 1) : Sampled();
  const Sampled b = depth ? random_affine(random, below(depth)) : Sampled();
  const Affine forms[] = {d0,
                          d1,
                          k,
                          a.e + b.e,
                          a.e * c + b.e,
                          a.e * k,
                          floordiv(a.e, c),
                          mod(a.e, c),
                          ceildiv(a.e, c),
                          min(a.e, b.e),
                          floordiv(a.e, c) * c + mod(b.e, c)};
  out.e = forms[kind];
  for (int64_t point = 0; point < 35; ++point) {
    const int64_t x = depth ? a.values[point] : 0, y = depth ? b.values[point] : 0;
    const auto rest = [&](int64_t v) { return (v % c + c) % c; };
    const int64_t values[] = {point / 5 - 2,
                              point % 5,
                              k,
                              x + y,
                              x * c + y,
                              x * k,
                              (x - rest(x)) / c,
                              rest(x),
                              (x + rest(-x)) / c,
                              std::min(x, y),
                              x - rest(x) + rest(y)};
    out.values.push_back(values[kind]);
  }
  return out;
}

TEST(Affine, SimplificationKeepsValuesAndRangesHoldThem) {
  std::mt19937 random(1);
  const Bounds bounds{{-2, 4}, {0, 4}};
  for (int trial = 0; trial < 4000; ++trial) {
    const auto [e, values] = random_affine(random, 1 + trial % 5);
    const Affine bounded = simplify(e, bounds), unbounded = simplify(e);
    const Interval range = range_of(e, bounds);
    const Constraint constraint{e, trial % 2 == 0};
    const std::optional<Guard> guard = simplify(Guard{constraint}, bounds);
    for (int64_t point = 0; point < 35; ++point) {
      const int64_t at[] = {point / 5 - 2, point % 5}, value = values[point];
      ASSERT_EQ(e.evaluate(at), value) << e.str();
      ASSERT_EQ(bounded.evaluate(at), value) << e.str() << " became " << bounded.str();
      ASSERT_EQ(unbounded.evaluate(at), value) << e.str() << " became " << unbounded.str();
      ASSERT_TRUE(range.low <= value && value <= range.high) << e.str();
      bool holds = guard.has_value();
      for (const Constraint& c : guard.value_or(Guard())) {
        holds &= *Constraint{c.value.evaluate(at), c.is_equality}.decided();
      }
      ASSERT_EQ(holds, (*Constraint{value, constraint.is_equality}.decided())) << constraint.str();
    }
  }
}

}  // namespace
}  // namespace isoform::ir
