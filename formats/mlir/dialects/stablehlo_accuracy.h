#pragma once
// What StableHLO's ops may ask about their own accuracy. Each request is met, exceeded or refused.

#include "formats/mlir/dialects/site.h"

namespace isoform::formats::mlir {

/// The type in which a function of `element`s meets the op's `result_accuracy`.
ElementType type_for_accuracy(const Site& s, ElementType element);

/// The type in which a dot meets its `algorithm`, if it names one.
std::optional<ElementType> type_for_algorithm(const Site& s, ElementType left, ElementType right);

/// Operands keep every digit here, which is the most that a `precision` can ask for.
void take_precision(const Site& s);

}  // namespace isoform::formats::mlir
