#include "verify/plan/footprint.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "verify/plan/region.h"

namespace isoform::verify {
namespace {

using ir::Affine;

class Draw {
 public:
  explicit Draw(int seed) : random_(seed) {}

  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }

  Affine index(int loops, int depth) {
    Affine sum = between(-2, 4);
    for (int k = 0; k < loops; ++k) sum = sum + Affine::dim(k) * (between(0, 1) * between(-3, 9));
    if (depth == 0) return sum;
    const Affine inner = index(loops, depth - 1);
    const ir::Affines atoms{floordiv(inner, between(2, 6)), mod(inner, between(2, 6)),
                            min(inner, between(0, 20)), 0};
    return sum + atoms[between(0, 3)] * between(-2, 5);
  }

 private:
  std::mt19937 random_;
};

void for_each_point(const ir::Ints& shape, const auto& visit) {
  for (int64_t k = 0; k < ir::product(shape); ++k) {
    visit(ir::to_ints(ir::delinearize(k, ir::to_affines(shape))));
  }
}

TEST(Footprint, FindsTheFirstGapAndCountsEveryVisit) {
  for (int seed = 0; seed < 600; ++seed) {
    Draw draw(seed);
    Footprint footprint;
    std::multiset<int64_t> reached;
    for (int64_t nests = draw.between(1, 6); nests > 0; --nests) {
      const ir::Ints shape{draw.between(1, 7), draw.between(1, 7)};
      const Affine position = draw.index(2, static_cast<int>(draw.between(0, 2)));
      footprint.add(position, shape);
      for_each_point(shape,
                     [&](const ir::Ints& point) { reached.insert(position.evaluate(point)); });
    }
    int64_t gap = 0;
    while (reached.contains(gap)) ++gap;
    ASSERT_EQ(footprint.visits(), reached.size()) << seed;
    ASSERT_EQ(footprint.first_gap(1000), gap) << seed;
    const int64_t count = *reached.rbegin() + 1;
    ASSERT_EQ(footprint.lies_within(count), *reached.begin() >= 0) << seed;
    ASSERT_FALSE(footprint.lies_within(count - 1)) << seed;
  }
}

TEST(Footprint, FindsTheOneElementThatTheBordersOfAHugeImageMiss) {
  constexpr int64_t kSide = 100'000;
  const Affine d0 = Affine::dim(0), d1 = Affine::dim(1);
  Footprint image;
  image.add((d0 + 1) * kSide + d1 + 1, {kSide - 2, kSide - 2});
  image.add(d0 * ((kSide - 1) * kSide) + d1, {2, kSide});
  image.add(d0 * kSide, {kSide});
  image.add(d0 * kSide + kSide - 1, {kSide - 2});
  EXPECT_EQ(image.first_gap(kSide * kSide), (kSide - 1) * kSide - 1);
  image.add((kSide - 1) * kSide - 1, {});
  EXPECT_EQ(image.first_gap(kSide * kSide), kSide * kSide);
}

TEST(Region, ItsRangesHoldEveryValueUnderItsGuards) {
  for (int seed = 0; seed < 1500; ++seed) {
    Draw draw(seed);
    const ir::Ints shape{draw.between(1, 9), draw.between(1, 9)};
    const Affine place = draw.index(2, seed % 2);
    const ir::Guard guard{{place, seed % 7 == 0}, {draw.index(2, 0)}};
    const bool is_inside = seed % 5 != 0;
    const Region region = Region(ir::bounds_of(shape)).where(guard, is_inside);
    const Affine e = floordiv(place, draw.between(1, 3)) * draw.between(-4, 4) + draw.index(2, 0);
    const auto [low, high] = region.range(e);
    for_each_point(shape, [&](const ir::Ints& point) {
      if (substitute(holds(guard), ir::to_affines(point)).is_true() != is_inside) return;
      EXPECT_TRUE(low <= e.evaluate(point) && e.evaluate(point) <= high) << seed;
    });
  }
}

}  // namespace
}  // namespace isoform::verify
