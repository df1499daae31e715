#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "isoform/error.h"
#include "rules/graph/greedy.h"
#include "rules/graph/ranges.h"
#include "rules/graph/saturate.h"

namespace isoform::rules {
namespace {

using ir::Builder;
using ir::Program;
using ir::Scalar;
using ir::ScalarOp;
using ir::Value;
using Head = GraphPattern::Head;
constexpr ElementType kF32 = ElementType::F32;

/// Fewest ops as a tree, where a leaf is nearly free.
ir::Choice smallest(const ir::Alternatives& alternatives) {
  ir::Choice choice(alternatives.classes.size());
  std::vector<double> costs(choice.size(), INFINITY);
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t cls = choice.size(); cls-- > 0;) {
      const std::vector<ir::Node>& nodes = alternatives.classes[cls].nodes;
      for (size_t k = 0; k < nodes.size(); ++k) {
        double cost = nodes[k].operands.empty() ? 0.01 : 1;
        for (const Value operand : nodes[k].operands) cost += costs[operand];
        if (cost >= costs[cls]) continue;
        costs[cls] = cost;
        choice[cls] = static_cast<int32_t>(k);
        changed = true;
      }
    }
  }
  return choice;
}

Derivation simplify(const Program& program, const std::vector<Rewrite>& rewrites = {},
                    const Bans& bans = {}) {
  const Saturation saturation = saturate(program, rewrites, {}, bans);
  Derivation derivation = saturation.derive(smallest(saturation.alternatives()));
  replay(program, derivation);
  return derivation;
}

std::string op_names(const Program& program) {
  std::string names;
  for (Value v = program.argument_count(); v < program.size(); ++v) {
    names += (names.empty() ? "" : " ") + std::string(program[v].op->name);
  }
  return names;
}

/// maximum(x, c) => x, where x is known to be no less than c.
Rewrite needless_maximum() {
  return {"needless_maximum", Numerics::Strict, /*grows=*/false,
          GraphPattern{{{}, {}, {Head::Op, &ir::elementwise(ScalarOp::Maximum), {0, 1}}}},
          [](Match& m) {
            const std::optional<Scalar> c = m.splat_value(m[1]);
            if (c && range_contains({*c, Scalar::highest(c->type), true}, m.range(m[0]))) {
              m.equate(m[2], m[0]);
            }
          }};
}

/// transpose(f(xs...)) => f(transpose(xs)...)
Rewrite transpose_before_elementwise() {
  return {"transpose_before_elementwise", Numerics::Strict, /*grows=*/true,
          GraphPattern{{{Head::AnyElementwise, nullptr, {}, GraphPattern::Operands::Any},
                        {Head::Op, &ir::kTranspose, {0}}}},
          [](Match& m) {
            Terms moved;
            for (const Term x : m.operands(m[0])) moved.push_back(*m.copy(m[1], {&x, 1}));
            m.equate(m[1], *m.copy(m[0], moved));
          }};
}

TEST(IndexMaps, ChainsBecomeOneOpOrNone) {
  using Chain = Value (*)(Builder&, Value);
  const std::pair<Chain, std::string> cases[] = {
      {[](Builder& b, Value x) { return b.transpose(b.transpose(x, {1, 0}), {1, 0}); }, ""},
      {[](Builder& b, Value x) { return b.reverse(b.reverse(x, {0}), {0}); }, ""},
      {[](Builder& b, Value x) {
         const Value split = b.transpose(b.reshape(x, {4, 2, 3}), {1, 2, 0});
         return b.reshape(split, {6, 4});
       },
       "transpose"},
      {[](Builder& b, Value x) {
         const Value padded = b.pad(x, b.scalar(Scalar::of_float(kF32, 7)), {1, 2}, {3, 0});
         return b.slice(padded, {2, 2}, {5, 8}, {2, 1});
       },
       "slice"},
      {[](Builder& b, Value x) {
         return b.reshape(b.broadcast(x, {2, 5, 4, 6}, {2, 3}), {10, 4, 6});
       },
       "broadcast_in_dim"},
      {[](Builder& b, Value x) {
         const Value past_the_end = b.scalar(Scalar::of_int(ElementType::I32, 9));
         return b.add(ir::kDynamicSlice, {x, past_the_end, past_the_end}, {ir::Ints{2, 3}});
       },
       "slice"},
      {[](Builder& b, Value x) {
         return b.gather(x, b.constant(ir::Tensor::of_ints(ElementType::I32, {1, 3, 70})), 1);
       },
       "slice"},
      {[](Builder& b, Value x) {
         return b.gather(x, b.constant(ir::Tensor::of_ints(ElementType::I32, {1, 3, 4})), 1);
       },
       "constant gather"},
      // The shape comes back, but the elements do not.
      {[](Builder& b, Value x) { return b.reshape(b.transpose(x, {1, 0}), {4, 6}); },
       "transpose reshape"},
  };
  for (const auto& [chain, expected] : cases) {
    Builder b;
    const Program program = b.finish({chain(b, b.argument({kF32, {4, 6}}))});
    const Program output = simplify(program).output;
    EXPECT_EQ(op_names(output), expected) << program.str();
    const ir::Tensor x = ir::Tensor::of_ints(kF32, ir::range(0, 24)).reshaped({4, 6});
    EXPECT_TRUE(ir::interpret(output, {&x, 1}) == ir::interpret(program, {&x, 1}));
  }
}

TEST(Folding, SmallTensorsFoldAndSplatsOfAnySizeStaySplats) {
  Builder b;
  const Value list = b.constant(ir::Tensor::of_ints(ElementType::I32, {1, 2, 3}));
  const Value huge = b.splat(Scalar::of_float(kF32, 3), {1 << 16, 1 << 16});
  const Value ramp = b.iota({kF32, {1 << 16}}, 0);
  const Program output =
      simplify(b.finish({b.apply(ScalarOp::Multiply, {list, list}),
                         b.apply(ScalarOp::Add, {huge, huge}), b.apply(ScalarOp::Negate, {ramp})}))
          .output;
  EXPECT_EQ(op_names(output), "constant constant broadcast_in_dim iota negate");
  EXPECT_EQ(output[0].value().to_ints(), (ir::Ints{1, 4, 9}));
  EXPECT_EQ(output[1].value().at(0), Scalar::of_float(kF32, 6));
}

/// maximum(0, abs(x) * (1 + 1)): the range is known only once the factor is.
Program rectified_twice() {
  Builder b;
  const Value x = b.argument({kF32, {8}}), one = b.splat_like(x, 1);
  const Value scaled = b.apply(ScalarOp::Multiply,
                               {b.apply(ScalarOp::Abs, {x}), b.apply(ScalarOp::Add, {one, one})});
  return b.finish({b.apply(ScalarOp::Maximum, {b.splat_like(x, 0), scaled})});
}

TEST(Steps, AClaimHoldsItsConstantsAndAssumesTheRangeThatWasRead) {
  const Derivation derivation = simplify(rectified_twice(), {needless_maximum()});
  const ir::Step& step = derivation.steps.back();
  EXPECT_EQ(op_names(step.claim), "constant broadcast_in_dim maximum");
  const ir::ValueRange not_negative{Scalar::of_float(kF32, 0), Scalar::highest(kF32), true};
  EXPECT_EQ(step.assumed, std::vector{not_negative});
}

/// add(x, 0) => x, which makes -0 of +0.
Rewrite plus_zero() {
  return {"plus_zero", Numerics::Relaxed, /*grows=*/false,
          GraphPattern{{{}, {}, {Head::Op, &ir::elementwise(ScalarOp::Add), {0, 1}}}},
          [](Match& m) {
            if (m.splat_value(m[1]) == Scalar{kF32, 0}) m.equate(m[2], m[0]);
          }};
}

TEST(Folding, ARuleThatRoundsOtherwiseDoesNotChangeOtherConstants) {
  for (const bool is_constant_at_once : {true, false}) {
    Builder b;
    const auto number = [&](double value) { return b.scalar(Scalar::of_float(kF32, value)); };
    const Value zero = number(0), minus_zero = number(-0.0);
    ir::Values results = {number(INFINITY), number(-INFINITY),
                          b.apply(ScalarOp::Divide, {number(1), zero}),
                          b.apply(ScalarOp::Divide, {number(1), minus_zero}),
                          b.apply(ScalarOp::Add, {minus_zero, zero})};
    // This is -0 too, but only a rule shows it.
    const Value low = b.apply(ScalarOp::Minimum, {b.argument({kF32, {}}), number(-1)});
    const Value hidden = b.apply(ScalarOp::Maximum, {minus_zero, low});
    if (!is_constant_at_once) results.push_back(b.apply(ScalarOp::Add, {hidden, zero}));
    Rewrite reveal = needless_maximum();
    reveal.apply = [](Match& m) {
      if (m.splat_value(m[0])) m.equate(m[2], m[0]);
    };

    const Program output = simplify(b.finish(results), {plus_zero(), reveal}).output;
    const ir::Tensor x(Scalar::of_float(kF32, 5));
    const std::vector<ir::Tensor> values = ir::interpret(output, {&x, 1});
    EXPECT_EQ(values[0].at(0), Scalar::highest(kF32));
    EXPECT_EQ(values[1].at(0), Scalar::lowest(kF32));
    EXPECT_EQ(op_names(output).find("divide") == std::string::npos, is_constant_at_once);
  }
}

TEST(Steps, ABannedStepIsLeftOut) {
  const Program program = rectified_twice();
  const Derivation first = simplify(program, {needless_maximum()});
  EXPECT_EQ(op_names(first.output).find("maximum"), std::string::npos);
  for (const Bans& bans : {Bans{.steps = {first.steps.back()}}, {.rules = {"needless_maximum"}}}) {
    EXPECT_TRUE(
        op_names(simplify(program, {needless_maximum()}, bans).output).ends_with("maximum"));
  }
}

TEST(Replay, RefusesADerivationThatWasTamperedWith) {
  const Program program = rectified_twice();
  const Derivation honest = simplify(program, {needless_maximum()});
  Derivation missing_step = honest, wishful_range = honest, other_output = honest;
  missing_step.steps.pop_back();
  wishful_range.steps.back().assumed[0].may_be_nan = false;
  Builder b;
  other_output.output = b.finish({b.argument({kF32, {8}})});
  for (const Derivation& forged : {missing_step, wishful_range, other_output}) {
    EXPECT_THROW(replay(program, forged), CheckFailed);
  }
}

TEST(Saturate, ARuleThatChangesATypeIsNamed) {
  Rewrite wrong = transpose_before_elementwise();
  wrong.apply = [](Match& m) { m.equate(m[1], m[0]); };
  Builder b;
  const Value x = b.apply(ScalarOp::Abs, {b.argument({kF32, {2, 3}})});
  EXPECT_THROW(saturate(b.finish({b.transpose(x, {1, 0})}), {&wrong, 1}), CheckFailed);
}

TEST(Saturate, TheLastLayerOfADeepModelIsTreatedLikeTheFirst) {
  Builder b;
  Value x = b.argument({kF32, {2, 3}});
  for (int layer = 0; layer < 1000; ++layer) {
    const Value inner = b.apply(ScalarOp::Sine, {b.transpose(x, {1, 0})});
    x = b.reverse(b.transpose(inner, {1, 0}), {0});
  }
  const Program output = simplify(b.finish({x}), {transpose_before_elementwise()}).output;
  EXPECT_EQ(op_names(output).find("transpose"), std::string::npos);
}

TEST(Greedy, TakesStepsThatPayButNotThoseThatOnlyLeadToOne) {
  const auto greedy_ops = [](const Program& program) {
    const std::vector<Rewrite> rewrites = {needless_maximum(), transpose_before_elementwise()};
    const auto size = [](const Program& candidate) { return candidate.size(); };
    const Derivation derivation = rewrite_greedily(program, rewrites, size).derivation;
    replay(program, derivation);
    return op_names(derivation.output);
  };
  EXPECT_EQ(greedy_ops(rectified_twice()), "abs constant broadcast_in_dim multiply");

  Builder b;
  const Value inner = b.apply(ScalarOp::Sine, {b.transpose(b.argument({kF32, {2, 3}}), {1, 0})});
  const Program program = b.finish({b.transpose(inner, {1, 0})});
  EXPECT_EQ(greedy_ops(program), "transpose sine transpose");
  EXPECT_EQ(op_names(simplify(program, {transpose_before_elementwise()}).output), "sine");
}

/// Values at which ranges go wrong.
ir::Tensor awkward_values(const ir::Type& type, std::mt19937& random) {
  constexpr double kValues[] = {0,   -0.0, 1,   -1,  0.5,   2,     -3,       7,         100,
                                127, -128, 6e4, 4e9, 1e-40, -1e30, INFINITY, -INFINITY, NAN};
  ir::Tensor tensor(type);
  for (int64_t k = 0; k < type.count(); ++k) {
    tensor.set(k, Scalar::of_float(type.element, kValues[random() % std::size(kValues)]));
  }
  return tensor;
}

ir::ValueRange range_of_constant(const ir::Tensor& value) {
  return result_range(ir::kConstant, ir::Attributes({value}), value.type(), {});
}

/// One program for each op that takes this type, and for each way of converting and combining.
std::vector<Program> programs_of_one_op(ElementType type) {
  std::vector<Program> programs;
  const auto add = [&](const std::vector<ir::Ints>& shapes, const auto& make) {
    Builder b;
    ir::Values x;
    for (const ir::Ints& shape : shapes) x.push_back(b.argument({type, shape}));
    programs.push_back(b.finish({make(b, x)}));
  };
  using Operands = const ir::Values&;
  for (const ir::OpDef* op : ir::all_ops()) {
    if (!op->scalar || op->operands.size() > 2) continue;
    const ScalarOp function = *op->scalar;
    if (!(ir::info(function).accepts & ir::type_class(type))) continue;
    add(std::vector(op->operands.size(), ir::Ints{3}),
        [&](Builder& b, Operands x) { return b.add(*op, x); });
    if (!ir::is_combiner(function)) continue;
    add({{2}, {}}, [&](Builder& b, Operands x) { return b.reduce(x[0], x[1], {0}, function); });
    add({{2}, {}}, [&](Builder& b, Operands x) {
      return b.reduce_window(x[0], x[1], {2}, {.low = {2}}, function);
    });
  }
  for (const ElementType to : ir::kElementTypes) {
    add({{3}}, [&](Builder& b, Operands x) { return b.add(ir::kConvert, x, {ir::attribute(to)}); });
  }
  add({}, [&](Builder& b, Operands) { return b.iota({type, {130}}, 0); });
  add({{2}, {2}, {2}}, [](Builder& b, Operands x) { return b.clamp(x[0], x[1], x[2]); });
  add({{2}, {2}}, [](Builder& b, Operands x) {
    return b.apply(ScalarOp::Select, {b.apply(ScalarOp::Lt, x), x[0], x[1]});
  });
  add({{2}, {}}, [](Builder& b, Operands x) { return b.pad(x[0], x[1], {1}, {0}); });
  add({{0}, {1}, {2}}, [](Builder& b, Operands x) { return b.concatenate(x, 0); });
  add({{2}, {3}},
      [](Builder& b, Operands x) { return b.gather(x[0], b.convert(x[1], ElementType::I8), 0); });
  add({{2}, {1}, {}}, [](Builder& b, Operands x) {
    return b.add(ir::kDynamicUpdateSlice, {x[0], x[1], b.convert(x[2], ElementType::I8)});
  });
  add({{2}, {2}}, [](Builder& b, Operands x) { return b.dot(x[0], x[1], {-1}, {-1}, kF32); });
  return programs;
}

/// Of the program's result, given those of its arguments.
ir::ValueRange range_of_result(const Program& program, std::vector<ir::ValueRange> ranges) {
  for (const ir::Node& node : std::span(program.nodes()).subspan(ranges.size())) {
    std::vector<RangedOperand> operands;
    for (const Value v : node.operands) operands.push_back({&program[v].type, ranges[v]});
    ranges.push_back(result_range(*node.op, node.attrs, node.type, operands));
  }
  return ranges[program.results()[0]];
}

TEST(Ranges, HoldEveryValueThatTheInterpreterGivesAndNeverWidenAsOperandsNarrow) {
  std::mt19937 random(1);
  int narrow = 0;
  for (const ElementType type : ir::kElementTypes) {
    for (const Program& program : programs_of_one_op(type)) {
      for (int round = 0; round < 20; ++round) {
        std::vector<ir::Tensor> arguments;
        std::vector<ir::ValueRange> ranges;
        for (const ir::Type& argument : program.argument_types()) {
          ranges.push_back(
              range_of_constant(arguments.emplace_back(awkward_values(argument, random))));
        }
        const ir::ValueRange range = range_of_result(program, ranges);
        narrow += range != ir::ValueRange::any(range.low.type);
        const ir::Tensor result = ir::interpret(program, arguments)[0];
        for (int64_t k = 0; k < result.type().count(); ++k) {
          const Scalar value = result.at(k);
          ASSERT_TRUE(std::isnan(value.to_float()) ? range.may_be_nan
                                                   : range_contains(range, {value, value}))
              << program.str() << value.str() << " outside " << range.low.str() << " to "
              << range.high.str();
        }
        if (ranges.empty()) break;
        ranges[random() % ranges.size()] = ir::ValueRange::any(type);
        ASSERT_TRUE(range_contains(range_of_result(program, ranges), range)) << program.str();
      }
    }
  }
  EXPECT_GT(narrow, 2000);
}

TEST(Ranges, AllowForFusedMultiplyAddAndReciprocals) {
  const auto point = [](float x) {
    return range_of_constant(ir::Tensor(Scalar::of_float(kF32, x)));
  };
  const auto holds = [&](ScalarOp op, float x, float y, double unrounded) {
    Builder b;
    const Program program =
        b.finish({b.apply(op, {b.argument({kF32, {}}), b.argument({kF32, {}})})});
    const ir::ValueRange range = range_of_result(program, {point(x), point(y)});
    return range.low.to_float() <= unrounded && unrounded <= range.high.to_float();
  };
  EXPECT_TRUE(holds(ScalarOp::Multiply, 0.3f, 0.3f, double{0.3f} * 0.3f));
  EXPECT_TRUE(holds(ScalarOp::Multiply, -0.7f, 0.7f, double{-0.7f} * 0.7f));
  EXPECT_TRUE(holds(ScalarOp::Divide, 255, 255, 255.0 * (1.0f / 255)));
  EXPECT_FALSE(holds(ScalarOp::Multiply, 0, 3, -1e-50));
}

TEST(Saturate, RandomProgramsKeepTheirValuesAndEveryClaimIsTrue) {
  std::mt19937 random(2);
  const std::vector<Rewrite> rewrites = {needless_maximum(), transpose_before_elementwise()};
  size_t steps = 0;
  for (int round = 0; round < 200; ++round) {
    const ir::Type type{ElementType::I32, {4, 4}};
    Builder b;
    ir::Values pool = {b.argument(type), b.constant(awkward_values(type, random))};
    pool.push_back(b.splat_like(pool[0], 0));
    for (int k = 0; k < 12; ++k) {
      const Value x = pool[pool.size() - 1 - random() % 3], y = pool[random() % pool.size()];
      const Value made[] = {b.transpose(x, {1, 0}),
                            b.reverse(x, {static_cast<int64_t>(random() % 2)}),
                            b.reshape(b.transpose(b.reshape(x, {2, 2, 4}), {1, 0, 2}), {4, 4}),
                            b.slice_axis(b.concatenate({x, y}, 0), 0, 2, 6),
                            b.apply(ScalarOp::Add, {x, y}),
                            b.apply(ScalarOp::Maximum, {x, pool[2]}),
                            b.apply(ScalarOp::Maximum, {y, x})};
      pool.push_back(made[random() % std::size(made)]);
    }
    const Program program = b.finish({pool.back(), pool[pool.size() - 2]});
    const Derivation derivation = simplify(program, rewrites);
    const std::vector<ir::Tensor> arguments = {awkward_values(type, random)};
    ASSERT_TRUE(ir::interpret(program, arguments) == ir::interpret(derivation.output, arguments));

    const std::vector<ir::Tensor> places = ir::interpret(derivation.places, arguments);
    const ir::Tensor* next = places.data();
    for (const ir::Step& step : derivation.steps) {
      const std::vector<ir::Tensor> sides = ir::interpret(step.claim, {next, step.assumed.size()});
      ASSERT_TRUE(sides[0] == sides[1]) << step.claim.str();
      next += step.assumed.size();
    }
    steps += derivation.steps.size();
  }
  EXPECT_GT(steps, 200);
}

}  // namespace
}  // namespace isoform::rules
