#include "codegen/llvm/constants.h"

#include <gtest/gtest.h>

namespace isoform::codegen {
namespace {

constexpr int64_t kWeightBytes = 1 << 16;

/// Two large weights, each full of one letter, with a small one between them.
Constants constants_of(char first, char second) {
  Constants constants(128 + 2 * kWeightBytes,
                      {{64, kWeightBytes}, {128 + kWeightBytes, kWeightBytes}});
  constants.fill(64, std::string(kWeightBytes, first) + std::string(64, '-') +
                         std::string(kWeightBytes, second));
  for (const size_t k : {0, 1}) constants.share(k);
  return constants;
}

const char* weight_at(const Constants& constants, int slot) {
  const auto start = reinterpret_cast<uintptr_t>(constants.data());
  const uintptr_t distance = reinterpret_cast<const uintptr_t*>(constants.data())[slot];
  return reinterpret_cast<const char*>(start + distance);  // NOLINT(performance-no-int-to-ptr)
}

std::string stored_form(const Constants& constants) {
  std::string bytes;
  constants.write([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

TEST(Constants, EqualWeightsAreHeldOnceAndOutliveTheirFirstOwner) {
  const std::string alone = stored_form(constants_of('c', 'a'));
  Constants first = constants_of('a', 'b');
  const Constants second = constants_of('c', 'a');
  EXPECT_EQ(weight_at(second, 1), weight_at(first, 0));
  EXPECT_NE(weight_at(second, 0), weight_at(first, 1));
  first = {};
  EXPECT_EQ(std::string_view(weight_at(second, 1), kWeightBytes), std::string(kWeightBytes, 'a'));
  EXPECT_EQ(stored_form(second), alone);

  const Constants loaded(alone, second.large());
  EXPECT_EQ(weight_at(loaded, 0), weight_at(second, 0));
  EXPECT_EQ(stored_form(loaded), alone);
}

}  // namespace
}  // namespace isoform::codegen
