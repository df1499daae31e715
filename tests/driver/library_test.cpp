// The library as a compiler engineer uses it from C++.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "isoform/isoform.h"
#include "isoform/properties.h"
#include "isoform/tensor.h"

namespace isoform {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor floats(Builder& b, Shape shape) { return argument(b, {ElementType::F32, std::move(shape)}); }

template <class T = float>
std::vector<T> elements_of(const Tensor& x) {
  const Array result = finish({x}).interpret({})[0];
  return {result.values<T>().begin(), result.values<T>().end()};
}

TEST(Formulas, MeanWhatTheyDoInNumPy) {
  Builder b;
  const Tensor x = constant(b, {{2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6}});
  const Tensor row = constant(b, {{3}, std::vector<float>{1, 0, -1}});
  EXPECT_THAT(elements_of(2 * x - row / 0.5), ElementsAre(0, 4, 8, 6, 10, 14));
  EXPECT_THAT(elements_of(x - mean(x, {-1}, true)), ElementsAre(-1, 0, 1, -1, 0, 1));
  EXPECT_THAT(elements_of(select((x > 2) & (x != 5), -x, 0)), ElementsAre(0, 0, -3, -4, 0, -6));
  EXPECT_THAT(elements_of(matmul(x, row)), ElementsAre(-2, -2));
  EXPECT_THAT(elements_of(einsum("ik,jk->ij", {x, x})), ElementsAre(14, 32, 32, 77));
  EXPECT_THAT(elements_of(amax(clamp(2, transpose(x, {1, 0}), 5), {1})), ElementsAre(4, 5, 5));
  EXPECT_THAT(elements_of(pad(reverse(slice(row, {1}, {3}), {0}), 7, {1}, {0})),
              ElementsAre(7, -1, 0));
  EXPECT_THAT(
      elements_of(gather(concatenate({row, row}, 0), iota(b, {ElementType::I32, {2}}, 0) * 5, 0)),
      ElementsAre(1, -1));
  EXPECT_THAT(elements_of(pack(row, {0}, {2})), ElementsAre(1, 0, -1, 0));
  EXPECT_THAT(elements_of(unpack(pack(x, {1}, {2}), {1}, {2, 3})), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(elements_of(softmax(broadcast_to(row, {2, 3}), 0)), ::testing::Each(0.5));
  EXPECT_THAT(
      elements_of(convolution(reshape(x, {1, 6, 1}), reshape(row, {3, 1, 1}), {.stride = {3}})),
      ElementsAre(-2, -2));
}

TEST(Formulas, TakeOnlyNumbersThatAnIntegerTypeHolds) {
  Builder b;
  const Tensor wide = iota(b, {ElementType::I64, {1}}, 0), bytes = convert(wide, ElementType::U8);
  EXPECT_THAT(elements_of<int64_t>(wide + 9'007'199'254'740'993),
              ElementsAre(9'007'199'254'740'993));
  EXPECT_THAT([&] { wide * 0.5; }, ThrowsMessage<Error>(HasSubstr("0.5 is not a value of i64")));
  EXPECT_THROW(bytes + 256, Error);
  EXPECT_THROW(bytes + -1, Error);
}

TEST(Formulas, MixWithCallsByNameButNotAcrossBuilders) {
  Builder b, other;
  const Tensor x = floats(b, {4});
  EXPECT_EQ(Tensor(b, b.op("cbrt", {x.value()})).shape(), Shape{4});
  EXPECT_THAT([&] { x + floats(other, {4}); },
              ThrowsMessage<Error>(HasSubstr("different builders")));
  EXPECT_THAT([&] { x + floats(b, {3}); }, ThrowsMessage<Error>(HasSubstr("do not broadcast")));
}

TEST(Equal, NamesTheNumericsOfItsProof) {
  Builder b;
  const Tensor x = floats(b, {4, 5}), y = floats(b, {5, 6}), z = floats(b, {6, 3});
  const Program left = finish({matmul(matmul(x, y), z)}), right = finish({matmul(x, matmul(y, z))});
  const Equivalence relaxed = equal(left, right);
  EXPECT_EQ(relaxed.verdict, Verdict::Proved);
  EXPECT_EQ(relaxed.numerics, Numerics::Relaxed);

  const Equivalence strict = equal(left, right, {.numerics = Numerics::Strict});
  ASSERT_EQ(strict.verdict, Verdict::Refuted);
  EXPECT_TRUE(properties::mismatch(left.interpret(strict.inputs), right.interpret(strict.inputs)));
}

TEST(OwnCost, DecidesTheFormAndIsScoredByItsRegret) {
  Builder b;
  const Tensor x = floats(b, {32, 32}), y = floats(b, {32, 32}), v = floats(b, {32, 1});
  const Program program = finish({matmul(x, matmul(y, v))});
  const auto squares = [](const Program& form) {
    return static_cast<double>(form.text().find("-> tensor<32x32xf32>") != std::string::npos);
  };
  const Options own{.assume_in_range = true, .cost = [](const PricedOperation& op) {
                      return op.type.count() == 32 ? 1 : 1e-3;
                    }};
  EXPECT_EQ(squares(optimize(program).program), 0);
  EXPECT_EQ(squares(optimize(program, own).program), 1);

  const Timing likes_squares{.measure = [&](const Program& form) { return 3 - 2 * squares(form); }};
  const auto result = nlohmann::json::parse(score({program}, own, likes_squares));
  EXPECT_EQ(result["own"]["regret"], 0);
  EXPECT_EQ(result["built_in"]["regret"], 2);
  EXPECT_GT(result["own"]["rank_correlation"], 0.5);
  EXPECT_LT(result["built_in"]["rank_correlation"], 0);
}

TEST(Prove, GivesAVerdictForEachRule) {
  const std::vector<RuleProof> proofs = prove({"mine", R"(
    rule right strict: abs(abs(x)) => abs(x)
    rule wrong strict: abs(x) => x)"},
                                              {.cache = false});
  ASSERT_EQ(proofs.size(), 2);
  EXPECT_EQ(proofs[0].verdict, Verdict::Proved);
  EXPECT_EQ(proofs[1].verdict, Verdict::Refuted);
}

TEST(Properties, ShrinkAFailureToTheOpThatCausesIt) {
  const auto has_no_pad = [](const properties::Case& given) {
    if (given.program.text().find("stablehlo.pad") != std::string::npos)
      throw std::runtime_error("a pad");
    return std::nullopt;
  };
  const properties::Outcome outcome =
      properties::check(has_no_pad, {.ops = {"pad", "add", "dot", "slice"}});
  ASSERT_FALSE(outcome.passed());
  EXPECT_THAT(outcome.message, HasSubstr("a pad"));
  EXPECT_EQ(nlohmann::json::parse(
                optimize(outcome.failure->program, {.optimize = false}).report)["ops"]["before"],
            1);
  EXPECT_LE(outcome.failure->arguments[0].type().count(), 8);
  EXPECT_TRUE(properties::check(has_no_pad, {.ops = {"add", "dot", "slice"}}, 20).passed());
}

}  // namespace
}  // namespace isoform
