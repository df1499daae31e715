#include "formats/onnx/model.h"

#include <algorithm>

#include "formats/onnx/tensor_decoder.h"
#include "formats/onnx/wire.h"
#include "ir/limits.h"
#include "support/error.h"

// Beside each field's number is its name in onnx.proto. Where a single field comes again, the last
// number or string counts, and messages are merged.

namespace isoform::formats::onnx {
namespace {

/// Sets `opset` if the OperatorSetIdProto is that of the default domain.
void read_opset(Message message, std::optional<int64_t>& opset) {
  std::string_view domain;
  int64_t version = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case sized(1):  // domain
        domain = view_of(message);
        break;
      case varint(2):  // version
        version = message.get_int64();
        break;
      default:
        message.skip();
    }
  }
  if (is_default_domain(domain)) opset = version;
}

DeclaredSize decode_dimension(Message message) {
  DeclaredSize dimension;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1):  // dim_value
        dimension = {.size = message.get_int64()};
        break;
      case sized(2):  // dim_param
        dimension = {.symbol = message.get_string()};
        break;
      default:
        message.skip();
    }
  }
  // Some exporters spell an unknown size as -1, or as a question mark.
  if (dimension.size && *dimension.size < 0) dimension.size.reset();
  if (dimension.symbol == "?") dimension.symbol.clear();
  return dimension;
}

void read_tensor_type(Message message, ValueInfo& info) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1):  // elem_type
        info.data_type = message.get_int64();
        break;
      case sized(2):  // shape, and in it each dim
        if (!info.dimensions) info.dimensions.emplace();
        for (Message shape = message.get_message(); shape.next(1, Wire::length_delimited);) {
          info.dimensions->push_back(decode_dimension(shape.get_message()));
        }
        break;
      default:
        message.skip();
    }
  }
}

ValueInfo decode_value_info(Message message) {
  ValueInfo info;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case sized(1):  // name
        info.name = message.get_string();
        break;
      case sized(2):  // type, and in it tensor_type
        for (Message type = message.get_message(); type.next(1, Wire::length_delimited);) {
          read_tensor_type(type.get_message(), info);
        }
        break;
      default:
        message.skip();
    }
  }
  return info;
}

ModelMetadata::Value described(const ValueInfo& info) {
  ModelMetadata::Value value{info.name, type_name(info.data_type.value_or(0))};
  if (!info.dimensions) return value;
  value.shape.emplace();
  for (const auto& [size, symbol] : *info.dimensions)
    size ? value.shape->emplace_back(*size) : value.shape->emplace_back(symbol);
  return value;
}

class ModelDecoder {
 public:
  ModelDecoder(const Bytes& bytes, const ExternalData& external)
      : bytes_(bytes), tensors_(bytes_, external) {}

  Model model() {
    Model model;
    std::vector<Message> body;
    std::optional<int64_t> opset;
    for (Message message(bytes_.view().data(), bytes_.view().size()); message.next();) {
      switch (message.tag_and_type()) {
        case sized(2):  // producer_name
          metadata_.producer_name = message.get_string();
          break;
        case sized(4):  // domain
          metadata_.domain = message.get_string();
          break;
        case varint(5):  // model_version
          metadata_.version = message.get_int64();
          break;
        case sized(6):  // doc_string
          metadata_.description = message.get_string();
          break;
        case sized(14): {  // metadata_props
          const auto [key, value] = key_and_value(message.get_message());
          metadata_.properties[std::string(key)] = value;
          break;
        }
        case sized(7):  // graph
          body.push_back(message.get_message());
          break;
        case sized(8):  // opset_import
          read_opset(message.get_message(), opset);
          break;
        case sized(25):  // functions
          if (const auto [entry, is_new] = model.functions.insert(function(message.get_message()));
              !is_new) {
            fail("the function '{}' is defined twice", entry->first.name);
          }
          break;
        default:
          message.skip();
      }
    }
    if (body.empty()) fail("this is not an ONNX model: it has no graph");
    model.opset = opset.value_or(0);
    model.graph = graph(body, 0);
    model.files = tensors_.files();
    model.metadata = metadata_;
    std::ranges::transform(model.graph.inputs, std::back_inserter(model.metadata.inputs),
                           described);
    std::ranges::transform(model.graph.outputs, std::back_inserter(model.metadata.outputs),
                           described);
    return model;
  }

 private:
  std::pair<FunctionId, Function> function(Message message) {
    FunctionId id;
    Function function;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):  // name
          id.name = message.get_string();
          break;
        case sized(4):  // input
          function.inputs.push_back(message.get_string());
          break;
        case sized(5):  // output
          function.outputs.push_back(message.get_string());
          break;
        case sized(6):  // attribute
          function.attribute_names.insert(message.get_string());
          break;
        case sized(7):  // node
          function.nodes.push_back(node(message.get_message(), 0));
          break;
        case sized(9):  // opset_import
          read_opset(message.get_message(), function.opset);
          break;
        case sized(10):  // domain
          id.domain = message.get_string();
          break;
        case sized(11):  // attribute_proto
          add_attribute(message.get_message(), 0, function.defaults);
          break;
        case sized(13):  // overload
          id.overload = message.get_string();
          break;
        default:
          message.skip();
      }
    }
    return {std::move(id), std::move(function)};
  }

  Graph graph(const std::vector<Message>& parts, int depth) {
    if (depth > ir::kMaxNesting) fail("graphs nest more than {} deep", ir::kMaxNesting);
    Graph graph;
    for (const Message& part : parts) extend(graph, part, depth);
    std::set<std::string_view> names;
    for (const StoredTensor& weight : graph.initializers) {
      if (!names.insert(weight.name).second)
        fail("the initializer '{}' is given twice", weight.name);
    }
    return graph;
  }

  void extend(Graph& graph, Message message, int depth) {
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):  // node
          graph.nodes.push_back(node(message.get_message(), depth));
          break;
        case sized(2):  // name
          depth == 0 ? void(metadata_.graph_name = message.get_string()) : message.skip();
          break;
        case sized(10):  // doc_string
          depth == 0 ? void(metadata_.graph_description = message.get_string()) : message.skip();
          break;
        case sized(5):  // initializer
          graph.initializers.push_back(tensors_.dense(message.get_message()));
          break;
        case sized(11):  // input
          graph.inputs.push_back(decode_value_info(message.get_message()));
          break;
        case sized(12):  // output
          graph.outputs.push_back(decode_value_info(message.get_message()));
          break;
        case sized(15):  // sparse_initializer
          graph.initializers.push_back(tensors_.sparse(message.get_message()));
          break;
        default:
          message.skip();
      }
    }
  }

  GraphNode node(Message message, int depth) {
    if (++node_count_ > ir::kMaxOps) fail("the model has more than {} nodes", ir::kMaxOps);
    GraphNode node;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):  // input
          node.inputs.push_back(message.get_string());
          break;
        case sized(2):  // output
          node.outputs.push_back(message.get_string());
          break;
        case sized(3):  // name
          node.name = message.get_string();
          break;
        case sized(4):  // op_type
          node.op_type = message.get_string();
          break;
        case sized(5):  // attribute
          add_attribute(message.get_message(), depth, node.attributes);
          break;
        case sized(7):  // domain
          node.domain = message.get_string();
          break;
        case sized(8):  // overload
          node.overload = message.get_string();
          break;
        default:
          message.skip();
      }
    }
    return node;
  }

  void add_attribute(Message message, int depth, NodeAttributes& attributes) {
    std::string name;
    NodeAttribute value, single;
    std::optional<Message> dense, sparse;
    std::vector<Message> body;
    int64_t type = 0;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):  // name
          name = message.get_string();
          break;
        case fixed32(2):  // f
          single.reals = {message.get_float()};
          break;
        case varint(3):  // i
          single.integers = {message.get_int64()};
          break;
        case sized(4):  // s
          single.texts = {message.get_string()};
          break;
        case sized(5):  // t
          take_once(dense, message, "t");
          break;
        case sized(6):  // g
          body.push_back(message.get_message());
          break;
        case fixed32(7):  // floats
          value.reals.push_back(message.get_float());
          break;
        case sized(7):  // floats
          for (const float real : message.get_packed_float()) value.reals.push_back(real);
          break;
        case varint(8):  // ints
        case sized(8):   // ints
          append_integers(message, value.integers);
          break;
        case sized(9):  // strings
          value.texts.push_back(message.get_string());
          break;
        case varint(20):  // type
          type = message.get_int64();
          break;
        case sized(21):  // ref_attr_name
          value.reference = message.get_string();
          break;
        case sized(22):  // sparse_tensor
          take_once(sparse, message, "sparse_tensor");
          break;
        default:
          message.skip();
      }
    }
    // The earliest models give no type, and writers that use proto3 leave out a zero.
    enum : int64_t { kUnstated, kFloat, kInteger, kString };
    const auto take_single = [&](int64_t own_type, auto& from, auto& to) {
      if (type == own_type) from.resize(1);
      if (type == own_type || (type == kUnstated && !from.empty())) to = from;
    };
    take_single(kFloat, single.reals, value.reals);
    take_single(kInteger, single.integers, value.integers);
    take_single(kString, single.texts, value.texts);
    if (dense || sparse) value.tensor = dense ? tensors_.dense(*dense) : tensors_.sparse(*sparse);
    if (!body.empty()) value.graph = std::make_shared<Graph>(graph(body, depth + 1));
    if (!attributes.emplace(name, std::move(value)).second) {
      fail("a node has the attribute '{}' twice", name);
    }
  }

  Bytes bytes_;
  TensorDecoder tensors_;
  ModelMetadata metadata_;
  int64_t node_count_ = 0;
};

}  // namespace

std::string GraphNode::place() const {
  if (!name.empty()) return name;
  const auto output = std::ranges::find_if_not(outputs, [](auto& text) { return text.empty(); });
  return output == outputs.end() ? "" : *output;
}

std::string GraphNode::op() const {
  return is_default_domain(domain) ? op_type : domain + "." + op_type;
}

std::string GraphNode::str() const { return fmt::format("node '{}' ({})", place(), op_type); }

Model decode_model(const Bytes& bytes, const ExternalData& external) {
  if (bytes.view().starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the model itself; fetch it with `git lfs pull`");
  }
  try {
    return ModelDecoder(bytes, external).model();
  } catch (const protozero::exception&) {
    fail("this is not an ONNX model, or it is truncated or damaged");
  }
}

}  // namespace isoform::formats::onnx
