#pragma once

// The parts of onnx.proto that decide what a model computes.

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/onnx/read.h"
#include "ir/tensor.h"

namespace isoform::formats::onnx {

/// The element type that a TensorProto.DataType stands for. Refuses the others by name.
ElementType element_type(int64_t data_type);

/// A tensor in the file. One of an unsupported type is refused only if it is used.
struct StoredTensor {
  std::string name;
  int64_t data_type = 0;
  ir::Tensor data;

  const ir::Tensor& value() const {
    element_type(data_type);
    return data;
  }
};

struct Graph;

/// A single number is a list of one.
struct NodeAttribute {
  ir::Ints integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  std::optional<StoredTensor> tensor;
  std::shared_ptr<const Graph> graph;
};

struct GraphNode {
  std::string name, op_type, domain;
  std::vector<std::string> inputs, outputs;  ///< An empty name is an omitted optional one.
  std::map<std::string, NodeAttribute, std::less<>> attributes;
};

struct ValueInfo {
  std::string name;
  std::optional<int64_t> data_type;  ///< Nothing for a sequence, a map or an optional.
  std::optional<std::vector<OnnxDimension>> dimensions;
};

struct Graph {
  std::vector<GraphNode> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs, outputs;
};

struct Model {
  int64_t opset = 0;
  Graph graph;
};

inline bool is_default_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

/// Tensors borrow from `bytes`, or from files in `folder`, each of which is read once.
Model decode_model(std::string bytes, const std::optional<std::filesystem::path>& folder);

}  // namespace isoform::formats::onnx
