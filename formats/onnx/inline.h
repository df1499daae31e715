#pragma once

#include "formats/onnx/model.h"

namespace isoform::formats::onnx {

/// The model's graph as it stands alone: each call of one of the model's own functions is replaced
/// by that function's nodes, and every node has its opset.
Graph inline_functions(const Model& model);

}  // namespace isoform::formats::onnx
