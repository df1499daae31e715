#include "formats/onnx/ops/sliding.h"

#include "support/error.h"

namespace isoform::formats::onnx {

Ints window_amounts(const Call& call, std::string_view name, const Ints& fallback, int64_t lowest) {
  // Small enough that no product of an amount and a size overflows.
  constexpr int64_t kMaxWindowAmount = 1 << 24;
  const Ints values = call.integers(name, fallback);
  if (values.size() != fallback.size()) fail("'{}' must have {} entries", name, fallback.size());
  if (std::ranges::any_of(values, [&](int64_t n) { return n < lowest || n > kMaxWindowAmount; })) {
    fail("{} {} is out of range", name, ir::str(values));
  }
  return values;
}

Sliding sliding_of_weights(const Call& call) {
  const Term w = call.input(1, call.input(0).rank());
  const Sliding sliding(call, w.sizes(2, w.rank()));
  if (sliding.kernel != w.sizes(2, w.rank())) {
    fail("kernel_shape {} is not that of {}", ir::str(sliding.kernel), w.type().str());
  }
  return sliding;
}

}  // namespace isoform::formats::onnx
