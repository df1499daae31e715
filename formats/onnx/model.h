#pragma once

// The parts of onnx.proto that decide what a model computes.

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/declared.h"
#include "formats/onnx/external_data.h"
#include "ir/tensor.h"
#include "isoform/metadata.h"

namespace isoform::formats::onnx {

/// The element type that a TensorProto.DataType stands for. Refuses the others by name.
ElementType element_type(int64_t data_type);
bool is_plain_type(int64_t data_type);
std::string type_name(int64_t data_type);

/// A tensor in the file. One of an unsupported type is refused only if it is used.
struct StoredTensor {
  std::string name;
  int64_t data_type = 0;
  ir::Ints shape;
  ir::Tensor data;  ///< Of a narrow type, its bytes.

  const ir::Tensor& value() const {
    element_type(data_type);  // For its refusal.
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
  std::string reference;  ///< In a function: the attribute of the call that gives the value.
};

using NodeAttributes = std::map<std::string, NodeAttribute, std::less<>>;

struct GraphNode {
  std::string name, op_type, domain, overload;
  int64_t opset = 0;  ///< Of the default domain. inline_functions() fills it in.
  std::vector<std::string> inputs, outputs;  ///< An empty name is an omitted optional one.
  NodeAttributes attributes;
  // put_in_order() fills these in.
  std::vector<std::string> captures;  ///< What its graphs read from outside themselves.
  int number = 0;                     ///< Among all nodes of the model.

  /// Its name, or else that of its first output: exporters may leave nodes unnamed.
  std::string place() const;
  /// Its op, with any domain but the default one in front.
  std::string op() const;
  /// "node 'x' (Add)".
  std::string str() const;
};

struct ValueInfo {
  std::string name;
  std::optional<int64_t> data_type;  ///< Nothing for a sequence, a map or an optional.
  std::optional<std::vector<DeclaredSize>> dimensions;
};

struct Graph {
  std::vector<GraphNode> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfo> inputs, outputs;
  int number = 0;  ///< Among all graphs of the model. put_in_order() fills it in.
};

struct FunctionId {
  std::string domain, name, overload;

  friend auto operator<=>(const FunctionId&, const FunctionId&) = default;
};

/// An op that the model defines for itself.
struct Function {
  std::optional<int64_t> opset;
  std::vector<std::string> inputs, outputs;
  std::set<std::string> attribute_names;
  NodeAttributes defaults;
  std::vector<GraphNode> nodes;
};

/// By location. The model's own file has the empty one.
using Files = std::map<std::string, Bytes>;

struct Model {
  Files files;
  int64_t opset = 0;
  Graph graph;
  ModelMetadata metadata;
  std::map<FunctionId, Function> functions;
};

/// The standard leaves such names to tools, for their own notes.
inline bool is_annotation(std::string_view attribute) { return attribute.starts_with("__"); }

inline bool is_default_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

/// Tensors borrow from the model's files, each of which is read once.
Model decode_model(const Bytes& bytes, const ExternalData& external);

}  // namespace isoform::formats::onnx
