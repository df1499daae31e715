#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace isoform::verify {

/// What a proof may take as given, beyond the ops' definitions and the solvers: docs/proofs.md.
enum Trust : uint8_t {
  kRounding = 1,
  kMathFunctions = 2,
  kReindexing = 4,
  kRingLaws = 8,
  kRoundedConstants = 16,
  kRelaxedPolicy = 32,
  kLawsOfPowers = 64,
  kWholeNumbers = 128,
};

/// A set of Trust bits.
using Trusted = uint8_t;

inline std::vector<std::string> names(Trusted trusted) {
  constexpr const char* kNames[] = {"rounding",       "math functions",    "reindexing",
                                    "ring laws",      "rounded constants", "relaxed policy",
                                    "laws of powers", "whole numbers"};
  std::vector<std::string> list;
  for (size_t bit = 0; bit < std::size(kNames); ++bit) {
    if ((trusted >> bit & 1) != 0) list.emplace_back(kNames[bit]);
  }
  return list;
}

}  // namespace isoform::verify
