#pragma once

#include "formats/layers.h"

namespace isoform::formats::onnx {

Affines with_unit_axes(Affines shape, const Ints& axes);

}  // namespace isoform::formats::onnx
