#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/scalar/scalar.h"

namespace isoform::ir {

/// `count` elements of one type, each held as Scalar::bits.
struct Lanes {
  ElementType type;
  const uint64_t* bits;
};

/// Applies `op` lane by lane. Gives the bits that a strict kernel gives.
void evaluate(ScalarOp op, ElementType result, std::span<const Lanes> arguments, size_t count,
              uint64_t* out);

Scalar evaluate(ScalarOp op, ElementType result, std::span<const Scalar> arguments);

}  // namespace isoform::ir
