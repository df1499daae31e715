#include <gtest/gtest.h>

#include "codegen/plan/contraction.h"
#include "codegen/plan/estimate.h"
#include "ir/builder.h"

namespace isoform::codegen {
namespace {

struct Layer {
  ir::Ints x, w;
  ir::Window window;
  int64_t groups = 1;
  ElementType type = ElementType::F32;

  Plan plan(const ir::Target& target) const {
    ir::Builder b;
    const ir::Value image = b.argument({type, x}), filter = b.argument({type, w});
    return make_plan(b.finish({b.convolution(image, filter, window, groups, type)}), target,
                     Numerics::Relaxed);
  }
};

TEST(Tiling, InsertedZerosAreNotMultiplied) {
  for (const auto& [taps, stride] : {std::pair{3, 2}, {4, 2}, {5, 3}, {2, 4}, {16, 8}}) {
    const Layer layer{{1, 60, 32},
                      {taps, 32, 16},
                      {.low = {taps - 1}, .high = {taps - 1}, .x_dilation = {stride}}};
    double terms = 0;
    for (const Kernel& kernel : layer.plan({}).kernels) {
      for (const Nest& nest : kernel.nests) {
        if (nest.contraction) terms += 1.0 * ir::product(nest.shape) * nest.contraction->depth();
      }
    }
    // Only the border adds any.
    EXPECT_NEAR(terms / (60 * taps * 32 * 16), 1.04, 0.04 + 1e-9) << taps << " by " << stride;
  }
}

TEST(Tiling, WiderVectorsAreNeverPredictedMuchSlower) {
  const ir::Target narrow, wide{.vector_bytes = 64, .vector_registers = 32};
  for (const ElementType type : {ElementType::F32, ElementType::F64}) {
    for (const int64_t inputs : {1, 3, 6, 14, 24, 40}) {
      for (const int64_t outputs : {1, 3, 12, 20}) {
        for (const int64_t spread : {1, 3}) {
          const Layer layer{{1, 30, 40, 2 * inputs},
                            {3, 3, inputs, 2 * outputs},
                            {.low = {0, 1}, .high = {1, 2}, .x_dilation = {1, spread}},
                            2,
                            type};
          EXPECT_LE(estimate(layer.plan(wide), wide.rates).seconds,
                    1.25 * estimate(layer.plan(narrow), narrow.rates).seconds)
              << ir::name(type) << " " << inputs << " to " << outputs << ", spread by " << spread;
        }
      }
    }
  }
}

TEST(Tiling, TheRatesDecideWhetherAnOperandIsPacked) {
  ir::Builder b;
  const ir::Value x = b.argument({ElementType::F32, {200, 512}});
  const ir::Value w = b.argument({ElementType::F32, {512, 1024}});
  const ir::Program product = b.finish({b.dot(x, w, {0, -1}, {-1, 1}, ElementType::F32)});
  ir::Target target;
  EXPECT_EQ(make_plan(product, target, Numerics::Relaxed).kernels.front().name, "pack");
  target.rates.kernel_seconds = 1;
  EXPECT_EQ(make_plan(product, target, Numerics::Relaxed).kernels.front().name, "dot");
}

}  // namespace
}  // namespace isoform::codegen
