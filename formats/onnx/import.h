#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/onnx/call.h"

namespace isoform::formats::onnx {

/// Every supported op, by name.
const std::map<std::string_view, OpTranslation>& op_translations();

/// Refuses ops that are not supported, listing them all, and then an opset, input or attribute.
void check_support(const Graph& graph);

/// The names of the values whose elements decide a shape or an axis.
std::set<std::string> compile_time_values(const Graph& graph);

/// The graph's outputs, given a value for each input. An input hides an initializer of its name.
Terms import_graph(const Graph& graph, const std::map<std::string, Term>& inputs,
                   ir::Builder& builder);

}  // namespace isoform::formats::onnx
