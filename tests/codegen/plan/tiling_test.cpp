#include <gtest/gtest.h>

#include "codegen/plan/contraction.h"
#include "codegen/plan/planner.h"
#include "ir/builder.h"

namespace isoform::codegen {
namespace {

TEST(Tiling, InsertedZerosAreNotMultiplied) {
  for (const auto& [taps, stride] : {std::pair{3, 2}, {4, 2}, {5, 3}, {2, 4}, {16, 8}}) {
    ir::Builder b;
    const ir::Value image = b.argument({ElementType::F32, {1, 60, 32}}),
                    filter = b.argument({ElementType::F32, {taps, 32, 16}});
    const ir::Program layer =
        b.finish({b.convolution(image, filter, {.x_dilation = {stride}}, 1, ElementType::F32)});
    double terms = 0;
    for (const Kernel& kernel : make_plan(layer, {}, Numerics::Relaxed).kernels) {
      for (const Nest& nest : kernel.nests) {
        if (nest.contraction) terms += 1.0 * ir::product(nest.shape) * nest.contraction->depth();
      }
    }
    EXPECT_NEAR(terms / (60 * taps * 32 * 16), 0.97, 0.03) << taps << " by " << stride;
  }
}

}  // namespace
}  // namespace isoform::codegen
