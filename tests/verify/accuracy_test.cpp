#include <gmock/gmock.h>

#include "ir/builder.h"
#include "rules/dsl/rule.h"
#include "verify/accuracy/error.h"
#include "verify/accuracy/rule_test.h"

namespace isoform::verify {
namespace {

using testing::HasSubstr;

std::vector<const rules::Rule*> relaxed_rules() {
  std::vector<const rules::Rule*> relaxed;
  for (const rules::Rule& rule : rules::library()) {
    if (rule.numerics == Numerics::Relaxed) relaxed.push_back(&rule);
  }
  return relaxed;
}

class RelaxedRule : public testing::TestWithParam<const rules::Rule*> {};

TEST_P(RelaxedRule, IsAccurateInEachDirectionThatItMayBeUsedIn) {
  const RuleAccuracy accuracy = test_accuracy(*GetParam());
  EXPECT_EQ(name(accuracy.forwards), "passed") << accuracy.forward_failure;
  if (GetParam()->is_one_way) return;
  EXPECT_EQ(name(accuracy.backwards), "passed") << accuracy.backward_failure;
}

INSTANTIATE_TEST_SUITE_P(Library, RelaxedRule, testing::ValuesIn(relaxed_rules()),
                         [](const auto& info) { return std::string(info.param->identity()); });

RuleAccuracy accuracy_of(const std::string& body) {
  return test_accuracy(rules::parse_rules({"mine", "rule mine relaxed: " + body}).at(0));
}

TEST(AccuracyTest, FindsEachKindOfLoss) {
  const std::string chain =
      "dot(dot(a, b, [0, -1], [-1, 1], t), c, [0, -1], [-1, 1], t) => "
      "dot(a, dot(b, c, [0, -1], [-1, 1], t), [0, -1], [-1, 1], t)";
  const std::string sums =
      "reduce(subtract(x, y), splat(0), k, add) => "
      "subtract(reduce(x, splat(0), k, add), reduce(y, splat(0), k, add))";
  const std::string losers[] = {
      "add(add(x, y), z) => add(x, add(y, z))",
      "multiply(multiply(x, y), z) => multiply(x, multiply(y, z))",
      "multiply(subtract(x, y), z) => subtract(multiply(x, z), multiply(y, z))", sums, chain};
  for (const std::string& rule : losers) {
    EXPECT_THAT(accuracy_of(rule).forward_failure, HasSubstr("against f64")) << rule;
  }
  EXPECT_EQ(accuracy_of(chain + " when t == f32 assuming stable").forwards, Accuracy::Passed);
}

TEST(AccuracyTest, AReciprocalIsInexactOnWholeNumbers) {
  EXPECT_THAT(accuracy_of("divide(x, splat(c)) => multiply(x, divide(splat(1), splat(c))) "
                          "when is_normal(c) and is_normal(1 / c)")
                  .forward_failure,
              HasSubstr("on these whole numbers"));
}

TEST(AccuracyTest, TellsTheDirectionsApart) {
  const RuleAccuracy accuracy = accuracy_of(
      "subtract(multiply(x, x), multiply(y, y)) => multiply(subtract(x, y), add(x, y)) "
      "assuming finite(x) assuming finite(y)");
  EXPECT_EQ(accuracy.forwards, Accuracy::Passed) << accuracy.forward_failure;
  EXPECT_EQ(accuracy.backwards, Accuracy::Failed);
}

TEST(AccuracyTest, ARuleWithoutExamplesIsNotCalledAccurate) {
  EXPECT_EQ(accuracy_of("add(x, splat(0)) => x when element(x) == f64").forwards,
            Accuracy::Untested);
}

ir::Tensor vector_of(ElementType type, const std::vector<double>& values) {
  ir::Tensor tensor(ir::Type{type, {std::ssize(values)}});
  for (size_t k = 0; k < values.size(); ++k) tensor.set(k, ir::Scalar::of_float(type, values[k]));
  return tensor;
}

TEST(Deviation, IsTheLargestErrorOverTheLargestMagnitude) {
  const auto error = [](const std::vector<double>& got, const std::vector<double>& truth) {
    Deviation deviation;
    deviation.add(vector_of(ElementType::F32, got), vector_of(ElementType::F64, truth));
    return deviation.relative();
  };
  EXPECT_EQ(error({1, -8}, {3, -8}), 0.25);
  EXPECT_EQ(error({INFINITY, INFINITY, 7, 1}, {INFINITY, 1e300, NAN, 1}), 0);
  EXPECT_EQ(error({NAN, 1}, {INFINITY, 1}), INFINITY);
  EXPECT_EQ(error({INFINITY, 1}, {2, 1}), INFINITY);
}

TEST(TrueResults, RoundOnlyWhereTheProgramConverts) {
  ir::Builder b;
  const ir::Value x = b.argument({ElementType::F32, {1}});
  const ir::Value third = b.apply(ir::ScalarOp::Divide, {x, b.splat_like(x, 3)});
  const ir::Program program = b.finish({third, b.convert(third, ElementType::BF16)});
  const std::vector truths = true_results(program, {{vector_of(ElementType::F32, {1})}});
  EXPECT_EQ(truths[0].at(0).to_float(), 1.0 / 3);
  EXPECT_EQ(truths[1].at(0).to_float(), 0.333984375);
}

}  // namespace
}  // namespace isoform::verify
