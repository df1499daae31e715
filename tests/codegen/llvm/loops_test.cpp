#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "codegen/llvm/compile.h"
#include "codegen/plan/plan.h"
#include "codegen/plan/planner.h"
#include "ir/builder.h"
#include "ir/interpreter.h"
#include "tests/codegen/fenced.h"

namespace isoform::codegen {
namespace {

using ir::Ints;
using ir::ScalarOp;
using ir::Value;
using enum ElementType;

using Function = std::function<Value(ir::Builder&, Value)>;

ir::Program program_of(const Ints& shape, const Function& f) {
  ir::Builder b;
  return b.finish({f(b, b.argument({F32, shape}))});
}

Value minus_row(ir::Builder& b, Value x, ScalarOp combiner) {
  return b.apply(ScalarOp::Subtract, {x, b.broadcast(b.reduce(x, {1}, combiner), b.shape(x), {0})});
}

Value normalized(ir::Builder& b, Value x) {
  return minus_row(b, minus_row(b, x, ScalarOp::Maximum), ScalarOp::Add);
}

TEST(Loops, ThreadsDivideLargeKernelsOfOddSizes) {
  const Function functions[] = {
      normalized,
      [](ir::Builder& b, Value x) { return b.reduce(x, {0}, ScalarOp::Add); },
      [](ir::Builder& b, Value x) { return b.reduce(x, {0, 1}, ScalarOp::Add); },
      [](ir::Builder& b, Value x) { return b.transpose(x, {1, 0}); },
      [](ir::Builder& b, Value x) { return b.reshape(b.reverse(x, {0, 1}), {b.type(x).count()}); },
      [](ir::Builder& b, Value x) {
        const Value zero = b.scalar({F32, 0});
        return b.reduce_window(x, zero, {3, 3}, {{2, 1}, {1, 1}, {1, 1}}, ScalarOp::Add);
      }};
  ir::Target target = host_target();
  target.threads = 3;
  // Small whole numbers, so that every order of summation gives one answer.
  std::mt19937 random(0);
  std::vector<ir::Tensor> arguments{ir::Tensor({F32, {701, 1003}})};
  for (int64_t k = 0; k < arguments[0].type().count(); ++k) {
    arguments[0].set(k, ir::Scalar::of_int(F32, static_cast<int64_t>(random() % 14) - 4));
  }
  for (const Function& f : functions) {
    const ir::Program program = program_of({701, 1003}, f);
    EXPECT_GT(make_plan(program, target, Numerics::Strict).kernels[0].shares, 1) << program.str();
    EXPECT_TRUE(run_fenced(program, arguments, target, Numerics::Strict, true) ==
                ir::interpret(program, arguments))
        << program.str();
  }
}

TEST(Loops, AConcatenationOfManyPartsIsCompiledInSeveralFunctions) {
  constexpr int64_t kParts = 150;
  const ir::Program program = program_of({2 * kParts}, [](ir::Builder& b, Value x) {
    ir::Values parts;
    for (int64_t k = kParts; k > 0; --k) parts.push_back(b.slice_axis(x, 0, k, k + 1 + k % 3));
    return b.concatenate(parts, 0);
  });
  const std::vector arguments{ir::Tensor::of_ints(F32, ir::range(0, 2 * kParts))};
  ir::Target target = host_target();
  target.threads = 2;
  EXPECT_TRUE(run_fenced(program, arguments, target, Numerics::Strict, true) ==
              ir::interpret(program, arguments));
  const std::string code = compile(program, target, {.format = CodeFormat::LlvmIr}).code;
  EXPECT_NE(code.find("concatenate.1("), std::string::npos);
}

TEST(Loops, RowWiseStagesShareOneKernelAndKeepOnlyATile) {
  const Plan plan = make_plan(program_of({4096, 1000}, normalized), {}, Numerics::Strict);
  EXPECT_EQ(plan.call.steps.size(), 1);
  EXPECT_LE(plan.call.workspace_bytes, plan.target.l1_bytes);
}

TEST(Loops, RepeatedLayersShareTheirCodeAndTheirWorkspace) {
  const auto plan_of = [](int layers) {
    const Function f = [&](ir::Builder& b, Value x) {
      for (int k = 0; k < layers; ++k) x = b.dot(x, x, {0, -1}, {-1, 1}, F32);
      return x;
    };
    return make_plan(program_of({64, 64}, f), {}, Numerics::Strict);
  };
  const Plan few = plan_of(4), many = plan_of(40);
  EXPECT_EQ(many.kernels.size(), few.kernels.size());
  EXPECT_EQ(many.call.workspace_bytes, few.call.workspace_bytes);
}

TEST(Loops, PixelsAreSplitIntoChannelsWithoutReadingPastThem) {
  for (const int vector_bytes : {32, 64}) {
    ir::Target target = host_target();
    target.vector_bytes = vector_bytes;
    for (const Ints& channels : {Ints{3, 0, 3}, Ints{4, 0, 4}, Ints{4, 1, 3}, Ints{3, 2, 3}}) {
      ir::Builder b;
      std::vector<ir::Tensor> pixels{ir::Tensor({I8, {67, channels[0]}})};
      for (int64_t k = 0; k < pixels[0].type().count(); ++k) {
        pixels[0].set(k, ir::Scalar::of_int(I8, 7 * k));
      }
      const Value some = b.slice_axis(b.argument(pixels[0].type()), 1, channels[1], channels[2]);
      const ir::Program program = b.finish({b.transpose(b.convert(some, F32), {1, 0})});
      EXPECT_TRUE(run_fenced(program, pixels, target, Numerics::Strict, true) ==
                  ir::interpret(program, pixels))
          << program.str();
    }
  }
}

TEST(Loops, DivisionOfARowHoldsAtTheEndsOfTheRange) {
  constexpr int64_t kRow = 128;
  ir::Builder b;
  const Value x = b.argument({F32, {kRow}}), y = b.argument({F32, {}});
  const Value quotient = b.apply(ScalarOp::Divide, {x, b.broadcast(y, {kRow}, {})});
  const Executable executable(compile(b.finish({quotient}), host_target()));
  const std::vector<float> notable{0, 1e-45f, -1e-40f, 2e-38f, 3, -1e37f, 3e38f, INFINITY, NAN};
  std::vector<float> dividends = notable, quotients(kRow);
  dividends.resize(kRow);
  for (const float divisor : notable) {
    const void* arguments[] = {dividends.data(), &divisor};
    void* results[] = {quotients.data()};
    executable.run(arguments, results);
    for (size_t k = 0; k < notable.size(); ++k) {
      const float exact = dividends[k] / divisor;
      if (std::isnan(exact)) {
        EXPECT_TRUE(std::isnan(quotients[k])) << dividends[k] << " / " << divisor;
      } else {
        EXPECT_EQ(quotients[k], exact) << dividends[k] << " / " << divisor;
      }
    }
  }
}

}  // namespace
}  // namespace isoform::codegen
