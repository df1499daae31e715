// Compiled code against the interpreter, bit for bit: every scalar op, and contractions of small
// whole numbers, whose sums are exact in any order.

#include "codegen/llvm/compile.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <random>
#include <thread>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/ops/winograd.h"
#include "tests/codegen/fenced.h"

namespace isoform::codegen {
namespace {

using enum ElementType;
using ir::Ints;
using ir::Scalar;
using ir::ScalarOp;
using ir::Tensor;
using ir::Value;
using Tensors = std::vector<Tensor>;

Tensors call(const Executable& executable, const ir::Program& program, const Tensors& arguments) {
  std::vector<const void*> in;
  for (const Tensor& argument : arguments) in.push_back(argument.data());
  Tensors results;
  std::vector<void*> out;
  for (const ir::Type& type : program.result_types()) {
    out.push_back(results.emplace_back(type).data());
  }
  executable.run(in.data(), out.data());
  return results;
}

void expect_same(const ir::Program& program, const Tensors& got, const Tensors& expected) {
  for (size_t k = 0; k < got.size(); ++k) {
    for (int64_t i = 0; i < got[k].type().count(); ++i) {
      const Scalar a = got[k].at(i), b = expected[k].at(i);
      if (a == b || (std::isnan(a.to_float()) && std::isnan(b.to_float()))) continue;
      ADD_FAILURE() << program[program.results()[k]].op->name << " " << got[k].type().str() << "["
                    << i << "] is " << a.str() << ", not " << b.str();
      break;
    }
  }
}

void expect_interpreted(const ir::Program& program, const Tensors& arguments,
                        const std::vector<ir::Target>& targets) {
  const Tensors expected = ir::interpret(program, arguments);
  for (const ir::Target& target : targets) {
    SCOPED_TRACE(target.cpu + ", vectors of " + std::to_string(target.vector_bytes));
    expect_same(program, run_fenced(program, arguments, target, Numerics::Strict, true), expected);
  }
}

/// Every pair of notable values, then random bits.
Tensors scalar_arguments(ElementType type) {
  std::vector<Scalar> notable{Scalar::lowest(type), Scalar::highest(type), {type, 1}};
  for (const double x : {0.0, -0.0, 1.0, -1.0, 2.0, -2.5, 0.5, 7.0, 33.0, 65520.0, 3e9, 1e-40,
                         1 + 0x1p-11 + 0x1p-40, std::nan("")}) {
    notable.push_back(Scalar::of_float(type, x));
  }
  notable.push_back(Scalar::of_int(type, (int64_t{0x101} << 54) + 1));
  std::mt19937_64 random(1);
  const auto n = std::ssize(notable);
  Tensors pair{Tensor(ir::Type{type, {512}}), Tensor(ir::Type{type, {512}})};
  for (int64_t i = 0; i < 512; ++i) {
    for (const int k : {0, 1}) {
      const Scalar any{type, random() >> (64 - ir::bit_width(type))};
      pair[k].set(i, i < n * n ? notable[k == 0 ? i / n : i % n] : any);
    }
  }
  return pair;
}

TEST(Compile, ScalarOpsGiveTheInterpretersBits) {
  for (const ElementType type : {I1, I8, U16, I32, U32, I64, U64, F16, BF16, F32, F64}) {
    SCOPED_TRACE(ir::name(type));
    ir::Builder b;
    const Value x = b.argument({type, {512}}), y = b.argument({type, {512}});
    ir::Values results;
    for (const ir::ScalarOpInfo& op : ir::scalar_ops()) {
      if ((op.accepts & ir::type_class(type)) == 0 || op.op >= ScalarOp::Select) continue;
      results.push_back(b.apply(op.op, op.arity == 1 ? ir::Values{x} : ir::Values{x, y}));
    }
    for (const double known : {0.0, -0.0, 2.0}) {
      for (const ScalarOp op : {ScalarOp::Maximum, ScalarOp::Minimum, ScalarOp::Power}) {
        if (ir::is_float(type)) results.push_back(b.apply(op, {x, b.splat_like(x, known)}));
      }
    }
    for (const ElementType to : ir::kElementTypes) results.push_back(b.convert(y, to));
    std::vector targets{host_target()};
    if (type == F16 || type == F32) targets.push_back(target_for("", ""));
    expect_interpreted(b.finish(results), scalar_arguments(type), targets);
  }
}

Tensor whole_numbers(const ir::Type& type, int seed) {
  std::mt19937 random(seed);
  Tensor tensor(type);
  for (int64_t i = 0; i < type.count(); ++i) {
    tensor.set(i, Scalar::of_int(type.element, static_cast<int64_t>(random() % 7) - 3));
  }
  return tensor;
}

/// With a second operand that is constant and one that is not, on machines of several shapes.
void check_contraction(const ir::Type& first, const ir::Type& second,
                       const std::function<Value(ir::Builder&, Value, Value)>& contract) {
  SCOPED_TRACE(first.str() + " by " + second.str());
  ir::Target cramped = host_target();  // Blocks and streams at sizes that interpret quickly.
  cramped.l1_bytes = 1 << 10;
  cramped.l2_bytes = 16 << 10;
  cramped.threads = 3;
  cramped.vector_bytes = 16;
  cramped.vector_registers = 32;
  for (const bool is_constant : {true, false}) {
    SCOPED_TRACE(is_constant ? "constant" : "an argument");
    ir::Builder b;
    Tensors arguments{whole_numbers(first, 1), whole_numbers(second, 2)};
    const Value x = b.argument(first);
    const Value w = is_constant ? b.constant(arguments[1]) : b.argument(second);
    if (is_constant) arguments.pop_back();
    const Value y = contract(b, x, w);
    const Value bias = b.constant(whole_numbers({b.element(y), {b.shape(y).back()}}, 3));
    const Value biased = b.apply(ScalarOp::Add, {y, b.broadcast_to(bias, b.shape(y))});
    expect_interpreted(b.finish({biased}), arguments, {host_target(), cramped});
  }
}

TEST(Compile, Dots) {
  const struct {
    Ints a, b, a_labels, b_labels;
    ElementType type = F32;
  } cases[] = {
      {{6, 6}, {6, 6}, {0, -1}, {-1, 1}},
      {{49, 37}, {37, 75}, {0, -1}, {-1, 1}},
      {{37, 49}, {75, 37}, {-1, 0}, {1, -1}},
      {{40, 33}, {33, 21}, {1, -1}, {-1, 0}},
      {{1, 70}, {70, 203}, {0, -1}, {-1, 1}},
      {{7, 70}, {70, 203}, {0, -1}, {-1, 1}},
      {{45, 83}, {83}, {0, -1}, {-1}},
      {{5, 83}, {19, 83}, {0, -1}, {1, -1}},
      {{300, 20}, {300, 33}, {-1, 0}, {-1, 1}},
      {{5, 9, 70}, {9, 5, 300}, {-1, -2, 0}, {-2, -1, 1}},
      {{50, 9}, {9, 3}, {0, -1}, {-1, 1}},
      {{3, 14, 20}, {3, 20, 34}, {0, 1, -1}, {0, -1, 2}},
      {{5, 20}, {5, 20, 16}, {0, -1}, {0, -1, 1}},
      {{4, 5, 3, 7}, {7, 6, 5, 10}, {0, -1, 2, -2}, {-2, 1, -1, 3}},
      {{13, 19}, {19, 27}, {0, -1}, {-1, 1}, F64},
      {{13, 19}, {19, 27}, {0, -1}, {-1, 1}, BF16},
      {{1, 40}, {40, 50}, {0, -1}, {-1, 1}, F16},
      {{13, 70}, {40, 70}, {0, -1}, {1, -1}, I8},
      {{13, 19}, {19, 27}, {0, -1}, {-1, 1}, I32},
  };
  for (const auto& c : cases) {
    check_contraction({c.type, c.a}, {c.type, c.b}, [&](ir::Builder& b, Value x, Value w) {
      return b.dot(x, w, c.a_labels, c.b_labels, c.type);
    });
  }
}

TEST(Compile, ConstantsAreFoldedForVectorsUnlikeTheHosts) {
  for (const int64_t depth : {5, 64}) {
    ir::Builder b;
    const Value x = b.constant(whole_numbers({F64, {1, depth}}, 1));
    const Value w = b.constant(whole_numbers({F64, {9, depth}}, 2));
    std::vector targets(2, host_target());
    targets[0].vector_bytes = 16;
    targets[1].vector_bytes = 64;
    expect_interpreted(b.finish({b.dot(x, w, {0, -1}, {1, -1}, F64)}), {}, targets);
  }
}

TEST(Compile, Convolutions) {
  const struct {
    Ints x, w;
    ir::Window window;
    int64_t groups = 1;
  } cases[] = {
      {{2, 7, 7, 5}, {3, 3, 5, 20}, {.low = {1, 1}, .high = {1, 1}}},
      {{1, 15, 12, 3}, {5, 5, 3, 16}, {.stride = {2, 2}, .low = {2, 0}, .high = {1, 0}}},
      {{1, 9, 9, 12}, {1, 1, 12, 24}, {.stride = {2, 2}}},
      {{1, 20, 4}, {3, 4, 9}, {.stride = {2}, .low = {3}, .high = {-1}, .window_dilation = {3}}},
      {{1, 6, 6, 12}, {3, 3, 4, 30}, {.low = {1, 1}, .high = {1, 1}}, 3},
      {{1, 8, 8, 20}, {3, 3, 1, 20}, {.low = {1, 1}, .high = {1, 1}}, 20},
      {{2, 4, 4, 16}, {3, 3, 16, 16}, {.low = {2, 2}, .high = {1, 1}, .x_dilation = {2, 2}}},
      {{1, 4, 5, 16}, {4, 2, 16, 8}, {.low = {2, 0}, .high = {2, 1}, .x_dilation = {3, 2}}},
      {{1, 9, 9, 16}, {3, 3, 16, 3}, {.low = {1, 1}, .high = {1, 1}}},
      {{1, 5, 5, 6}, {1, 1, 6, 16}, {.high = {1, 1}, .x_dilation = {2, 2}}},
      {{1, 4, 16}, {5, 8, 2}, {.stride = {3}, .low = {1}, .x_dilation = {2}}, 2},
      {{6, 8, 8, 2}, {4, 4, 2, 16}, {.high = {1, 1}, .window_dilation = {2, 2}}},
  };
  for (const auto& c : cases) {
    check_contraction({F32, c.x}, {F32, c.w}, [&](ir::Builder& b, Value x, Value w) {
      return b.convolution(x, w, c.window, c.groups, F32);
    });
  }
  check_contraction(
      {F32, {1, 6, 9, 18}}, {F32, {10, 6, 3, 3}}, [](ir::Builder& b, Value x, Value w) {
        const Value y = b.convolution(b.transpose(x, {0, 2, 3, 1}), b.transpose(w, {2, 3, 1, 0}),
                                      {.low = {1, 1}, .high = {1, 1}}, 1, F32);
        return b.transpose(y, {0, 3, 1, 2});
      });
}

TEST(Compile, TransposedConvolutionsOfAnyPeriod) {
  std::mt19937 random(1);
  const auto between = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  for (int trial = 0; trial < 12; ++trial) {
    const int64_t groups = between(1, 2), inputs = between(1, 7);
    Ints x{between(1, 2)}, w;
    ir::Window window;
    for (int64_t axes = between(1, 2); axes > 0; --axes) {
      x.push_back(between(3, 6));
      w.push_back(between(1, 5));
      window.x_dilation.push_back(between(2, 4));
      window.stride.push_back(between(1, 3));
      window.window_dilation.push_back(between(1, 2));
      window.low.push_back(between(-1, 4));
      window.high.push_back(between(5, 7));
    }
    check_contraction({F32, ir::join(x, {groups * inputs})},
                      {F32, ir::join(w, {inputs, groups * between(1, 9)})},
                      [&](ir::Builder& b, Value image, Value filter) {
                        return b.convolution(image, filter, window, groups, F32);
                      });
  }
}

TEST(Compile, SkippedZerosStillMeetAnInfiniteWeight) {
  const ir::Type image{F32, {1, 4, 4, 8}}, filter{F32, {3, 3, 8, 16}};
  ir::Builder b;
  const Value x = b.argument(image), w = b.argument(filter);
  const Value y =
      b.convolution(x, w, {.low = {1, 1}, .high = {2, 2}, .x_dilation = {2, 2}}, 1, F32);
  Tensors arguments{whole_numbers(image, 1), whole_numbers(filter, 2)};
  arguments[1].set(5, Scalar::highest(F32));
  expect_interpreted(b.finish({y}), arguments, {host_target()});
}

TEST(Compile, MaskedDots) {
  for (const bool keeps_lower : {true, false}) {
    check_contraction({F32, {45, 32}}, {F32, {32, 50}}, [&](ir::Builder& b, Value x, Value w) {
      const Value y = b.dot(x, w, {0, -1}, {-1, 1}, F32), fill = b.splat_like(y, -9);
      const Value lower =
          b.apply(ScalarOp::Ge, {b.iota({I32, b.shape(y)}, 0), b.iota({I32, b.shape(y)}, 1)});
      return b.apply(ScalarOp::Select, {lower, keeps_lower ? y : fill, keeps_lower ? fill : y});
    });
  }
}

TEST(Compile, WinogradEqualsTheConvolution) {
  const ir::Type image{F32, {2, 7, 10, 12}}, filter{F32, {3, 3, 12, 20}};
  const auto winograd = [](ir::Builder& b, Value x, Value w) {
    const Value tiles = b.add(ir::kWinogradInput, {x}, {Ints{1, 0}, Ints{4, 4}});
    const Value products =
        b.dot(tiles, b.add(ir::kWinogradFilter, {w}), {0, 1, 2, 3, 4, -1}, {2, 3, -1, 5}, F32);
    return b.add(ir::kWinogradOutput, {products}, {Ints{7, 8}});
  };
  check_contraction(image, filter, winograd);

  ir::Builder b;
  const Value x = b.argument(image), w = b.argument(filter);
  const Value direct = b.convolution(x, w, {.low = {1, 0}, .high = {1, 0}}, 1, F32);
  const Tensors both = ir::interpret(b.finish({direct, winograd(b, x, w)}),
                                     Tensors{whole_numbers(image, 1), whole_numbers(filter, 2)});
  for (int64_t i = 0; i < both[0].type().count(); ++i) {
    ASSERT_EQ(both[0].at(i).to_float(), both[1].at(i).to_float()) << i;
  }
}

ir::Program squaring(int64_t size) {
  ir::Builder b;
  const Value x = b.argument({F32, {size, size}});
  const Value square = b.dot(x, x, {0, -1}, {-1, 1}, F32);
  return b.finish({b.dot(square, x, {0, -1}, {1, -1}, F32)});
}

TEST(Compile, RunsFromManyThreadsAndAfterFork) {
  const ir::Program program = squaring(200);
  const Tensors arguments{whole_numbers(program.argument_types()[0], 1)};
  const Tensors expected = call(Executable(compile(program, host_target())), program, arguments);
  ir::Target target = host_target();
  target.threads = 2;
  const Executable executable(compile(program, target));
  {
    std::vector<std::jthread> callers;
    for (int k = 0; k < 3; ++k) {
      callers.emplace_back([&] {
        for (int n = 0; n < 5; ++n) EXPECT_TRUE(call(executable, program, arguments) == expected);
      });
    }
  }
  const pid_t child = fork();
  if (child == 0) _exit(call(executable, program, arguments) == expected ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Compile, WritesCodeForOtherMachines) {
  const auto assembly = [](const char* triple, const char* cpu) {
    return compile(squaring(64), target_for(triple, cpu), {.format = CodeFormat::Assembly}).code;
  };
  EXPECT_NE(assembly("arm64-linux-gnu", "neoverse-n1").find("fmla"), std::string::npos);
  EXPECT_NE(assembly("x86_64-linux-gnu", "skylake-avx512").find("zmm"), std::string::npos);
  EXPECT_THROW(target_for("riscv64-linux-gnu", ""), Error);
  EXPECT_THROW(target_for("x86_64-linux-gnu", "neoverse-n1"), Error);
  // No CPU has both AMD's FMA4 and AVX-512.
  Compiled impossible = compile(squaring(4), target_for("x86_64-linux-gnu", ""));
  impossible.target.features = "+fma4,+avx512f";
  EXPECT_THROW(Executable{impossible}, Error);
}

}  // namespace
}  // namespace isoform::codegen
