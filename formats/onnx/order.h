#pragma once

#include "formats/onnx/model.h"

namespace isoform::formats::onnx {

/// Moves each node behind those that it reads, as ONNX Runtime does, and numbers all nodes and
/// graphs. The outermost graph is number 0.
void put_in_order(Graph& graph);

}  // namespace isoform::formats::onnx
