#pragma once

#include "ir/affine/affine.h"
#include "ir/step.h"

namespace isoform::verify {

struct MapComparison {
  ir::Verdict verdict = ir::Verdict::Unknown;
  /// For a refutation, a point at which the maps differ.
  ir::Ints dims, symbols;
};

/// Whether two maps of the same arity agree for all integers. A symbolic divisor is taken to be
/// positive.
MapComparison compare_maps(const ir::AffineMap& a, const ir::AffineMap& b);

}  // namespace isoform::verify
