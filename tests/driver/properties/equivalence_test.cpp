// Random programs keep their values through rewriting, printing and compiling. RC_PARAMS sets the
// seed and the number of programs: see docs/testing.md.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <set>

#include "driver/arrays.h"
#include "driver/pipeline.h"
#include "extract/tensor/choices.h"
#include "formats/mlir/print.h"
#include "formats/mlir/read.h"
#include "ir/interpreter.h"
#include "ir/ops/ops.h"
#include "isoform/properties.h"
#include "rules/dsl/rewrites.h"
#include "rules/premises/checks.h"
#include "support/error.h"
#include "tests/codegen/fenced.h"

namespace isoform::properties {
namespace {

using Tensors = std::vector<ir::Tensor>;

/// Another machine whose code this one can run. Small caches make small programs tile.
ir::Target other_target(uint32_t seed) {
  ir::Target target = seed % 2 == 0 ? codegen::target_for("", "") : codegen::host_target();
  if (seed % 2 == 1) {
    target.vector_bytes = 16 << (seed % 3);
    target.dots.clear();
  }
  target.threads = 2 + seed % 5 / 3;
  if (seed % 7 < 4) std::tie(target.l1_bytes, target.l2_bytes) = std::pair(2 << 10, 16 << 10);
  return target;
}

void require_same(std::string_view what, const Tensors& got, const Tensors& expected,
                  Numerics numerics) {
  const auto wrong = mismatch(driver::to_public(got), driver::to_public(expected), numerics);
  if (wrong) fail("{}: {}", what, *wrong);
}

void check_case(const Case& given, uint32_t seed, Numerics numerics) {
  const ir::Program& program = given.program.ir();
  Tensors arguments;
  for (const Array& array : given.arguments) arguments.push_back(driver::to_ir(array));
  const Tensors expected = ir::interpret(program, arguments);
  const auto check_interpreted = [&](std::string_view what, const ir::Program& form) {
    require_same(fmt::format("{}\n{}", form.str(), what), ir::interpret(form, arguments), expected,
                 numerics);
  };
  const auto check_compiled = [&](const ir::Program& form, const ir::Target& target) {
    require_same(fmt::format("{}\nkernel for {}, vectors of {}, {} threads", form.str(), target.cpu,
                             target.vector_bytes, target.threads),
                 codegen::run_fenced(form, arguments, target, numerics, seed % 11 < 8), expected,
                 numerics);
  };

  const Options options{.numerics = numerics, .threads = 1};
  const ir::Target host = driver::host_for(options);
  const ir::Program optimized =
      driver::rewrite(program, options, driver::kernel_pricing(options, host)).optimized.program;
  check_interpreted("optimized", optimized);
  check_compiled(optimized, host);

  // Without validation, which would hide a wrong rule by refusing it.
  const bool with_layout = seed % 17 < 9;
  const auto rewrites = rules::make_rewrites(rules::library(), {numerics, with_layout}, host);
  const rules::Saturation saturation = rules::saturate(program, rewrites, {.nodes = 500});
  const rules::Derivation derivation =
      saturation.derive(extract::random_choice(saturation.alternatives(), seed));
  const ir::Program any = rules::with_checks(program, derivation);
  check_interpreted("a random extraction", any);
  check_compiled(seed % 13 < 7 ? any : program, other_target(seed));

  // Layout rules make ops that only our own kernels have.
  const ir::Program& portable = with_layout ? program : any;
  const std::string text =
      formats::print_mlir(portable, seed % 4 == 0 ? Dialect::Linalg : Dialect::StableHlo);
  check_interpreted("printed and read back", formats::read_mlir(Source("printed", text)));
}

void check_random_programs(Numerics numerics) {
  setenv("RC_PARAMS", "seed=1 max_success=100", /*overwrite=*/0);
  const bool all_agree = rc::check([numerics] {
    const auto any_seed = rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<uint32_t>()));
    const uint32_t seed = *any_seed;
    // A few are large enough to be blocked for real caches.
    const Domain domain{
        .numerics = numerics, .steps = 12, .elements = seed % 79 == 0 ? 200'000 : 20'000};
    const auto property = [&](const Case& given) {
      check_case(given, seed, numerics);
      return std::nullopt;
    };
    const Outcome outcome = check(property, domain, 1, seed);
    if (!outcome.passed()) RC_FAIL(outcome.message);
  });
  EXPECT_TRUE(all_agree);
}

TEST(RandomPrograms, HoldEveryOpAndType) {
  std::set<const ir::OpDef*> ops;
  std::set<ElementType> types;
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    const Case given = random_case(seed, {.steps = 5, .elements = 400});
    for (const ir::Node& node : given.program.ir().nodes()) {
      ops.insert(node.op);
      types.insert(node.type.element);
    }
  }
  EXPECT_EQ(types.size(), std::size(ir::kElementTypes));
  for (const ir::OpDef* op : ir::all_ops()) {
    const bool comes_of_search = op->name.starts_with("winograd") || op == &ir::kFallback ||
                                 op == &ir::kPinned || op == &ir::kVerbatim ||
                                 op == &ir::kUpdateSlice || op == &ir::kDiagonal ||
                                 op == &ir::kSegmentSum || op == &ir::kStored || op == &ir::kSize ||
                                 op == &ir::kBlockDot || op == &ir::kRoutine;
    EXPECT_TRUE(ops.contains(op) || comes_of_search) << op->name;
  }
}

TEST(RandomPrograms, KeepEveryBitInStrictMode) { check_random_programs(Numerics::Strict); }
TEST(RandomPrograms, KeepTheirValuesInRelaxedMode) { check_random_programs(Numerics::Relaxed); }

}  // namespace
}  // namespace isoform::properties
