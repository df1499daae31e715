#pragma once

#include <cstdint>

namespace isoform::codegen {

inline constexpr int64_t kCacheLine = 64;

/// How many blocks of `size` it takes to cover `extent`.
constexpr int64_t blocks_of(int64_t extent, int64_t size) { return (extent + size - 1) / size; }

/// `bytes`, rounded up to whole cache lines.
constexpr int64_t whole_lines(int64_t bytes) { return blocks_of(bytes, kCacheLine) * kCacheLine; }

}  // namespace isoform::codegen
