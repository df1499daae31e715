#include "driver/optimize.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "extract/tensor/choices.h"
#include "ir/builder.h"
#include "ir/interpreter.h"
#include "rules/dsl/rewrites.h"

namespace isoform::driver {
namespace {

using extract::Audience;
using ir::ScalarOp;
using ir::Value;

constexpr ElementType kF32 = ElementType::F32;
constexpr ElementType kI32 = ElementType::I32;

Value matmul(ir::Builder& b, Value x, Value y) {
  return b.dot(x, y, {0, -1}, {-1, 1}, b.element(x));
}

/// (A B) v. On small whole numbers, every order gives the same bits.
ir::Program matrix_chain() {
  ir::Builder b;
  const Value x = b.argument({kF32, {96, 80}});
  const Value y = b.argument({kF32, {112, 80}});
  const Value v = b.argument({kF32, {112, 1}});
  return b.finish({matmul(b, matmul(b, x, b.transpose(y, {1, 0})), v)});
}

std::vector<ir::Tensor> results_on_sample(const ir::Program& program) {
  std::vector<ir::Tensor> arguments;
  int64_t seed = 0;
  for (const ir::Type& type : program.argument_types()) {
    ir::Tensor& tensor = arguments.emplace_back(type);
    for (int64_t i = 0; i < type.count(); ++i) {
      tensor.set(i, ir::Scalar::of_int(type.element, ++seed * 7 % 11 - 5));
    }
  }
  return ir::interpret(program, arguments);
}

int64_t count(const ir::Program& program, const ir::OpDef& op) {
  return std::ranges::count(program.nodes(), &op, &ir::Node::op);
}

/// With the given rules and no others.
OptimizeOptions only(const std::string& rules) {
  OptimizeOptions options{.pricing = {.audience = Audience::StableHlo},
                          .rules = rules::parse_rules(Source("test.rules", rules))};
  for (const rules::Rule& rule : rules::library()) options.disabled_rules.push_back(rule.name);
  return options;
}

TEST(Optimize, ReordersAMatrixChainWithEveryStepProved) {
  for (const Audience audience : {Audience::OwnKernels, Audience::StableHlo}) {
    const Optimized result = optimize(matrix_chain(), {.pricing = {.audience = audience}});
    EXPECT_LT(result.cost_after, result.cost_before / 2);
    EXPECT_EQ(results_on_sample(result.program), results_on_sample(matrix_chain()));
    ASSERT_FALSE(result.steps.empty());
    for (const ir::Step& step : result.steps) EXPECT_EQ(step.verdict, ir::Verdict::Proved);
  }
}

TEST(Optimize, TheStepsTurnTheInputIntoTheOutputAndNoOtherProgram) {
  const ir::Program input = matrix_chain();
  const std::vector<rules::Rewrite> rewrites = rules::make_rewrites(rules::library(), {}, {});
  const rules::Saturation saturation = rules::saturate(input, rewrites);
  const rules::Derivation derivation =
      saturation.derive(extract::promising_choices(saturation.alternatives(), {}).front());
  ASSERT_NE(derivation.output, input);
  EXPECT_NO_THROW(rules::replay(input, derivation));

  rules::Derivation without_steps = derivation;
  without_steps.steps.clear();
  ir::Builder b;
  ir::Values arguments;
  for (const ir::Type& type : input.argument_types()) arguments.push_back(b.argument(type));
  without_steps.places = b.finish({});
  EXPECT_THROW(rules::replay(input, without_steps), CheckFailed);

  rules::Derivation negated = derivation;
  negated.output = b.finish({b.apply(ScalarOp::Negate, b.call(derivation.output, arguments))});
  EXPECT_THROW(rules::replay(input, negated), CheckFailed);
}

TEST(Optimize, AWrongRuleIsCaughtAndNamed) {
  ir::Builder b;
  const Value x = b.argument({kI32, {64}});
  const Value y = b.argument({kI32, {64}});
  const ir::Program input =
      b.finish({b.apply(ScalarOp::Negate, {b.apply(ScalarOp::Subtract, {x, y})})});
  const std::string rule = "rule flip strict:\n  negate(subtract(x, y)) => subtract";
  EXPECT_EQ(optimize(input, only(rule + "(y, x)")).steps.size(), 1);
  try {
    optimize(input, only(rule + "(x, y)"));
    FAIL() << "the wrong rule went through";
  } catch (const CheckFailed& error) {
    EXPECT_NE(std::string(error.what()).find("'flip'"), std::string::npos) << error.what();
  }
}

TEST(Optimize, TakesACostlierStepToReachACheaperForm) {
  const std::string costlier = "rule spread strict:\n  not(and(x, y)) => or(not(x), not(y))\n";
  const std::string cheaper = "rule cancel strict:\n  not(not(x)) => x\n";
  const auto inverted = [](ir::Builder& b, Value x) { return b.apply(ScalarOp::Not, {x}); };
  ir::Builder b;
  const Value x = inverted(b, b.argument({kI32, {4096}}));
  const Value y = inverted(b, b.argument({kI32, {4096}}));
  const ir::Program input = b.finish({inverted(b, b.apply(ScalarOp::And, {x, y}))});

  EXPECT_EQ(optimize(input, only(costlier)).program, input);
  EXPECT_EQ(optimize(input, only(cheaper)).program, input);
  const ir::Program output = optimize(input, only(costlier + cheaper)).program;
  EXPECT_EQ(output.size(), output.argument_count() + 1);
  EXPECT_EQ(count(output, ir::elementwise(ScalarOp::Or)), 1);
}

TEST(Optimize, AStepThatCannotBeProvedIsLeftOutUnlessItsRuleIsAllowed) {
  ir::Builder b;
  const auto apply = [&](ScalarOp op, Value x) { return b.apply(op, {x}); };
  const Value x = b.argument({ElementType::F64, {64}});
  const Value size = apply(ScalarOp::Abs, apply(ScalarOp::Erfc, x));
  const ir::Program input = b.finish({apply(ScalarOp::Negate, apply(ScalarOp::Negate, size))});
  // The first is true, but the prover does not look inside the math functions.
  OptimizeOptions options = only(
      "rule positive strict:\n  abs(erfc(x)) => erfc(x)\n"
      "rule twice strict:\n  negate(negate(x)) => x\n");

  const Optimized careful = optimize(input, options);
  ASSERT_EQ(careful.left_out.size(), 1);
  EXPECT_EQ(careful.left_out[0].rule, "positive");
  EXPECT_EQ(careful.program, b.finish({size}));

  options.unproved_rules = {"positive"};
  const Optimized trusting = optimize(input, options);
  EXPECT_EQ(count(trusting.program, ir::elementwise(ScalarOp::Abs)), 0);
  EXPECT_EQ(std::ranges::count(trusting.steps, ir::Verdict::Unknown, &ir::Step::verdict), 1);
}

TEST(Optimize, RewritesTheBodiesOfBranches) {
  ir::Builder body;
  const Value twice = body.transpose(body.transpose(body.argument({kF32, {8, 6}}), {1, 0}), {1, 0});
  const ir::Bodies branches = {ir::make_body(body.finish({body.apply(ScalarOp::Abs, {twice})}))};
  ir::Builder b;
  const ir::Values operands = {b.argument({kI32, {}}), b.argument({kF32, {8, 6}})};
  const ir::Program input = b.finish(b.add_opaque(ir::kCase, operands, {branches}));

  const Optimized result = optimize(input, {.pricing = {.audience = Audience::StableHlo}});
  EXPECT_EQ(count(*result.program[2].bodies()[0], ir::kTranspose), 0);
  EXPECT_EQ(results_on_sample(result.program), results_on_sample(input));
  EXPECT_LT(result.cost_after, result.cost_before);
}

TEST(Optimize, AnyExtractionGivesTheSameValues) {
  const std::vector<rules::Rewrite> rewrites = rules::make_rewrites(rules::library(), {}, {});
  const rules::Saturation saturation = rules::saturate(matrix_chain(), rewrites);
  std::set<std::string> programs;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    const rules::Derivation derivation =
        saturation.derive(extract::random_choice(saturation.alternatives(), seed));
    EXPECT_NO_THROW(rules::replay(matrix_chain(), derivation));
    EXPECT_EQ(results_on_sample(derivation.output), results_on_sample(matrix_chain()));
    programs.insert(derivation.output.str());
  }
  EXPECT_GT(programs.size(), 1);
}

TEST(Optimize, TheDumpedGraphCanBeExtractedAgain) {
  const Optimized result = optimize(
      matrix_chain(), {.pricing = {.audience = Audience::StableHlo, .checks_premises = false},
                       .dump_egraph = true});
  const extract::NamedGraph named = extract::parse_graph(Source("dump", result.egraph_json));
  EXPECT_NEAR(extract::extract(named.graph).cost, 1e9 * result.cost_after, 0.1);
}

TEST(Optimize, RefusesToDisableAnUnknownRule) {
  EXPECT_THROW(optimize(matrix_chain(), {.disabled_rules = {"no_such_rule"}}), Error);
}

}  // namespace
}  // namespace isoform::driver
