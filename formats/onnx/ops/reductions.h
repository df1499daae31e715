#pragma once

#include "formats/term.h"

namespace isoform::formats::onnx {

Affines with_unit_axes(Affines shape, const Ints& axes);
/// In the type that its sum is kept in.
Term mean(Term x, const Ints& axes);
Term log_softmax(Term x, const Ints& axes);

}  // namespace isoform::formats::onnx
