#include <gtest/gtest.h>

#include "ir/builder.h"
#include "ir/limits.h"
#include "isoform/error.h"

namespace isoform::ir {
namespace {

class Ops : public testing::Test {
 protected:
  Value ints(const Ints& values, Ints shape) {
    return b.add(kConstant, {}, {Tensor::of_ints(ElementType::I32, values).reshaped(shape)});
  }
  Value counting(const Ints& shape) { return ints(range(1, product(shape) + 1), shape); }
  Value number(int64_t value) { return ints({value}, {}); }
  Ints values(Value v) { return b.evaluate(v)->to_ints(); }

  Builder b;
};

TEST_F(Ops, EveryOpHasAMeaning) {
  for (const OpDef* op : all_ops()) {
    const bool is_given = op == &kArgument || op == &kConstant || op == &kResult;
    EXPECT_TRUE(is_given || (op->has(kOpaque) ? op->evaluate != nullptr : op->define != nullptr))
        << op->name;
    EXPECT_EQ(find_op(op->name), op);
  }
}

TEST_F(Ops, InteriorPaddingComesBeforeCropping) {
  EXPECT_EQ(values(b.pad(counting({2}), number(0), {-1}, {1}, {1})), (Ints{0, 2, 0}));
  EXPECT_EQ(values(b.pad(counting({0}), number(7), {1}, {1}, {3})), (Ints{7, 7}));
}

TEST_F(Ops, UnpackUndoesAPaddedPermutedPack) {
  const std::vector<Attribute> tiling{Ints{1, 0}, Ints{2, 1}, Ints{1, 0}};
  const Value packed = b.add(kPack, {counting({2, 3}), number(0)}, tiling);
  EXPECT_EQ(b.shape(packed), (Ints{2, 2, 2, 1}));
  EXPECT_EQ(values(packed), (Ints{1, 2, 4, 5, 3, 0, 6, 0}));
  EXPECT_EQ(values(b.add(kUnpack, {packed}, join(tiling, {Ints{2, 3}}))), range(1, 7));
}

TEST_F(Ops, DotsThatDifferOnlyInTheNamesOfSummedLabelsAreOneNode) {
  const Value x = counting({2, 3}), y = counting({3, 2});
  const Value trace = b.dot(x, y, {-1, -2}, {-2, -1}, ElementType::I32);
  EXPECT_EQ(b.dot(x, y, {-7, -3}, {-3, -7}, ElementType::I32), trace);
  EXPECT_EQ(values(trace), Ints{86});
}

TEST_F(Ops, IndicesAreClamped) {
  const Value x = counting({4});
  EXPECT_EQ(values(b.gather(x, ints({-3, 2, 9}, {3}), 0)), (Ints{1, 3, 4}));
  EXPECT_EQ(values(b.add(kDynamicUpdateSlice, {x, ints({8, 9}, {2}), number(5)})),
            (Ints{1, 2, 8, 9}));
}

TEST_F(Ops, ABodyOverScalarsMayGoThroughVectors) {
  Builder body;
  const auto vector = [&] { return body.reshape(body.argument({ElementType::I32, {}}), {1}); };
  const Value total = vector(), next = vector();
  const Value both = body.concatenate({total, body.apply(ScalarOp::Subtract, {total, next})}, 0);
  const Bodies subtract{make_body(body.finish({body.reshape(body.slice(both, {1}, {2}), {})}))};
  EXPECT_EQ(values(b.add_opaque(kFold, {counting({3}), number(0)}, {Ints{0}, subtract})[0]),
            Ints{-6});
}

TEST_F(Ops, ABodyOverScalarsHasALimit) {
  Builder body;
  Value total = body.argument({ElementType::I32, {}});
  const Value next = body.argument({ElementType::I32, {}});
  const auto fold = [&] {
    const Bodies bodies{make_body(body.finish({total}))};
    return b.add_opaque(kFold, {counting({1}), number(0)}, {Ints{0}, bodies})[0];
  };
  while (body.size() < kMaxScalarBodyOps) total = body.apply(ScalarOp::Add, {total, next});
  EXPECT_EQ(values(fold()), Ints{kMaxScalarBodyOps - 2});
  total = body.apply(ScalarOp::Add, {total, next});
  EXPECT_THROW(fold(), Error);
}

TEST_F(Ops, IllTypedOpsAreRefused) {
  const Value x = counting({2, 3});
  EXPECT_THROW(b.apply(ScalarOp::Add, {x, counting({3, 2})}), Error);
  EXPECT_THROW(b.apply(ScalarOp::Exponential, {x}), Error);
  EXPECT_THROW(b.transpose(x, {0, 0}), Error);
  EXPECT_THROW(b.slice(x, {0, 0}, {2, 4}), Error);
  EXPECT_THROW(b.reindex(x, {7}, {floordiv(Affine::dim(0), 3), mod(Affine::dim(0), 3)}), Error);
  EXPECT_THROW(b.broadcast(number(1), {kMaxElements, 2}, {}), Error);
  EXPECT_THROW(b.broadcast(number(1), Ints(kMaxRank + 1, 1), {}), Error);
}

TEST_F(Ops, ATypeRuleStatesItsConditionsOnSymbolicSizes) {
  const Affine size = Affine::symbol(0), limit = Affine::symbol(1);
  const std::vector<Attribute> attrs{Ints{0}, Affines{limit}, Ints{1}};
  Guard conditions;
  EXPECT_EQ(OpView(kSlice, {{ElementType::F32, {size}}}, attrs, &conditions).infer().shape,
            Affines{limit});
  EXPECT_EQ(conditions, (Guard{at_least(limit, 0), at_least(size, limit)}));
}

TEST(Source, AnErrorShowsItsPlaceInCharacters) {
  const Source source("a.rules", "\xEF\xBB\xBF# first\r\n\xC3\xA9\tx y\r\n");
  try {
    source.fail(source.text().find('y'), "what is this?", "a hint");
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(),
                 "a.rules:2:5: error: what is this?\n  \xC3\xA9 x y\n      ^\nnote: a hint");
  }
}

}  // namespace
}  // namespace isoform::ir
