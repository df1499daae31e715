#pragma once

// What the reader has a translation for.

#include "formats/onnx/call.h"

namespace isoform::formats::onnx {

/// By GraphNode::op().
const std::map<std::string_view, OpTranslation, std::less<>>& op_translations();

/// Refuses a model with one list of all its ops, opsets, inputs, attributes and types that are not
/// supported.
void check_support(const Graph& graph);

void for_each_node(const Graph& graph, const std::function<void(const GraphNode&)>& visit);

}  // namespace isoform::formats::onnx
