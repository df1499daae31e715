// The proof of plans accepts what the planner makes, and no fault that is planted in it.

#include <gmock/gmock.h>

#include <map>

#include "codegen/plan/planner.h"
#include "driver/arrays.h"
#include "driver/layout/layouts.h"
#include "driver/properties/random_program.h"
#include "driver/proved_plan.h"
#include "ir/interpreter.h"
#include "isoform/tensor.h"
#include "support/environment.h"
#include "tests/codegen/fenced.h"
#include "tests/driver/properties/planted_faults.h"

namespace isoform::properties {
namespace {

using codegen::make_plan;
using codegen::Plan;
using codegen::Purpose;
using driver::Specimen;
using ir::Verdict;

/// ISOFORM_PLANS=20000 makes a long run.
uint32_t plan_count() { return std::stoul(environment_variable("ISOFORM_PLANS").value_or("300")); }

Numerics numerics_of(uint32_t seed) { return seed % 3 == 0 ? Numerics::Strict : Numerics::Relaxed; }

Specimen specimen_of(uint32_t seed) {
  return driver::random_specimen(seed,
                                 {.numerics = numerics_of(seed), .steps = 10, .elements = 6000});
}

/// Small caches make small programs tile.
ir::Target cramped(ir::Target target, uint32_t seed) {
  target.threads = 1 + seed % 5 / 2;
  if (seed % 7 < 4) std::tie(target.l1_bytes, target.l2_bytes) = std::pair(2 << 10, 16 << 10);
  return target;
}

ir::Program laid_out(const ir::Program& program, const ir::Target& target) {
  return extract::laid_out(program, driver::with_layouts({extract::Audience::OwnKernels, target}));
}

std::optional<std::string> wrong_result(const Plan& plan, const Specimen& given,
                                        Numerics numerics) {
  return mismatch(
      driver::to_public(codegen::run_fenced(plan, given.program, given.arguments, numerics, true)),
      driver::to_public(ir::interpret(given.program, given.arguments)), numerics);
}

Tensor blurred(const Tensor& x) {
  const int64_t rows = x.shape()[0], columns = x.shape()[1];
  return slice(x, {0, 0}, {rows - 1, columns - 1}) + slice(x, {1, 0}, {rows, columns - 1}) +
         slice(x, {0, 1}, {rows - 1, columns});
}

/// What random programs seldom hold: groups of rows, stencils, deep and masked products, and
/// convolutions.
std::vector<ir::Program> layers() {
  std::vector<ir::Program> programs;
  const auto add = [&](const std::vector<Shape>& shapes, const auto& body) {
    Builder b;
    std::vector<Tensor> x;
    for (const Shape& shape : shapes) x.push_back(argument(b, {ElementType::F32, shape}));
    programs.push_back(finish({body(x, b)}).ir());
  };
  add({{203, 50}}, [](auto& x, Builder&) { return softmax(x[0]); });
  add({{43, 700}, {700, 50}}, [](auto& x, Builder&) { return tanh(matmul(x[0], x[1])); });
  add({{5, 300}, {40, 300}}, [](auto& x, Builder&) { return einsum("ik,jk->ij", {x[0], x[1]}); });
  add({{64, 40}, {40, 64}}, [](auto& x, Builder& b) {
    const TensorType grid{ElementType::I32, {64, 64}};
    return select(iota(b, grid, 0) >= iota(b, grid, 1), matmul(x[0], x[1]), 0);
  });
  add({{2, 9, 9, 5}, {3, 3, 5, 20}},
      [](auto& x, Builder&) { return convolution(x[0], x[1], {.low = {1, 1}, .high = {1, 1}}); });
  add({{9}, {9}}, [](auto& x, Builder&) { return 1 / maximum(x[0], x[1]); });
  add({{200, 300}}, [](auto& x, Builder&) { return blurred(tanh(blurred(tanh(blurred(x[0]))))); });
  add({{20, 600}, {600, 16}}, [](auto& x, Builder&) { return matmul(softmax(x[0] + x[0]), x[1]); });
  add({{300, 300}}, [](auto& x, Builder&) { return sum(x[0], {0, 1}); });
  return programs;
}

void expect_proved_plans(uint32_t seed) {
  static const ir::Target kTargets[] = {codegen::target_for("x86_64-linux-gnu", "haswell"),
                                        codegen::target_for("x86_64-linux-gnu", "skylake-avx512"),
                                        codegen::target_for("aarch64-linux-gnu", "neoverse-n1")};
  const ir::Program program = laid_out(specimen_of(seed).program, kTargets[seed / 3 % 3]);
  for (const Purpose purpose : {Purpose::Compile, Purpose::TestSharing, Purpose::Plain}) {
    const ir::Target target = cramped(kTargets[seed / 3 % 3], seed + static_cast<int>(purpose));
    const verify::PlanProof proof = verify::check_plan(
        make_plan(program, target, numerics_of(seed), purpose), program, numerics_of(seed));
    EXPECT_EQ(proof.verdict, Verdict::Proved) << "seed " << seed << ": " << proof.reason << "\n"
                                              << program.str();
  }
}

TEST(PlanProofs, HoldForRandomProgramsOnEveryKindOfCpu) {
  for (uint32_t seed = 0; seed < plan_count(); ++seed) expect_proved_plans(seed);
}

TEST(PlanProofs, HoldWhereABranchHandsOnWhatNothingReads) {
  for (const uint32_t seed : {3630, 5115}) expect_proved_plans(seed);
}

TEST(PlanProofs, RefuteEveryKindOfFault) {
  std::vector<ir::Program> programs = layers();
  std::vector<Fault> left = faults();
  ASSERT_GE(left.size(), 30);
  for (uint32_t seed = 0; seed < 1000 && !left.empty(); ++seed) {
    const ir::Program program =
        laid_out(seed < 4 * programs.size() ? programs[seed / 4] : specimen_of(seed).program,
                 cramped({}, seed));
    const Plan right =
        make_plan(program, cramped({}, seed), Numerics::Relaxed, Purpose::TestSharing);
    ASSERT_EQ(verify::check_plan(right, program, Numerics::Relaxed).reason, "") << seed;
    std::mt19937 random(seed);
    std::erase_if(left, [&](const Fault& fault) {
      Plan plan = right;
      return fault.plant(plan, random) &&
             verify::check_plan(plan, program, Numerics::Relaxed).verdict == Verdict::Refuted;
    });
  }
  for (const Fault& fault : left) ADD_FAILURE() << "never caught: " << fault.name;
}

// Some faults change nothing, as when a buffer moves onto one that is dead.
TEST(PlanProofs, AFaultyPlanIsProvedOnlyIfItIsRight) {
  std::map<Verdict, int> verdicts;
  for (uint32_t seed = 0; seed < plan_count() / 5; ++seed) {
    const Specimen given = specimen_of(seed);
    const Numerics numerics = numerics_of(seed);
    const Plan right = make_plan(given.program, cramped(codegen::host_target(), seed), numerics,
                                 Purpose::TestSharing);
    std::mt19937 random(seed);
    for (const Fault& fault : faults()) {
      Plan plan = right;
      if (!fault.plant(plan, random)) continue;
      const Verdict verdict = verify::check_plan(plan, given.program, numerics).verdict;
      ++verdicts[verdict];
      if (verdict != Verdict::Proved) continue;
      EXPECT_EQ(wrong_result(plan, given, numerics), std::nullopt)
          << fault.name << ", seed " << seed;
    }
  }
  EXPECT_GT(verdicts[Verdict::Refuted],
            2 * (verdicts[Verdict::Proved] + verdicts[Verdict::Unknown]));
  std::cout << verdicts[Verdict::Refuted] << " refuted, " << verdicts[Verdict::Unknown]
            << " unknown, " << verdicts[Verdict::Proved] << " proved and right\n";
}

TEST(PlanProofs, ARefutedPlanGivesWayToAPlainOne) {
  const Fault& fault = faults().front();
  int replaced = 0;
  for (uint32_t seed = 0; seed < plan_count() / 15; ++seed) {
    const Specimen given = specimen_of(seed);
    Plan plan = make_plan(given.program, codegen::host_target(), numerics_of(seed));
    std::mt19937 random(seed);
    if (!fault.plant(plan, random)) continue;
    const driver::ProvedPlan taken =
        driver::prove_or_replace(plan, given.program, numerics_of(seed));
    replaced += !taken.fault.empty();
    EXPECT_EQ(taken.proof.verdict, Verdict::Proved);
    EXPECT_EQ(wrong_result(taken.plan, given, numerics_of(seed)), std::nullopt) << seed;
  }
  EXPECT_GT(replaced, 0);
}

TEST(PlanProofs, AProductIsFusedOnlyWhereTheNumericsAllow) {
  Builder b;
  const Tensor x = argument(b, {ElementType::F32, {64}}), y = argument(b, {ElementType::F32, {64}});
  const ir::Program program = finish({x * y + x}).ir();
  const Plan fused = make_plan(program, {}, Numerics::Relaxed);
  const verify::PlanProof proof = verify::check_plan(fused, program, Numerics::Relaxed);
  EXPECT_EQ(proof.verdict, Verdict::Proved);
  EXPECT_THAT(proof.kernels[0].liberties, testing::ElementsAre(verify::Liberty::FusedMultiplyAdd));
  EXPECT_NE(verify::check_plan(fused, program, Numerics::Strict).verdict, Verdict::Proved);
}

}  // namespace
}  // namespace isoform::properties
