#pragma once

#include <cstdint>

#include "ir/affine/simplify.h"

namespace isoform::codegen {

inline constexpr int64_t kCacheLine = 64;

/// How many blocks of `size` it takes to cover `extent`.
constexpr int64_t blocks_of(int64_t extent, int64_t size) { return (extent + size - 1) / size; }

/// How many of those start before `limit`, if the last is pulled back to end at `extent`.
inline ir::Affine blocks_before(const ir::Affine& limit, int64_t extent, int64_t size) {
  const int64_t all = blocks_of(extent, size);
  if (!limit.is_open() && limit == extent) return all;
  const ir::Affine plain = ceildiv(limit, size);
  return ir::simplify(extent % size == 0 ? plain
                                         : max(plain, min((limit - (extent - size)) * all, all)));
}

/// `bytes`, rounded up to whole cache lines.
constexpr int64_t whole_lines(int64_t bytes) { return blocks_of(bytes, kCacheLine) * kCacheLine; }

}  // namespace isoform::codegen
