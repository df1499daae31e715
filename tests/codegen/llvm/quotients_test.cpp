#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "codegen/llvm/compile.h"
#include "ir/builder.h"

namespace isoform::codegen {
namespace {

using enum ElementType;

/// Every significand, and then bit patterns from the whole range.
std::vector<float> dividends() {
  std::vector<float> all{0.0f, -0.0f, INFINITY, -INFINITY};
  for (uint32_t k = 0; k < 1 << 23; ++k) all.push_back(std::bit_cast<float>(0x3f800000 + k));
  for (uint64_t bits = 1; bits < uint64_t{1} << 32; bits += 4099) {
    const auto x = std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (!std::isnan(x)) all.push_back(x);
  }
  return all;
}

TEST(Quotients, ByAConstantHaveTheDividersBits) {
  const std::vector<float> xs = dividends();
  std::vector<float> got(xs.size());
  // A split reciprocal would misround one significand for each of the last three.
  for (const float d : {3.0f, 41.0f, 255.0f, -0.65f, 0.01f, 1e-30f, 7e30f, 4.0f, 0x1.adf716p+0f,
                        0x1.965adep+0f, 0x1.9054a6p+0f}) {
    ir::Builder b;
    const ir::Value x = b.argument({F32, {std::ssize(xs)}});
    const ir::Program program = b.finish({b.apply(ir::ScalarOp::Divide, {x, b.splat_like(x, d)})});
    const void* arguments[] = {xs.data()};
    void* results[] = {got.data()};
    Executable(compile(program, host_target())).run(arguments, results);
    for (size_t k = 0; k < xs.size(); ++k) {
      if (std::bit_cast<uint32_t>(got[k]) == std::bit_cast<uint32_t>(xs[k] / d)) continue;
      FAIL() << xs[k] << " / " << d << " gives " << got[k];
    }
  }
}

}  // namespace
}  // namespace isoform::codegen
