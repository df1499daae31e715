// Plans for open sizes and donations are proved, and none with a fault in what is particular to
// them.

#include <gtest/gtest.h>

#include "codegen/llvm/compile.h"
#include "codegen/plan/planner.h"
#include "ir/donations.h"
#include "isoform/program.h"
#include "verify/plan/check.h"

namespace isoform::properties {
namespace {

constexpr std::string_view kSymmetricScores = R"(
  func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
    %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1]
        : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
    %z = stablehlo.exponential %y : tensor<?x?xf32>
    %t = stablehlo.transpose %z, dims = [1, 0] : (tensor<?x?xf32>) -> tensor<?x?xf32>
    %r = stablehlo.add %t, %z : tensor<?x?xf32>
    return %r : tensor<?x?xf32>
  })";

constexpr std::string_view kReversal = R"(
  func.func @main(%x: tensor<4096xf32> {tf.aliasing_output = 0 : i32}) -> tensor<4096xf32> {
    %r = stablehlo.reverse %x, dims = [0] : tensor<4096xf32>
    return %r : tensor<4096xf32>
  })";

class OpenPlans : public testing::Test {
 protected:
  void plan_for(std::string_view text, const Bindings& bindings = {}) {
    program = ir::as_called(Program::parse(std::string(text), bindings).ir());
    plan = codegen::make_plan(program, codegen::host_target(), Numerics::Relaxed);
    ASSERT_TRUE(is_proved(plan));
  }

  bool is_proved(const codegen::Plan& given) const {
    return verify::check_plan(given, program, Numerics::Relaxed).verdict == ir::Verdict::Proved;
  }

  ir::Program program;
  codegen::Plan plan;
};

TEST_F(OpenPlans, AreNotProvedIfALoopStopsShort) {
  plan_for(kSymmetricScores, {.ranges = {{"in0[0]", {1, 100}}, {"in0[1]", {1, 40}}}});
  int planted = 0;
  for (size_t k = 0; k < plan.kernels.size(); ++k) {
    for (size_t n = 0; n < plan.kernels[k].nests.size(); ++n) {
      for (size_t c = 0; c < plan.kernels[k].nests[n].live.size(); ++c, ++planted) {
        codegen::Plan faulty = plan;
        ir::Affine& room = faulty.kernels[k].nests[n].live[c].value;
        room = room - 1;
        EXPECT_FALSE(is_proved(faulty)) << plan.kernels[k].name;
      }
    }
  }
  EXPECT_GE(planted, 2);
}

TEST_F(OpenPlans, AreNotProvedIfAnArrayWithGapsIsTakenAsDense) {
  plan_for(kSymmetricScores, {.ranges = {{"in0[0]", {1, 100}}, {"in0[1]", {1, 40}}}});
  ASSERT_TRUE(plan.results[0].is_copied);
  plan.results[0].is_copied = false;
  EXPECT_FALSE(is_proved(plan));
}

TEST_F(OpenPlans, AreNotProvedIfTheyOverwriteWhatTheyStillRead) {
  plan_for(kReversal);
  ASSERT_FALSE(plan.results[0].is_in_place);
  plan.results[0].is_in_place = true;
  EXPECT_FALSE(is_proved(plan));
}

}  // namespace
}  // namespace isoform::properties
