#include "codegen/plan/regions.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <set>

#include "ir/builder.h"
#include "ir/interpreter.h"

namespace isoform::codegen {
namespace {

using ir::ScalarOp;
using ir::Value;

const ir::Type kPair{ElementType::I64, {2}};

/// Three kinds of op, one for each back end.
constexpr ScalarOp kKinds[] = {ScalarOp::Subtract, ScalarOp::Add, ScalarOp::Xor};

Annotation by_kind(const ir::Program& program) {
  return annotate(program, [&](Value v) {
    return static_cast<int>(std::ranges::find(kKinds, program[v].op->scalar) - kKinds);
  });
}

int draw(int below) { return *rc::gen::resize(100, rc::gen::inRange(0, below)); }

ir::Program random_dag() {
  ir::Builder b;
  ir::Values values{b.splat(ir::Scalar::of_int(kPair.element, 7), kPair.shape),
                    b.constant(ir::Tensor::of_ints(kPair.element, {3, 5})), b.argument(kPair),
                    b.argument(kPair)};
  const int kinds = 2 + draw(2), reach = 2 + draw(12);
  const auto recent = [&] {
    return values[values.size() - 1 - draw(std::min<int>(reach, values.size()))];
  };
  for (int left = draw(60); left > 0; --left) {
    values.push_back(b.apply(kKinds[draw(kinds)], {recent(), recent()}));
  }
  ir::Values results{values.back()};
  for (int left = draw(8); left > 0; --left) results.push_back(values[draw(values.size())]);
  return b.finish(results);
}

std::vector<ir::Tensor> run(const Partition& partition, std::vector<ir::Tensor> values) {
  const auto at = [&](const ir::Values& v) { return ir::pick(values, {v.begin(), v.end()}); };
  for (const Partition::Call& call : partition.calls) {
    values = ir::join(values, ir::interpret(call.body, at(call.operands)));
  }
  return at(partition.results);
}

void check_partition(const ir::Program& program) {
  const Annotation annotation = by_kind(program);
  const std::vector<Region> regions = merge_regions(program, annotation);

  std::vector<int> region_of(program.size(), -1);
  for (int r = 0; r < std::ssize(regions); ++r) {
    for (const Value v : regions[r].nodes) {
      RC_ASSERT(region_of[v] == -1);
      RC_ASSERT(annotation[v] == regions[r].backend);
      region_of[v] = r;
    }
  }
  std::vector<std::set<int>> producers(regions.size()), ancestors(regions.size());
  for (Value v = 0; v < program.size(); ++v) {
    RC_ASSERT((region_of[v] == -1) == (annotation[v] == kNoBackend));
    for (const Value operand : program[v].operands) {
      RC_ASSERT(region_of[operand] <= region_of[v]);  // So there is no cycle.
      if (region_of[operand] >= 0 && region_of[operand] < region_of[v]) {
        producers[region_of[v]].insert(region_of[operand]);
      }
    }
  }
  for (size_t r = 0; r < regions.size(); ++r) {
    for (const int p : producers[r]) ancestors[r].insert(ancestors[p].begin(), ancestors[p].end());
    for (const int p : producers[r]) {
      const bool has_detour = ancestors[r].contains(p);
      RC_ASSERT(has_detour || regions[p].backend != regions[r].backend);
    }
    ancestors[r].insert(producers[r].begin(), producers[r].end());
  }

  const std::vector arguments{ir::Tensor::of_ints(kPair.element, {1009, -77}),
                              ir::Tensor::of_ints(kPair.element, {-31, 123457})};
  const bool unchanged =
      run(outline(program, regions), arguments) == ir::interpret(program, arguments);
  RC_ASSERT(unchanged);
}

TEST(Regions, OfRandomDagsAreAcyclicAndMaximalAndKeepTheResults) {
  EXPECT_TRUE(rc::check([] {
    for (int round = 0; round < 5; ++round) check_partition(random_dag());
  }));
}

TEST(Regions, ADiamondStaysApartOnlyIfItsSideBelongsToAnother) {
  for (const auto& [side, count] : {std::pair{ScalarOp::Xor, 3}, {ScalarOp::Add, 1}}) {
    ir::Builder b;
    const Value x = b.argument(kPair), top = b.apply(ScalarOp::Add, {x, x});
    const ir::Program program = b.finish({b.apply(ScalarOp::Add, {top, b.apply(side, {top, x})})});
    EXPECT_EQ(merge_regions(program, by_kind(program)).size(), count);
  }
}

TEST(Regions, ALongLadderOfSkipsIsDividedRungByRung) {
  constexpr int kRungs = 5000;
  ir::Builder b;
  const Value x = b.argument(kPair);
  ir::Values saved;
  Value v = x;
  for (int k = 0; k < kRungs; ++k) {
    saved.push_back(b.apply(ScalarOp::Add, {v, x}));
    v = b.apply(ScalarOp::Xor, {saved.back(), x});
  }
  for (int k = kRungs; k-- > 0;) {
    v = b.apply(ScalarOp::Subtract, {b.apply(ScalarOp::Add, {v, saved[k]}), x});
  }
  const ir::Program program = b.finish({v});
  EXPECT_EQ(merge_regions(program, by_kind(program)).size(), 4 * kRungs);
}

}  // namespace
}  // namespace isoform::codegen
