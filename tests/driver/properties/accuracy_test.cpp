// On hard data, random programs stay as accurate as they were written, and no bit depends on the
// threads. RC_PARAMS sets the seed and the number of programs: see docs/testing.md.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "driver/pipeline.h"
#include "extract/tensor/choices.h"
#include "rules/dsl/rewrites.h"
#include "rules/premises/checks.h"
#include "support/error.h"
#include "tests/codegen/fenced.h"
#include "tests/driver/properties/hard_program.h"
#include "verify/accuracy/error.h"

namespace isoform::properties {
namespace {

using Tensors = std::vector<ir::Tensor>;

class HardCase {
 public:
  explicit HardCase(uint32_t seed)
      : seed_(seed),
        sample_(hard_program(seed)),
        truths_(verify::true_results(sample_.program, sample_.arguments)),
        written_(run(sample_.program, 1)) {}

  const ir::Program& program() const { return sample_.program; }

  void check_default_compile() const {
    const ir::Program alone = optimized(1), shared = optimized(2);
    const Tensors results = run(alone, 1);
    require_accurate("optimized", alone, results);
    if (run(shared, 2) != results) fail("{}\ntwo threads give other bits", shared.str());
  }

  /// The cost model seldom picks the steps that are most at risk.
  void check_random_extraction() const {
    const auto rewrites = rules::make_rewrites(rules::library(), {}, codegen::host_target());
    const rules::Saturation saturation = rules::saturate(program(), rewrites, {.nodes = 300});
    const rules::Derivation derivation =
        saturation.derive(extract::random_choice(saturation.alternatives(), seed_));
    const auto is_misused = [](const ir::Step& step) { return !rules::misuse_of(step).empty(); };
    if (std::ranges::any_of(derivation.steps, is_misused)) return;
    const ir::Program checked = rules::with_checks(program(), derivation);
    const auto is_huge = [](const ir::Node& node) { return node.type.count() > 1 << 22; };
    if (std::ranges::any_of(checked.nodes(), is_huge)) return;
    require_accurate("a random extraction", checked, run(checked, 1));
  }

 private:
  ir::Program optimized(int threads) const {
    const Options options{.threads = threads};
    const extract::Pricing pricing = driver::kernel_pricing(options, driver::host_for(options));
    return driver::rewrite(program(), options, pricing).optimized.program;
  }

  Tensors run(const ir::Program& form, int threads) const {
    return codegen::run_fenced(form, sample_.arguments, driver::host_for({.threads = threads}),
                               Numerics::Relaxed, seed_ % 2 == 0);
  }

  void require_accurate(std::string_view what, const ir::Program& form, const Tensors& got) const {
    for (size_t k = 0; k < got.size(); ++k) {
      verify::Deviation before, after;
      before.add(written_[k], truths_[k]);
      after.add(got[k], truths_[k]);
      if (!after.is_far_above(before)) continue;
      fail("{}:\n{}result {} is off by {:.2g}, and as written by {:.2g}", what, form.str(), k,
           after.relative(), before.relative());
    }
  }

  uint32_t seed_;
  HardProgram sample_;
  Tensors truths_, written_;
};

void check_hard_programs(void (HardCase::*check)() const) {
  setenv("RC_PARAMS", "seed=1 max_success=100", /*overwrite=*/0);
  EXPECT_TRUE(rc::check([check] {
    const HardCase sample(*rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<uint32_t>())));
    try {
      (sample.*check)();
    } catch (const std::exception& error) {
      RC_FAIL(sample.program().str() + error.what());
    }
  }));
}

TEST(HardPrograms, AreAsAccurateAsWrittenOnOneThreadOrTwo) {
  check_hard_programs(&HardCase::check_default_compile);
}

TEST(HardPrograms, StayAccurateInAnyFormWithItsChecks) {
  check_hard_programs(&HardCase::check_random_extraction);
}

}  // namespace
}  // namespace isoform::properties
