#include "verify/validate.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ir/builder.h"
#include "ir/ops/winograd.h"
#include "verify/affine.h"

namespace isoform::verify {
namespace {

using ir::Ints;
using ir::Value;
using ir::Verdict;
using enum ir::ScalarOp;
using enum ElementType;
using enum Numerics;

/// Builds the two sides of a step.
class Claim : public ir::Builder {
 public:
  Value input(Ints shape, ElementType type = F32) {
    assumed_.push_back(ir::ValueRange::any(type));
    return argument({type, std::move(shape)});
  }
  Value input_within(Ints shape, double low, double high) {
    assumed_.push_back({ir::Scalar::of_float(F32, low), ir::Scalar::of_float(F32, high), false});
    return argument({F32, std::move(shape)});
  }
  Value number(double value) { return scalar(ir::Scalar::of_float(F32, value)); }
  Value with(ir::ScalarOp op, Value x, double c) { return apply(op, {x, splat_like(x, c)}); }
  Value matmul(Value a, Value b) { return dot(a, b, {0, -1}, {-1, 1}, element(a)); }
  Value conv(Value x, Value w, int64_t padding) {
    return convolution(x, w, {.low = {padding, padding}, .high = {padding, padding}}, 1, F32);
  }

  Proof check(Value left, Value right, Numerics numerics = Strict) const {
    return validate({.numerics = numerics, .claim = finish({left, right}), .assumed = assumed_});
  }

 private:
  std::vector<ir::ValueRange> assumed_;
};

#define EXPECT_VERDICT(expected, ...)                            \
  do {                                                           \
    const Proof proof = c.check(__VA_ARGS__);                    \
    EXPECT_EQ(proof.verdict, Verdict::expected) << proof.detail; \
  } while (false)

TEST(Validate, DataMovementIsComparedByIndex) {
  Claim c;
  const Value x = c.input({35, 33, 26}), v = c.input({});
  EXPECT_VERDICT(Proved, c.reshape(c.reshape(x, {77, 390}), {91, 10, 33}),
                 c.reshape(x, {91, 10, 33}));
  EXPECT_VERDICT(Refuted, c.reshape(c.transpose(x, {1, 0, 2}), {35, 33, 26}), x);
  const Value wide = c.pad(x, v, {0, 2, 0}, {0, 1, 0}, {0, 1, 0});
  EXPECT_VERDICT(Proved, c.slice_axis(wide, 1, 2, 67, 2), x);
  EXPECT_VERDICT(Refuted, c.slice_axis(wide, 1, 3, 68, 2), x);
  EXPECT_VERDICT(Refuted, wide, x);
}

TEST(Validate, OneWrongElementOfALargeTensorIsFound) {
  Claim c;
  const Value x = c.input({1000, 300});
  const auto rows = [&](int64_t begin, int64_t end) { return c.slice_axis(x, 0, begin, end); };
  EXPECT_VERDICT(Proved, c.concatenate({rows(0, 617), rows(617, 618), rows(618, 1000)}, 0), x);
  EXPECT_VERDICT(Refuted, c.concatenate({rows(0, 617), rows(616, 617), rows(618, 1000)}, 0), x);
}

TEST(Validate, StrictKeepsEveryBit) {
  Claim c;
  const Value x = c.input({8}), y = c.input({8});
  EXPECT_VERDICT(Proved, c.with(Add, x, -0.0), x);
  EXPECT_VERDICT(Refuted, c.with(Add, x, 0.0), x);
  EXPECT_VERDICT(Proved, c.with(Divide, x, 4), c.with(Multiply, x, 0.25));
  EXPECT_VERDICT(Refuted, c.with(Divide, x, 3), c.with(Multiply, x, 1.0 / 3));
  EXPECT_VERDICT(Proved, c.with(Multiply, x, 2), c.apply(Add, {x, x}));
  EXPECT_VERDICT(Proved, c.apply(Multiply, {c.apply(Negate, {x}), y}),
                 c.apply(Negate, {c.apply(Multiply, {y, x})}));
  EXPECT_VERDICT(Proved, c.convert(c.convert(x, F64), F32), x);
  EXPECT_VERDICT(Refuted, c.convert(c.convert(x, BF16), F32), x);
}

TEST(Validate, RelaxedKeepsNanAndInfinity) {
  Claim c;
  const Value x = c.input({8}), y = c.input({8}), finite = c.input_within({8}, -5, 5);
  EXPECT_VERDICT(Proved, c.with(Add, x, 0.0), x, Relaxed);
  EXPECT_VERDICT(Proved, c.with(Divide, x, 3), c.with(Multiply, x, 1.0 / 3), Relaxed);
  EXPECT_VERDICT(Refuted, c.with(Divide, x, 3), c.with(Multiply, x, 0.3), Relaxed);
  EXPECT_VERDICT(Refuted, c.apply(Subtract, {c.apply(Add, {x, y}), y}), x, Relaxed);
  EXPECT_VERDICT(Refuted, c.with(Multiply, x, 0), c.splat_like(x, 0), Relaxed);
  EXPECT_VERDICT(Proved, c.with(Multiply, finite, 0), c.splat_like(x, 0), Relaxed);
  EXPECT_VERDICT(Refuted, c.convert(c.convert(x, BF16), F32), x, Relaxed);
}

TEST(Validate, RangesTellTheZerosApart) {
  Claim c;
  const Value plus = c.input_within({8}, 0.0, 6), minus = c.input_within({8}, -0.0, 6);
  EXPECT_VERDICT(Proved, c.with(Maximum, plus, 0), plus);
  EXPECT_VERDICT(Refuted, c.with(Maximum, minus, 0), minus);
}

TEST(Validate, ContractionsRegroupOnlyWhenRelaxed) {
  Claim c;
  const Value a = c.input({4, 6}), b = c.input({6, 6}), d = c.input({6, 6});
  const Value left = c.matmul(c.matmul(a, b), d), right = c.matmul(a, c.matmul(b, d));
  EXPECT_VERDICT(Proved, left, right, Relaxed);
  EXPECT_NE(c.check(left, right, Strict).verdict, Verdict::Proved);
  EXPECT_VERDICT(Refuted, left, c.matmul(a, c.matmul(d, b)), Relaxed);
  EXPECT_VERDICT(Proved, c.apply(Add, {c.matmul(a, b), c.matmul(a, d)}),
                 c.matmul(a, c.apply(Add, {b, d})), Relaxed);
  EXPECT_VERDICT(Proved, c.matmul(c.concatenate({a, a}, 1), c.concatenate({b, d}, 0)),
                 c.apply(Add, {c.matmul(a, b), c.matmul(a, d)}), Relaxed);
}

TEST(Validate, ATiledDotNeedsZerosOnBothSides) {
  Claim c;
  const Value a = c.input({13, 15}), b = c.input({15, 21});
  const auto tiled = [&](double fill) {
    const Value x = c.add(ir::kPack, {a, c.number(0)}, {Ints{0, 1}, Ints{6, 4}, Ints{0, 1}});
    const Value y = c.add(ir::kPack, {b, c.number(fill)}, {Ints{1, 0}, Ints{16, 4}, Ints{1, 0}});
    return c.add(ir::kUnpack, {c.dot(x, y, {0, -1, 2, -2}, {1, -1, 3, -2}, F32)},
                 {Ints{0, 1}, Ints{6, 16}, Ints{0, 1}, Ints{13, 21}});
  };
  EXPECT_VERDICT(Proved, c.matmul(a, b), tiled(0));
  EXPECT_VERDICT(Refuted, c.matmul(a, b), tiled(INFINITY));
}

TEST(Validate, AScaleEntersAPaddedConvolutionOnlyIfItIsFinite) {
  Claim c;
  const Value x = c.input({1, 6, 6, 4}), w = c.input({3, 3, 4, 5});
  for (const bool is_finite : {true, false}) {
    const Value s = is_finite ? c.input_within({4}, -9, 9) : c.input({4});
    const Value left = c.conv(c.apply(Multiply, {x, c.broadcast(s, c.shape(x), {3})}), w, 3);
    const Value right = c.conv(x, c.apply(Multiply, {w, c.broadcast(s, c.shape(w), {2})}), 3);
    EXPECT_EQ(c.check(left, right, Relaxed).verdict,
              is_finite ? Verdict::Proved : Verdict::Refuted);
  }
}

TEST(Validate, ASmallKernelJoinsALargeOneAtItsCentre) {
  Claim c;
  const Value x = c.input({1, 5, 5, 2}), w = c.input({3, 3, 2, 2}), u = c.input({1, 1, 2, 2});
  const Value apart = c.apply(Add, {c.conv(x, w, 1), c.conv(x, u, 0)});
  const auto joined = [&](const Ints& low, const Ints& high) {
    return c.conv(x, c.apply(Add, {w, c.pad(u, c.number(0), low, high)}), 1);
  };
  EXPECT_VERDICT(Proved, apart, joined({1, 1, 0, 0}, {1, 1, 0, 0}), Relaxed);
  EXPECT_VERDICT(Refuted, apart, joined({0, 1, 0, 0}, {2, 1, 0, 0}), Relaxed);
}

TEST(Validate, WinogradIsAPolynomialIdentity) {
  for (const auto& [size, features] : {std::pair(56, 64), std::pair(7, 512), std::pair(13, 3)}) {
    Claim c;
    const Value x = c.input({1, size, size, features}), w = c.input({3, 3, features, features});
    const auto winograd = [&](Ints low, int64_t n) {
      const Value tiles = c.add(ir::kWinogradInput, {x}, {low, Ints(2, (n + 1) / 2)});
      const Value products =
          c.dot(tiles, c.add(ir::kWinogradFilter, {w}), {0, 1, 2, 3, 4, -1}, {2, 3, -1, 5}, F32);
      return c.add(ir::kWinogradOutput, {products}, {Ints{n, n}});
    };
    EXPECT_VERDICT(Proved, c.conv(x, w, 1), winograd({1, 1}, size), Relaxed);
    if (features == 3) {
      EXPECT_VERDICT(Refuted, c.conv(x, w, 1), winograd({1, 0}, size), Relaxed);
    }
  }
}

TEST(Validate, PaddingMergesIntoAPoolOnlyWithTheInitialValue) {
  Claim c;
  const Value x = c.input({9, 9}), lowest = c.number(-INFINITY);
  const auto padded = [&](Value fill) {
    return c.reduce_window(c.pad(x, fill, {1, 1}, {1, 1}), lowest, {3, 3}, {}, Maximum);
  };
  const Value merged = c.reduce_window(x, lowest, {3, 3}, {.low = {1, 1}, .high = {1, 1}}, Maximum);
  EXPECT_VERDICT(Proved, padded(lowest), merged);
  EXPECT_VERDICT(Refuted, padded(c.number(0)), merged);
}

TEST(Validate, ConstantIndicesAreLookedUp) {
  Claim c;
  const Value x = c.input({9, 4});
  const auto take = [&](const Ints& rows) {
    return c.gather(x, c.constant(ir::Tensor::of_ints(I32, rows)), 0);
  };
  EXPECT_VERDICT(Proved, take({2, 5, 80}), c.slice_axis(x, 0, 2, 9, 3));
  EXPECT_VERDICT(Refuted, take({2, 5, 7}), c.slice_axis(x, 0, 2, 9, 3));
}

TEST(Validate, IndicesThatCountAreFollowedUntilTheyWrap) {
  Claim c;
  const Value x = c.input({200});
  const auto backwards = [&](ElementType type) {
    return c.gather(x, c.reverse(c.iota({type, {200}}, 0), {0}), 0);
  };
  EXPECT_VERDICT(Proved, c.reduce(backwards(U8), {0}, Add), c.reduce(x, {0}, Add));
  EXPECT_VERDICT(Refuted, c.reduce(backwards(I8), {0}, Add), c.reduce(x, {0}, Add));
}

TEST(Validate, AFoldIsRecomputed) {
  Claim c;
  const auto list = [&](const Ints& values) { return c.constant(ir::Tensor::of_ints(I8, values)); };
  EXPECT_VERDICT(Proved, c.apply(Add, {list({1, 127}), list({2, 1})}), list({3, -128}));
  EXPECT_VERDICT(Refuted, c.apply(Add, {list({1, 127}), list({2, 1})}), list({3, 127}));
  const Value huge = c.splat(ir::Scalar::of_float(F32, 2), {1 << 16, 1 << 16});
  EXPECT_VERDICT(Proved, c.with(Add, huge, 1), c.splat_like(huge, 3));
}

TEST(CompareMaps, FloorDivisionIsNotTruncation) {
  const ir::Affine d = ir::Affine::dim(0);
  const auto compare = [](ir::Affine a, ir::Affine b) {
    return compare_maps({1, 0, {a}}, {1, 0, {b}});
  };
  EXPECT_EQ(compare(floordiv(d, 2) + floordiv(d + 1, 2), d).verdict, Verdict::Proved);
  const MapComparison found = compare(floordiv(-d, 2), -floordiv(d, 2));
  ASSERT_EQ(found.verdict, Verdict::Refuted);
  EXPECT_NE(found.dims[0] % 2, 0);
}

}  // namespace
}  // namespace isoform::verify
