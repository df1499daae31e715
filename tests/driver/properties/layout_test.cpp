// However operands are laid out and images are tiled, kernels give the interpreter's bits. The data
// are small whole numbers, whose sums are exact in any order.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "codegen/plan/contraction.h"
#include "codegen/plan/planner.h"
#include "driver/layout/layouts.h"
#include "extract/tensor/choices.h"
#include "ir/builder.h"
#include "ir/interpreter.h"
#include "support/environment.h"
#include "tests/codegen/fenced.h"

namespace isoform::driver {
namespace {

using enum ElementType;
using codegen::make_plan;
using ir::Ints;
using ir::ScalarOp;
using ir::Value;

/// ISOFORM_LAYOUTS=5000 makes a long run.
int layout_count() { return std::stoi(environment_variable("ISOFORM_LAYOUTS").value_or("60")); }

ir::Program default_layout(const ir::Program& program, const ir::Target& target) {
  return laid_out(program, with_layouts({extract::Audience::OwnKernels, target}));
}

bool has_nest(const codegen::Plan& plan,
              const std::function<bool(const codegen::Contraction&)>& is) {
  return std::ranges::any_of(plan.kernels, [&](const codegen::Kernel& kernel) {
    return std::ranges::any_of(kernel.nests, [&](const codegen::Nest& nest) {
      return nest.contraction && is(*nest.contraction);
    });
  });
}

class Trial {
 public:
  explicit Trial(int seed) : random_(seed) {
    if (chance(3))
      target = codegen::target_for(target.triple, target.vector_bytes > 32 ? "haswell" : "generic");
    target.threads = static_cast<int>(between(1, 3));
    if (chance(2)) std::tie(target.l1_bytes, target.l2_bytes) = std::pair(2 << 10, 16 << 10);
  }

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool chance(int one_in) { return between(1, one_in) == 1; }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[between(0, std::ssize(items) - 1)];
  }
  Ints shuffled(Ints items) {
    std::ranges::shuffle(items, random_);
    return items;
  }

  /// Integers take their whole range.
  ir::Tensor numbers(const ir::Type& type) {
    ir::Tensor tensor(type);
    for (int64_t k = 0; k < type.count(); ++k) {
      tensor.set(k, ir::is_float(type.element)
                        ? ir::Scalar::of_int(type.element, between(-3, 3))
                        : ir::Scalar::of_int(type.element, static_cast<int64_t>(random_())));
    }
    return tensor;
  }
  Value argument(const ir::Type& type) {
    arguments.push_back(numbers(type));
    return b.argument(type);
  }
  Value operand(const ir::Type& type) {
    return chance(2) ? b.constant(numbers(type)) : argument(type);
  }

  void expect_same(const ir::Program& program, const ir::Program& form) const {
    const std::vector<ir::Tensor> expected = ir::interpret(program, arguments);
    std::vector<ir::Tensor> got;
    ASSERT_NO_THROW(got = codegen::run_fenced(form, arguments, target, Numerics::Relaxed, true));
    for (size_t k = 0; k < got.size(); ++k) {
      for (int64_t i = 0; i < got[k].type().count(); ++i) {
        const double x = got[k].at(i).to_float(), y = expected[k].at(i).to_float();
        ASSERT_TRUE(x == y || (std::isnan(x) && std::isnan(y)))
            << "element " << i << " is " << x << ", not " << y << ", on " << target.cpu << "\n"
            << form.str();
      }
    }
  }

  ir::Builder b;
  ir::Target target = codegen::host_target();
  std::vector<ir::Tensor> arguments;

 private:
  std::mt19937 random_;
};

Value random_contraction(Trial& t) {
  const ElementType sum = t.pick({F32, F32, F64, I32, I32});
  const auto factor = [&](const Ints& shape) {
    const ElementType held =
        sum == I32 ? t.pick({I8, I8, U8, I16, I32}) : t.pick({sum, sum, BF16, F16});
    const Ints order =
        t.chance(3) ? t.shuffled(ir::range(0, std::ssize(shape))) : ir::range(0, std::ssize(shape));
    const Value x = t.b.convert(t.operand({held, ir::pick(shape, ir::inverse(order))}), sum);
    const Value y = t.b.transpose(x, order);
    if (!t.chance(4)) return y;
    const int64_t axis = t.between(0, std::ssize(shape) - 1);
    return t.b.apply(
        ScalarOp::Multiply,
        {y, t.b.add(ir::kBroadcastInDim, {t.operand({sum, {shape[axis]}})}, {shape, Ints{axis}})});
  };
  if (t.chance(2)) {
    const int64_t batch = t.pick({1, 1, 3}), depth = t.pick({5, 8, 18, 33, 64});
    const Value x = factor({batch, t.pick({1, 2, 7, 20}), depth});
    return t.b.dot(x, factor({batch, depth, t.pick({1, 3, 16, 37, 70, 130})}), {0, 1, -1},
                   {0, -1, 2}, sum);
  }
  const int64_t groups = t.pick({1, 1, 2}), inputs = t.pick({1, 3, 4, 8}), taps = t.between(1, 3);
  const Value x = factor({1, t.between(4, 7), t.between(4, 9), groups * inputs});
  return t.b.convolution(x, factor({taps, 3, inputs, groups * t.pick({1, 5, 16, 35})}),
                         {.stride = {t.between(1, 2), 1},
                          .low = {t.between(-1, 2), 1},
                          .high = {t.between(0, 2), t.between(0, 1)},
                          .x_dilation = {1, t.pick({1, 1, 2})}},
                         groups, sum);
}

TEST(Layouts, KeepEveryBitWhicheverIsChosen) {
  int with_runs = 0;
  for (int seed = 0; seed < layout_count(); ++seed) {
    SCOPED_TRACE(seed);
    Trial t(seed);
    const ir::Program program = t.b.finish({random_contraction(t)});
    const ir::Program chosen = default_layout(program, t.target);
    t.expect_same(program, chosen);
    with_runs += has_nest(make_plan(chosen, t.target, Numerics::Relaxed),
                          [](const auto& c) { return c.tiling.tile.terms > 1; });

    const rules::Saturation forms = rules::saturate(
        program, rules::make_rewrites(rules::library(), {.is_storage = true}, t.target),
        {.nodes = 2000},
        {.rules = {std::string(rules::kFoldRule), std::string(rules::kIndexMapRule)}});
    t.expect_same(program, forms.program(extract::random_choice(forms.alternatives(), seed)));
  }
  if (!codegen::host_target().dots.empty()) {
    EXPECT_GT(with_runs, 0);
  }
}

ir::Program product(const ir::Type& x, const ir::Tensor& w, ElementType sum) {
  ir::Builder b;
  return b.finish(
      {b.dot(b.convert(b.argument(x), sum), b.convert(b.constant(w), sum), {0, -1}, {-1, 1}, sum)});
}

TEST(Layouts, AWeightIsNarrowedOnlyIfEveryValueFits) {
  Trial t(0);
  const auto bytes_each = [&](double odd_one) {
    ir::Tensor w = t.numbers({F32, {1024, 1024}});
    w.set(777'777, ir::Scalar::of_float(F32, odd_one));
    const ir::Target target;
    const codegen::Plan plan = make_plan(default_layout(product({F32, {1, 1024}}, w, F32), target),
                                         target, Numerics::Relaxed);
    return plan.constant_bytes / w.type().count();
  };
  EXPECT_EQ(bytes_each(-128), 1);
  for (const double half : {-0.0, 0.5, 300.0, 1.0009765625, std::ldexp(1.0, 100), HUGE_VAL})
    EXPECT_EQ(bytes_each(half), 2) << half;
  for (const double whole : {0.1, 65537.0, std::nan("")}) EXPECT_EQ(bytes_each(whole), 4) << whole;
}

TEST(Layouts, BytesTakeEachCpusWidestProduct) {
  const auto terms = [](std::string_view triple, std::string_view cpu, ElementType x) {
    const ir::Target target = codegen::target_for(std::string(triple), std::string(cpu));
    const ir::Program program = product({x, {64, 255}}, Trial(0).numbers({I8, {255, 96}}), I32);
    const codegen::Plan plan =
        make_plan(default_layout(program, target), target, Numerics::Relaxed);
    return plan.kernels.back().nests[0].contraction->tiling.tile.terms;
  };
  for (const ElementType x : {I8, U8}) {
    EXPECT_EQ(terms("x86_64-linux-gnu", "haswell", x), 2);
    EXPECT_EQ(terms("x86_64-linux-gnu", "alderlake", x), 4);
    EXPECT_EQ(terms("x86_64-linux-gnu", "cascadelake", x), 4);
  }
  EXPECT_EQ(terms("aarch64-linux-gnu", "neoverse-n1", I8), 4);
  EXPECT_EQ(terms("aarch64-linux-gnu", "cortex-a53", I8), 1);
}

TEST(Layouts, TheRatesDecideWhetherAnOperandIsPacked) {
  ir::Builder b;
  const Value x = b.argument({F32, {200, 512}}), w = b.argument({F32, {512, 1024}});
  const ir::Program written = b.finish({b.dot(x, w, {0, -1}, {-1, 1}, F32)});
  ir::Target target;
  EXPECT_NE(default_layout(written, target), written);
  target.rates.kernel_seconds = 1;
  EXPECT_EQ(default_layout(written, target), written);
}

TEST(Layouts, WiderVectorsAreNeverPredictedMuchSlower) {
  const extract::Pricing narrow = with_layouts({}),
                         wide =
                             with_layouts({.target = {.vector_bytes = 64, .vector_registers = 32}});
  for (const ElementType type : {F32, F64}) {
    for (const int64_t inputs : {1, 3, 6, 14, 40}) {
      for (const int64_t outputs : {1, 3, 12, 20}) {
        ir::Builder b;
        const Value x = b.argument({type, {1, 30, 40, 2 * inputs}}),
                    w = b.argument({type, {3, 3, inputs, 2 * outputs}});
        const ir::Window window{.low = {0, 1}, .high = {1, 2}, .x_dilation = {1, 1 + inputs % 3}};
        const ir::Program layer = b.finish({b.convolution(x, w, window, 2, type)});
        EXPECT_LE(predict(layer, wide), 1.25 * predict(layer, narrow)) << layer.str();
      }
    }
  }
}

TEST(Masks, SkippedBlocksStillMeetValuesThatAreNotFinite) {
  for (int seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    Trial t(seed);
    ir::Builder& b = t.b;
    const Ints scores{t.between(7, 30), t.between(520, 900)};
    const Value x = t.argument({F32, scores}),
                v = t.argument({F32, {scores[1], t.pick({16, 40, 100})}});
    const Value is_seen =
        b.apply(ScalarOp::Le,
                {b.iota({F32, scores}, 1),
                 b.apply(ScalarOp::Multiply, {b.iota({F32, scores}, 0), b.splat_like(x, 25)})});
    // The weights are ones and zeros.
    const Value masked = b.apply(ScalarOp::Select, {is_seen, x, b.splat_like(x, -1000)});
    const Value weights =
        b.apply(ScalarOp::Exponential, {b.apply(ScalarOp::Subtract, {masked, x})});
    const ir::Program program = b.finish({b.dot(weights, v, {0, -1}, {-1, 1}, F32)});
    if (seed % 2 == 1) {
      ir::Tensor& values = t.arguments[1];
      values.set(values.type().count() - 1, ir::Scalar::highest(F32));
      values.set(values.type().count() / 2, ir::Scalar::of_float(F32, std::nan("")));
    }
    const ir::Program chosen = default_layout(program, t.target);
    EXPECT_TRUE(has_nest(make_plan(chosen, t.target, Numerics::Relaxed),
                         &codegen::Contraction::skips_zeros));
    t.expect_same(program, chosen);
  }
}

/// One stage of a pipeline over an image of integers, along its first two axes.
Value random_stage(Trial& t, Value x) {
  ir::Builder& b = t.b;
  const Ints shape = b.shape(x);
  const int axis = static_cast<int>(t.between(0, 1));
  const Ints none(shape.size(), 0), ones(shape.size(), 1);
  const auto with = [&](Ints list, int64_t value) { return list[axis] = value, list; };
  const auto part = [&](Value y, int64_t begin, int64_t end, int64_t stride = 1) {
    return b.add(ir::kSlice, {y}, {with(none, begin), with(b.shape(y), end), with(ones, stride)});
  };
  const int64_t n = shape[axis];
  switch (t.between(0, 7)) {
    case 0:
      return b.add(ir::kPad, {x, b.scalar({I32, 7})},
                   {with(none, t.between(0, 3)), with(none, t.between(0, 2)), none});
    case 1:
      return b.concatenate({part(x, 0, 1), x, part(x, n - 1, n)}, axis);
    case 2:
      if (n < 60) return x;
      return b.apply(ScalarOp::Add, {part(x, 0, n - 2, 2), part(x, 2, n, 2)});
    case 3:
      if (n > 300) return x;
      return b.add(ir::kPad, {x, b.scalar({I32, 1})}, {none, none, with(none, 1)});
    case 4:
      return t.chance(3) ? b.add(ir::kReverse, {x}, {Ints{axis}}) : x;
    default: {
      // A remainder is too dear to compute again, so the stage before is stored.
      const Value y = b.apply(ScalarOp::Remainder, {x, b.splat_like(x, 1001)});
      const int64_t reach = t.between(4, 6);
      Value sum = part(y, 0, n - reach);
      for (int64_t k = 1; k <= reach; ++k)
        sum = b.apply(ScalarOp::Subtract, {part(y, k, n - reach + k), sum});
      return sum;
    }
  }
}

TEST(Pipelines, OverlappedTilesKeepEveryBit) {
  int tiled = 0;
  for (int seed = 0; seed < layout_count() / 2; ++seed) {
    SCOPED_TRACE(seed);
    Trial t(seed);
    t.target.l2_bytes = t.target.l3_bytes = 48 << 10;
    t.target.l1_bytes = 4 << 10;
    t.target.rates.memory_bytes = 4e9;
    Ints shape{t.between(200, 300), t.between(80, 140)};
    if (t.chance(4)) shape.push_back(3);
    Value x = t.argument({I32, shape});
    for (int64_t stages = t.between(4, 9); stages > 0; --stages) x = random_stage(t, x);
    const ir::Program program =
        t.b.finish(t.chance(3) ? ir::Values{x, t.b.apply(ScalarOp::Negate, {x})} : ir::Values{x});
    t.expect_same(program, program);
    tiled += std::ranges::any_of(make_plan(program, t.target, Numerics::Relaxed).kernels,
                                 [](const codegen::Kernel& kernel) {
                                   return kernel.reason.text.starts_with("keeps each stage");
                                 });
  }
  EXPECT_GT(tiled, layout_count() / 8);
}

}  // namespace
}  // namespace isoform::driver
