#pragma once

#include <span>
#include <vector>

#include <functional>
#include <optional>
#include "ir/program.h"

namespace isoform::ir {

/// How floats are summed. By default exactly: with exact products, in twice the precision of f64,
/// and rounded once.
struct Summation {
  /// If set, as a kernel might: rounding each step within blocks, in an order that this shuffles.
  std::optional<uint32_t> seed;
  bool rounds_products = false;  ///< Even where the sum is exact.
};

/// Sees each value of a program as it is computed, and may put another in its place.
using Observer = std::function<void(Value, Tensor&)>;

/// The reference: evaluates each op's definition as written.
std::vector<Tensor> interpret(const Program& program, std::span<const Tensor> arguments,
                              Summation summation = {}, const Observer& observe = {});

/// Every element of a definition whose Reads name `sources`.
Tensor interpret(const Expr& definition, const Ints& shape, std::span<const Tensor> sources,
                 Summation summation = {});

}  // namespace isoform::ir
