#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/interpreter.h"
#include "ir/ops/ops.h"
#include "rules/dsl/rewrites.h"
#include "rules/graph/saturate.h"
#include "tests/rules/dsl/examples.h"

namespace isoform::rules {
namespace {

/// One element to a vector, so that small examples fill the target's tiles.
const ir::Target kNarrowTarget{.vector_bytes = 1};

/// With the analyses' own merges banned, whatever changes is the rule's doing.
Saturation saturate_with(const Rule& rule, const ir::Program& program) {
  const Bans bans{.rules = {std::string(kFoldRule), std::string(kIndexMapRule)}};
  return saturate(program, make_rewrites(rule, kNarrowTarget), {.iterations = 1}, bans);
}

bool has_fired(const Saturation& saturation) {
  return std::ranges::any_of(saturation.statistics().rules,
                             [](const auto& rule) { return rule.applied > 0; });
}

bool elements_agree(ir::Scalar a, ir::Scalar b, Numerics numerics) {
  if (a == b || !ir::is_float(a.type)) return a == b;
  const double x = a.to_float(), y = b.to_float();
  if (numerics == Numerics::Strict) return std::isnan(x) && std::isnan(y);
  if (!std::isfinite(x) || !std::isfinite(y)) return !std::isfinite(x) && !std::isfinite(y);
  return std::abs(x - y) <= (ir::byte_size(a.type) == 2 ? 1e-2 : 1e-5) * (1 + std::abs(x));
}

testing::AssertionResult agrees(const Example& example, const ir::Program& other,
                                Numerics numerics) {
  const std::vector<ir::Tensor> wanted = interpret(example.left, example.arguments);
  const std::vector<ir::Tensor> got = interpret(other, example.arguments);
  for (size_t k = 0; k < wanted.size(); ++k) {
    bool is_same = wanted[k].type() == got[k].type();
    for (int64_t i = 0; is_same && i < wanted[k].type().count(); ++i) {
      is_same = elements_agree(wanted[k].at(i), got[k].at(i), numerics);
    }
    if (!is_same) {
      return testing::AssertionFailure() << example.left.str() << "differs from\n" << other.str();
    }
  }
  return testing::AssertionSuccess();
}

bool uses_class(const ir::Alternatives& graph, const ir::Node& node, ir::Value cls) {
  return std::ranges::any_of(node.operands, [&](ir::Value operand) {
    return operand == cls || uses_class(graph, graph.classes[operand].nodes[0], cls);
  });
}

/// Each form that the e-graph holds for a result must have the left side's value.
void expect_forms_agree(const Example& example, const Saturation& saturation, Numerics numerics) {
  const ir::Alternatives& graph = saturation.alternatives();
  for (const ir::Value result : graph.results) {
    ir::Choice choice(graph.classes.size(), 0);
    for (const ir::Node& node : graph.classes[result].nodes) {
      if (!uses_class(graph, node, result)) {
        const Derivation derivation = saturation.derive(choice);
        EXPECT_TRUE(agrees(example, derivation.output, numerics));
        EXPECT_NO_THROW(replay(example.left, derivation));
      }
      ++choice[result];
    }
  }
}

class EveryRule : public testing::TestWithParam<size_t> {
 protected:
  const Rule& rule = library()[GetParam()];
};

TEST_P(EveryRule, FiresOnRandomExamplesAndKeepsTheirValues) {
  Examples examples(rule);
  // An example may leave the rule nothing to do, as when it is all constants.
  for (int count = 0, fired = 0; fired < 10; ++count) {
    const std::optional<Example> example = examples.next(100'000);
    ASSERT_TRUE(example) << "no example meets its conditions";
    ASSERT_TRUE(example->right) << "the right side is invalid for\n" << example->left.str();
    ASSERT_TRUE(agrees(*example, *example->right, rule.numerics));
    const Saturation saturation = saturate_with(rule, example->left);
    fired += has_fired(saturation) ? 1 : 0;
    expect_forms_agree(*example, saturation, rule.numerics);
    ASSERT_LT(count, 500) << "it does not fire on\n" << example->left.str();
  }
}

TEST_P(EveryRule, KeepsTheValuesOfExamplesThatIgnoreItsConditions) {
  Rule unguarded = rule;
  unguarded.conditions.clear();
  unguarded.right = unguarded.left;
  Examples examples(unguarded);
  for (int count = 0; count < 10; ++count) {
    const std::optional<Example> example = examples.next(100'000);
    ASSERT_TRUE(example);
    expect_forms_agree(*example, saturate_with(rule, example->left), rule.numerics);
  }
}

INSTANTIATE_TEST_SUITE_P(Library, EveryRule, testing::Range<size_t>(0, library().size()),
                         [](const auto& info) {
                           const Rule& rule = library()[info.param];
                           return std::string(rule.identity()) +
                                  (rule.is_reversed ? "_reversed" : "");
                         });

TEST(Library, RulesHaveDistinctNamesAndSayWhatTheyDo) {
  std::set<std::string> names;
  for (const Rule& rule : library()) {
    EXPECT_TRUE(names.insert(rule.name).second) << rule.name;
    EXPECT_FALSE(rule.comment.empty()) << rule.name;
  }
  EXPECT_GE(names.size(), 120);
}

ir::Type f32(ir::Ints shape) { return {ElementType::F32, std::move(shape)}; }
ir::Type i32(ir::Ints shape) { return {ElementType::I32, std::move(shape)}; }

/// A rule fires on `expression` with `yes` in place of its `@`, and not with `no`.
struct Twins {
  std::string rule;
  std::string expression;
  std::string yes, no;
  std::vector<ir::Type> types;
};

const Twins kTwins[] = {
    // clang-format off
    {"plus_negative_zero", "add(x, splat(@))", "-0.0", "0", {f32({4})}},
    {"integer_times_zero", "multiply(convert(x, @), splat(0))", "i8", "f32", {i32({4})}},
    {"add_then_subtract", "subtract(add(convert(x, @), convert(y, @)), convert(y, @))", "i8", "f32", {i32({4}), i32({4})}},
    {"over_constant", "divide(x, splat(@))", "4", "1.7014118346046923e38", {f32({4})}},
    {"two_scales", "multiply(multiply(x, splat(@)), splat(1e30))", "4", "1099511627776", {f32({4})}},
    {"convert_through_wider_float", "convert(convert(x, @), f32)", "f64", "bf16", {f32({4})}},
    {"convert_through_wider_integer", "convert(convert(x, @), i64)", "i32", "ui32", {{ElementType::I8, {4}}}},
    {"divide_by_power_of_two", "divide(maximum(x, splat(@)), splat(4))", "0", "-1", {i32({4})}},
    {"remainder_by_power_of_two", "remainder(maximum(x, splat(0)), splat(@))", "8", "6", {i32({4})}},
    {"crossed_bounds", "clamp(splat(5), convert(x, @), splat(3))", "i8", "f32", {i32({4})}},
    {"idle_max", "maximum(maximum(x, splat(@)), splat(0))", "0", "-0.0", {f32({4})}},
    {"not_less", "not(compare(convert(x, @), convert(y, @), LT))", "i8", "f16", {f32({4}), f32({4})}},
    {"equal_to_self", "compare(convert(x, @), convert(x, @), EQ)", "i8", "f16", {f32({4})}},
    {"two_pads", "pad(pad(x, splat(0), 1, 1, 0), splat(@), 2, 0, 0)", "0", "9", {f32({4})}},
    {"two_pads", "pad(pad(x, splat(0), @, 0, 0), splat(0), 1, 0, 0)", "1", "-1", {f32({4})}},
    {"pad_of_nothing", "pad(x, splat(0), 0, 0, @)", "[3, 0]", "[0, 3]", {f32({1, 4})}},
    {"adjacent_slices", "concatenate(y, slice(x, 0, 2, 1), slice(x, @, 6, 1), 0)", "2", "3", {f32({3}), f32({8})}},
    {"slice_skips_last", "slice(concatenate(x, y, z, 0), 1, @, 1)", "6", "7", {f32({3}), f32({3}), f32({3})}},
    {"concatenate_of_unary", "concatenate(tanh(x), tanh(y), @(z), 0)", "tanh", "sine", {f32({3}), f32({2}), f32({3})}},
    {"function_of_reverses", "subtract(reverse(x, [0]), reverse(y, @))", "[0]", "[1]", {f32({2, 2}), f32({2, 2})}},
    {"two_reductions", "reduce(reduce(x, splat(@), [1], add), splat(0), [0], add)", "0", "1", {i32({2, 3})}},
    {"extreme_of_copies", "reduce(broadcast_in_dim(x, [@, 2], [1]), splat(-inf), [0], maximum)", "1", "0", {f32({2})}},
    {"window_of_pad", "reduce_window(pad(x, splat(@), 1, 1, 0), splat(-inf), 3, 1, 0, 0, 1, 1, maximum)", "-inf", "0", {f32({6})}},
    {"window_of_pad", "reduce_window(pad(x, splat(0), @, 0, 0), splat(0), 3, 1, 1, 0, 1, 1, add)", "1", "-1", {f32({6})}},
    {"max_pool_of_low_pad", "reduce_window(pad(maximum(x, splat(@)), splat(0), 1, 1, 0), splat(-inf), 3, 1, 0, 0, 1, 1, maximum)", "0", "-1", {f32({6})}},
    {"dot_associates", "dot(dot(convert(a, @), convert(b, @), [0, -1], [-1, 1], @), convert(c, @), [0, -1], [-1, 1], @)", "f64", "f16", {f32({2, 3}), f32({3, 4}), f32({4, 2})}},
    {"dot_distributes", "dot(a, add(@, dot(u, v, [0, -1], [-1, 1], f32)), [0, -1], [-1, 1], f32)", "transpose(broadcast_in_dim(m, [2, 2], [0]), [1, 0])", "broadcast_in_dim(m, [2, 2], [0])", {f32({2, 2}), f32({2}), f32({2, 2}), f32({2, 2})}},
    {"dot_of_zero_pads", "dot(pad(a, splat(0), 0, 1, 0), pad(b, splat(0), @, 0), [-1], [-1], f32)", "0, 1", "1, 0", {f32({3}), f32({3})}},
    {"scale_of_biased_dot", "multiply(add(dot(x, w, [0, -1], [-1, 1], f32), splat(@)), splat(2))", "3", "1e30", {f32({2, 3}), f32({3, 2})}},
    {"convolution_of_pad", "convolution(pad(x, splat(@), [0, 1, 0], 0, 0), k, 1, 0, 0, 1, 1, 1, f32)", "0", "1", {f32({1, 4, 2}), f32({3, 2, 2})}},
    {"scale_into_convolution", "multiply(convolution(x, rounded, 1, 0, 0, 1, 1, 1, f32), broadcast_in_dim(rounded2, [1, 2, 2], @))", "[2]", "[1]", {f32({1, 4, 2}), f32({3, 2, 2}), f32({2})}},
    {"read_after_update", "dynamic_slice(dynamic_update_slice(x, u, i), @, [2])", "i", "j", {f32({6}), f32({2}), i32({}), i32({})}},
    {"pack_of_unpack", "pack(unpack(y, [0], [4], [0], [@]), splat(0), [0], [4], [0])", "8", "7", {f32({2, 4})}},
    {"pack_of_function", "pack(exponential(x), splat(0), [0], [@], [0])", "3", "4", {f32({6})}},
    // clang-format on
};

TEST(Library, RulesPassOverTheirNearMisses) {
  for (const Twins& twins : kTwins) {
    const auto rule = std::ranges::find(library(), twins.rule, &Rule::name);
    ASSERT_NE(rule, library().end()) << twins.rule;
    const auto fires_with = [&](const std::string& filling) {
      std::string expression = twins.expression;
      while (expression.find('@') != std::string::npos) {
        expression.replace(expression.find('@'), 1, filling);
      }
      return has_fired(saturate_with(*rule, program_of(expression, twins.types)));
    };
    EXPECT_TRUE(fires_with(twins.yes)) << twins.rule;
    EXPECT_FALSE(fires_with(twins.no)) << twins.rule;
  }
}

TEST(Library, SelectionGoesByModeMarkAndName) {
  const auto has = [](const RuleSelection& selection, const std::string& name) {
    return std::ranges::count(make_rewrites(library(), selection, {}), name, &Rewrite::name) > 0;
  };
  EXPECT_TRUE(has({}, "plus_zero") && has({}, "winograd") && has({}, "times_one"));
  EXPECT_FALSE(has({.numerics = Numerics::Strict}, "plus_zero"));
  EXPECT_FALSE(has({.with_layout = false}, "winograd"));
  EXPECT_FALSE(has({.disabled = {"times_one"}}, "times_one"));
  EXPECT_FALSE(has({}, "decompose_pack"));
}

TEST(DecomposePacks, ThreeTiledAxesKeepAnOrderThatIsNotItsOwnInverse) {
  for (const ir::Ints& shape : {ir::Ints{2, 3, 4}, ir::Ints{7, 5, 9}}) {
    const ir::Program packed =
        program_of("pack(x, splat(7), [1, 2, 0], [4, 4, 4], [2, 0, 1])", {f32(shape)});
    const ir::Program unpacked =
        program_of("unpack(y, [1, 2, 0], [4, 4, 4], [2, 0, 1], " + ir::str(shape) + ")",
                   packed.result_types());
    for (const ir::Program& program : {packed, unpacked}) {
      ir::Tensor input(program[0].type);
      for (int64_t i = 0; i < input.type().count(); ++i) {
        input.set(i, ir::Scalar::of_int(ElementType::F32, i));
      }
      const Derivation derivation = decompose_packs(program);
      EXPECT_TRUE(agrees({program, std::nullopt, {input}}, derivation.output, Numerics::Strict));
      ASSERT_EQ(derivation.steps.size(), 1);
      EXPECT_EQ(derivation.steps[0].rule.ends_with("of_one_tile"), shape[0] == 2);
      EXPECT_EQ(derivation.output.str().find("pack("), std::string::npos);
    }
  }
}

}  // namespace
}  // namespace isoform::rules
