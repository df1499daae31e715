#pragma once

#include "formats/onnx/call.h"

namespace isoform::formats::onnx {

Term count_of(Term mask);
/// The row-major positions at which `mask` is true, given how many there are.
Term true_positions(Term mask, const Affine& count);

/// The index along each axis of a shape, for row-major positions.
Terms coordinates_of(Term positions, const Affines& shape);

}  // namespace isoform::formats::onnx
