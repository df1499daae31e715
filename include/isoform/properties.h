#pragma once

// Property-based tests of your own passes, in any test framework: docs/equal.md.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "isoform/program.h"

namespace isoform::properties {

/// The programs to draw from.
struct Domain {
  /// Names from docs/ops.md; all by default. Arguments, constants and splats always occur.
  std::vector<std::string> ops;
  /// All by default. Predicates and indices have their own types.
  std::vector<ElementType> types;
  /// A case gives the same bits in every form that these numerics allow, but for the signs of
  /// zeros where they are relaxed. So a comparison needs no tolerance.
  Numerics numerics = Numerics::Strict;
  int steps = 8;            ///< The most by which a program grows, each of a few ops.
  int64_t elements = 2000;  ///< About the most that a tensor has.
};

struct Case {
  Program program;
  std::vector<Array> arguments;

  /// The program as StableHLO, and then its arguments.
  std::string str() const;
};

/// A seed gives the same case on every machine.
Case random_case(uint32_t seed, const Domain& domain = {});

/// Arguments that are hard for a program: infinities, NaN, the ends of each type and its own
/// constants, or numbers that cancel, overflow and underflow.
std::vector<Array> hard_data(const Program& program, uint32_t seed);

/// Cases with fewer ops, smaller tensors or plainer numbers. The boldest cuts come first.
std::vector<Case> simpler_cases(const Case& failing);

/// Where two lists of results first differ, if they do. All NaNs count as one value, and under
/// relaxed numerics so do the two zeros.
std::optional<std::string> mismatch(const std::vector<Array>& got,
                                    const std::vector<Array>& expected,
                                    Numerics numerics = Numerics::Strict);

struct Outcome {
  std::optional<Case> failure;  ///< No simpler case fails.
  std::string message;          ///< What was wrong, with the seed and the case.

  bool passed() const { return !failure; }
};

/// Says what is wrong with a case, or nothing if it passes. An exception is a failure too.
using Property = std::function<std::optional<std::string>(const Case&)>;

/// Tries the cases of the seeds from `seed` on, and shrinks the first that fails.
Outcome check(const Property& property, const Domain& domain = {}, int cases = 100,
              uint32_t seed = 0);

}  // namespace isoform::properties
