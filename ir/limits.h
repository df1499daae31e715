#pragma once

#include <cstdint>

namespace isoform::ir {

inline constexpr int kMaxRank = 32;
inline constexpr int64_t kMaxElements = int64_t{1} << 36;  ///< In one tensor, and along one axis.
inline constexpr int kMaxNesting = 100;  ///< Of regions, attributes and expressions in a file.
inline constexpr int kMaxCallDepth = 100;
/// In the body of a reduce, sort or scatter, which becomes one expression that is walked by
/// recursion.
inline constexpr int kMaxScalarBodyOps = 4000;
inline constexpr int64_t kMaxOps = 1'000'000;  ///< With calls inlined and loops unrolled.

}  // namespace isoform::ir
