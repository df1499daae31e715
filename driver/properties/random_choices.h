#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "ir/type.h"

namespace isoform::driver {

/// Random choices that are the same with every standard library, as its distributions are not.
class RandomChoices {
 protected:
  using Ints = ir::Ints;

  explicit RandomChoices(uint32_t seed) : random_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool one_in(int64_t n) { return between(1, n) == 1; }

  template <class T>
  T pick(const std::vector<T>& options) {
    return options[between(0, std::ssize(options) - 1)];
  }

  Ints shuffled(Ints axes) {
    for (size_t k = 1; k < axes.size(); ++k) std::swap(axes[k], axes[between(0, k)]);
    return axes;
  }

  Ints some_axes(int rank) {
    Ints axes = ir::range(0, rank);
    std::erase_if(axes, [&](int64_t) { return one_in(2); });
    return axes;
  }

  /// About half are `usual`.
  Ints amounts(int64_t count, int64_t usual, int64_t low, int64_t high) {
    Ints list(count, usual);
    for (int64_t& amount : list) amount = one_in(2) ? usual : between(low, high);
    return list;
  }

  std::mt19937_64 random_;
};

}  // namespace isoform::driver
