#pragma once

#include <cstdint>

namespace isoform {

/// Mixes `value` into `seed`. The same on every run, so hashes may break ties.
constexpr uint64_t hash_mix(uint64_t seed, uint64_t value) {
  const uint64_t product = (seed ^ value ^ (seed << 23)) * 0x9E3779B97F4A7C15ULL + 1;
  return product ^ (product >> 29);
}

}  // namespace isoform
