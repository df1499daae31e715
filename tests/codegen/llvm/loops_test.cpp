// Compiles random programs and holds them to the interpreter's bits. Their values stay small whole
// numbers, so that every order of summation gives one answer.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "codegen/llvm/compile.h"
#include "codegen/plan/plan.h"
#include "ir/builder.h"
#include "ir/interpreter.h"

namespace isoform::codegen {
namespace {

using ir::Ints;
using ir::ScalarOp;
using ir::Value;
using ir::Values;
using enum ElementType;

/// An array with a page that cannot be touched just before it, or just after it.
class FencedArray {
 public:
  FencedArray(int64_t bytes, bool fence_after)
      : page_(sysconf(_SC_PAGESIZE)), size_((bytes / page_ + 3) * page_) {
    map_ = static_cast<std::byte*>(
        mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(map_ + page_, size_ - 2 * page_, PROT_READ | PROT_WRITE);
    data_ = fence_after ? map_ + size_ - page_ - bytes : map_ + page_;
    std::memset(data_, 0x5A, bytes);
  }
  FencedArray(const FencedArray&) = delete;
  ~FencedArray() { munmap(map_, size_); }

  std::byte* data() const { return data_; }

 private:
  int64_t page_, size_;
  std::byte *map_, *data_;
};

class RandomProgram {
 public:
  explicit RandomProgram(uint64_t seed) : random_(seed) {}

  ir::Tensor tensor(const ir::Type& type) {
    ir::Tensor t(type);
    for (int64_t k = 0; k < type.count(); ++k)
      t.set(k, ir::Scalar::of_int(type.element, between(-4, 9)));
    return t;
  }

  ir::Program make() {
    ir::Builder b;
    const ElementType element =
        pick<ElementType>({F32, F32, F32, F32, F64, I32, I64, U8, I16, F16, BF16});
    Values values{b.argument({element, shape()})};
    for (int64_t steps = between(1, 8); steps > 0; --steps) {
      const Value next = grow(b, between(0, 3) > 0 ? values.back() : pick(values), values, 0);
      if (b.type(next).count() <= kLargest && b.rank(next) <= 5) values.push_back(next);
    }
    Values results{values.back()};
    while (between(0, 3) == 0) results.push_back(pick(values));
    return b.finish(results);
  }

 private:
  static constexpr int64_t kLargest = 30'000;

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  template <class T>
  T pick(const std::vector<T>& options) {
    return options[between(0, std::ssize(options) - 1)];
  }

  /// On both sides of each vector width and tile.
  int64_t size() {
    if (between(0, 80) == 0) return 0;
    return pick<int64_t>(
        {1, 2, 3, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 63, 65, 128, 259, 300});
  }

  Ints shape() {
    Ints sizes;
    for (int64_t rank = pick<int64_t>({0, 1, 2, 2, 2, 2, 3, 3, 3, 4}); rank > 0; --rank) {
      if (const int64_t n = size(); ir::product(sizes) * n <= kLargest / 3) sizes.push_back(n);
    }
    return sizes;
  }

  Ints shuffled(int rank) {
    Ints axes = ir::range(0, rank);
    for (int k = 1; k < rank; ++k) std::swap(axes[k], axes[between(0, k)]);
    return axes;
  }

  Ints some_axes(int rank) {
    Ints axes = ir::range(0, rank);
    std::erase_if(axes, [&](int64_t axis) { return between(0, axis + 1 == rank ? 1 : 2) > 0; });
    return axes;
  }

  Ints each(int rank, int64_t low, int64_t high) {
    Ints amounts(rank);
    for (int64_t& amount : amounts)
      amount = between(0, 1) == 0 ? std::max<int64_t>(low, 0) : between(low, high);
    return amounts;
  }

  /// Bodies are closed, so below the top level it is a constant.
  Value leaf(ir::Builder& b, const ir::Type& type, int depth) {
    return depth > 0 || between(0, 2) == 0 ? b.constant(tensor(type)) : b.argument(type);
  }

  Value partner(ir::Builder& b, Value x, const Values& values, int depth) {
    Values alike;
    std::ranges::copy_if(values, std::back_inserter(alike),
                         [&](Value v) { return b.type(v) == b.type(x); });
    if (between(0, 1) == 0 && !alike.empty()) return pick(alike);
    if (between(0, 1) == 0) return leaf(b, b.type(x), depth);
    const Ints axes = some_axes(b.rank(x));
    return b.broadcast(leaf(b, {b.element(x), ir::pick(b.shape(x), axes)}, depth), b.shape(x),
                       axes);
  }

  static Value small(ir::Builder& b, Value x) {
    if (!ir::is_float(b.element(x))) return x;
    return b.clamp(b.splat_like(x, -11), x, b.splat_like(x, 13));
  }

  static ir::Body scalar_body(const std::vector<ElementType>& arguments,
                              const std::function<Values(ir::Builder&, const Values&)>& results) {
    ir::Builder b;
    Values xs;
    for (const ElementType element : arguments) xs.push_back(b.argument({element, {}}));
    return ir::make_body(b.finish(results(b, xs)));
  }

  Value reshaped(ir::Builder& b, Value x) {
    Ints sizes;
    int64_t rest = b.type(x).count();
    for (int tries = 0; tries < 6 && rest > 0 && sizes.size() < 3; ++tries) {
      const int64_t n = between(0, 1) == 0 || b.rank(x) == 0 ? between(1, 8) : pick(b.shape(x));
      if (rest % n != 0) continue;
      sizes.insert(sizes.begin() + between(0, std::ssize(sizes)), n);
      rest /= n;
    }
    sizes.insert(sizes.begin() + between(0, std::ssize(sizes)), rest);
    return b.reshape(x, sizes);
  }

  Value sliced(ir::Builder& b, Value x) {
    Ints start, limit;
    for (const int64_t n : b.shape(x)) {
      start.push_back(between(0, n / 3));
      limit.push_back(n - between(0, n / 3));
    }
    return b.slice(x, start, limit, each(b.rank(x), 1, 3 + 3 * between(0, 1)));
  }

  Value windowed(ir::Builder& b, Value x, int depth) {
    const int rank = b.rank(x);
    Ints sizes = each(rank, 1, 3), stride = each(rank, 1, 2);
    if (const int64_t axis = between(0, 2 * rank);
        axis < rank && b.type(x).count() < 2000 && b.shape(x)[axis] > 0) {
      Ints whole(rank, 1), low(rank, 0), high(rank, 0);
      whole[axis] = b.shape(x)[axis];
      (between(0, 1) == 0 ? low : high)[axis] = whole[axis] - 1;
      const Value initial = b.scalar(ir::Scalar::of_int(b.element(x), between(0, 1)));
      return small(b, b.reduce_window(x, initial, whole, {{}, low, high},
                                      pick<ScalarOp>({ScalarOp::Add, ScalarOp::Maximum})));
    }
    return small(b, b.reduce_window(x, leaf(b, {b.element(x), {}}, depth), sizes,
                                    {stride, each(rank, 0, 2), each(rank, 0, 2)},
                                    pick<ScalarOp>({ScalarOp::Add, ScalarOp::Maximum})));
  }

  Value contracted(ir::Builder& b, Value x, int depth) {
    const int rank = b.rank(x);
    const int64_t axis = between(0, rank - 1), columns = size();
    if (b.type(x).count() * columns > 10 * kLargest) return x;
    Ints labels = ir::range(0, rank - 1);
    labels.insert(labels.begin() + axis, -1);
    const Value w = leaf(b, {b.element(x), {b.shape(x)[axis], columns}}, depth);
    return small(b, b.dot(x, w, labels, {-1, rank - 1}, b.element(x)));
  }

  Value updated(ir::Builder& b, Value x, int depth, bool reads) {
    Ints sizes;
    Values starts;
    for (const int64_t n : b.shape(x)) {
      sizes.push_back(between(std::min<int64_t>(n, 1), n));
      starts.push_back(leaf(b, {I32, {}}, depth));
    }
    const Value part = b.add(ir::kDynamicSlice, ir::join({x}, starts), {sizes});
    if (reads) return part;
    std::ranges::reverse(starts);
    const Value update = b.apply(ScalarOp::Subtract, {leaf(b, b.type(part), depth), part});
    return b.add(ir::kDynamicUpdateSlice, ir::join({x, update}, starts));
  }

  Value opaque(ir::Builder& b, Value x, int64_t axis, int depth) {
    const ElementType element = b.element(x);
    const Value positions = b.iota(b.type(x).with(I32), axis);
    const int64_t kind = between(0, 2);
    if (kind == 0) {
      const ir::Body before =
          scalar_body({element, element, I32, I32}, [](ir::Builder& s, const Values& v) {
            return Values{s.apply(ScalarOp::Lt, {v[0], v[1]})};
          });
      const Values sorted = b.add_opaque(ir::kSort, {x, positions}, {axis, ir::Bodies{before}});
      return small(b, b.convert(pick(sorted), element));
    }
    if (kind == 1) {
      const ir::Body argmax =
          scalar_body({element, I32, element, I32}, [](ir::Builder& s, const Values& v) {
            const Value wins = s.apply(ScalarOp::Gt, {v[2], v[0]});
            return Values{s.apply(ScalarOp::Select, {wins, v[2], v[0]}),
                          s.apply(ScalarOp::Select, {wins, v[3], v[1]})};
          });
      const Values operands{x, positions, leaf(b, {element, {}}, depth), leaf(b, {I32, {}}, depth)};
      return small(
          b, b.convert(pick(b.add_opaque(ir::kFold, operands, {Ints{axis}, ir::Bodies{argmax}})),
                       element));
    }
    Ints rows = b.shape(x);
    rows[0] = between(0, 9);
    const ir::Body subtract = scalar_body({element, element}, [](ir::Builder& s, const Values& v) {
      return Values{s.apply(ScalarOp::Subtract, {v[1], v[0]})};
    });
    const Values operands{x, leaf(b, {I64, {rows[0]}}, depth), leaf(b, {element, rows}, depth)};
    return small(b, b.add_opaque(ir::kScatter, operands, {ir::Bodies{subtract}})[0]);
  }

  /// Takes a counter and two tensors, and gives the next three.
  ir::Body step_body(const ir::Type& type, int depth) {
    ir::Builder b;
    const Value counter = b.argument({I32, {}});
    Values values{b.argument(type), b.argument(type)};
    for (int tries = 0; tries < 5; ++tries) {
      const Value next = grow(b, pick(values), values, depth + 1);
      if (b.type(next) == type) values.push_back(next);
    }
    return ir::make_body(b.finish({b.apply(ScalarOp::Add, {counter, b.splat_like(counter, 1)}),
                                   values.back(), pick(values)}));
  }

  Value controlled(ir::Builder& b, Value x, Value y, int depth) {
    const ir::Type type = b.type(x);
    const Value counter = leaf(b, {I32, {}}, depth);
    if (between(0, 2) == 0) {
      const ir::Bodies branches{step_body(type, depth), step_body(type, depth)};
      return b.add_opaque(ir::kCase, {counter, counter, x, y}, {branches})[between(1, 2)];
    }
    ir::Builder test;
    const Value count = test.argument({I32, {}});
    test.argument(type);
    test.argument(type);
    const Value goes_on = test.apply(ScalarOp::Lt, {count, test.splat_like(count, 4)});
    const ir::Bodies bodies{ir::make_body(test.finish({goes_on})), step_body(type, depth)};
    return b.add_opaque(ir::kWhile, {counter, x, y}, {bodies})[between(1, 2)];
  }

  Value grow(ir::Builder& b, Value x, const Values& values, int depth) {
    const int rank = b.rank(x);
    const ElementType element = b.element(x);
    const int64_t axis = between(0, std::max(rank - 1, 0));
    const int64_t kind = between(0, rank == 0 ? 5 : 19);
    switch (kind) {
      case 0:
      case 1: {
        const ScalarOp op = pick<ScalarOp>(
            {ScalarOp::Add, ScalarOp::Subtract, ScalarOp::Multiply, ScalarOp::Maximum});
        return small(b, b.apply(op, {x, partner(b, x, values, depth)}));
      }
      case 2: {
        const Value y = partner(b, x, values, depth);
        const Value z =
            rank == 0 ? y : small(b, b.convert(b.iota(b.type(x).with(I32), axis), element));
        return b.apply(ScalarOp::Select, {b.apply(ScalarOp::Lt, {x, y}), x, z});
      }
      case 3:
        return reshaped(b, x);
      case 4: {
        Ints sizes = b.shape(x);
        sizes.insert(sizes.begin() + axis, size());
        return b.broadcast(x, sizes, ir::other_axes(rank + 1, {axis}));
      }
      case 5:
        return depth < 2 && b.type(x).count() < 2000
                   ? controlled(b, x, partner(b, x, values, depth), depth)
                   : x;
      case 6:
      case 7:
        return b.transpose(x, shuffled(rank));
      case 8:
        return sliced(b, x);
      case 9: {
        Ints low = each(rank, -1, 3);
        if (b.type(x).count() == 0) low = Ints(rank, 1);
        return b.pad(x, leaf(b, {element, {}}, depth), low, each(rank, 0, 3),
                     each(rank, 0, between(0, 2)));
      }
      case 10:
        return b.reverse(x, some_axes(rank));
      case 11: {
        const Value part =
            b.slice_axis(partner(b, x, values, depth), axis, 0, between(0, b.shape(x)[axis]));
        return b.concatenate(pick<Values>({{x, part}, {part, x, part}}), axis);
      }
      case 12:
      case 13: {
        const Ints axes = some_axes(rank);
        const Value total =
            small(b, b.reduce(x, axes, pick<ScalarOp>({ScalarOp::Add, ScalarOp::Maximum})));
        if (kind == 12) return total;
        return b.apply(ScalarOp::Subtract,
                       {x, b.broadcast(total, b.shape(x), ir::other_axes(rank, axes))});
      }
      case 14:
        return windowed(b, x, depth);
      case 15:
        return contracted(b, x, depth);
      case 16:
        return b.shape(x)[axis] == 0
                   ? x
                   : b.gather(x, leaf(b, {pick<ElementType>({I32, U8}), {size()}}, depth), axis);
      case 17:
      case 18:
        return updated(b, x, depth, between(0, 2) == 0);
      default:
        return opaque(b, x, axis, depth);
    }
  }

  std::mt19937_64 random_;
};

/// This CPU's instructions, planned as if for other machines. Small caches make small programs
/// tile.
ir::Target target_of(uint64_t seed) {
  ir::Target target = host_target();
  target.vector_bytes = std::array{32, 16, 32, 64}[seed % 4];
  target.threads = 1 + seed % 3;
  if (seed % 5 < 3) std::tie(target.l1_bytes, target.l2_bytes) = std::pair(2 << 10, 16 << 10);
  return target;
}

void expect_interpreters_bits(const ir::Program& program, const ir::Target& target,
                              RandomProgram& random, bool fence_after) {
  SCOPED_TRACE(program.str());
  std::vector<ir::Tensor> arguments;
  std::vector<std::unique_ptr<FencedArray>> memory;
  std::vector<void*> addresses;
  const auto reserve = [&](const ir::Type& type) {
    memory.push_back(std::make_unique<FencedArray>(type.bytes(), fence_after));
    return addresses.emplace_back(memory.back()->data());
  };
  for (const ir::Type& type : program.argument_types()) {
    arguments.push_back(random.tensor(type));
    std::ranges::copy(arguments.back().bytes(), static_cast<std::byte*>(reserve(type)));
  }
  for (const ir::Type& type : program.result_types()) reserve(type);
  Executable(compile(program, target, {.numerics = Numerics::Strict}))
      .run(addresses.data(), addresses.data() + arguments.size());

  const std::vector<ir::Tensor> expected = ir::join(arguments, ir::interpret(program, arguments));
  for (size_t k = 0; k < expected.size(); ++k) {
    const ir::Tensor actual(expected[k].type(), addresses[k], nullptr);
    for (int64_t at = 0; at < actual.type().count(); ++at) {
      ASSERT_EQ(actual.at(at).bits, expected[k].at(at).bits)
          << "array " << k << ", element " << at << "\n"
          << make_plan(program, target, Numerics::Strict).str();
    }
  }
}

/// --gtest_random_seed moves the range of seeds, for a longer search.
TEST(Loops, RandomProgramsGiveTheInterpretersBitsAndStayInsideTheirArrays) {
  constexpr uint64_t kPrograms = 150;
  const uint64_t first = kPrograms * GTEST_FLAG_GET(random_seed);
  for (uint64_t seed = first; seed < first + kPrograms && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomProgram random(seed);
    expect_interpreters_bits(random.make(), target_of(seed), random, seed % 7 < 5);
  }
}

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
  RandomProgram random(0);
  for (const Function& f : functions) {
    const ir::Program program = program_of({701, 1003}, f);
    EXPECT_GT(make_plan(program, target, Numerics::Strict).kernels[0].shares, 1) << program.str();
    expect_interpreters_bits(program, target, random, true);
  }
}

TEST(Loops, RowWiseStagesShareOneKernelAndKeepOnlyATile) {
  const Plan plan = make_plan(program_of({4096, 1000}, normalized), {}, Numerics::Strict);
  EXPECT_EQ(plan.call.steps.size(), 1) << plan.str();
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

TEST(Loops, RelaxedDivisionOfARowHoldsAtTheEndsOfTheRange) {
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
        EXPECT_FLOAT_EQ(quotients[k], exact) << dividends[k] << " / " << divisor;
      }
    }
  }
}

}  // namespace
}  // namespace isoform::codegen
