#include "formats/onnx/model.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "ir/limits.h"
#include "support/error.h"
#include "support/file.h"

namespace isoform::formats::onnx {
namespace {

namespace fs = std::filesystem;
using Message = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;
using SharedBytes = std::shared_ptr<const std::string>;

// Field numbers go with a wire type, so that a field of another type is skipped as unknown.
constexpr uint32_t varint(int field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr uint32_t fixed32(int field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr uint32_t fixed64(int field) { return protozero::tag_and_type(field, Wire::fixed64); }
constexpr uint32_t sized(int field) {
  return protozero::tag_and_type(field, Wire::length_delimited);
}

struct DataType {
  std::string_view name;
  std::optional<ElementType> element;
};

/// In the order of TensorProto.DataType.
constexpr DataType kDataTypes[] = {
    // clang-format off
    {"undefined"}, {"float", ElementType::F32}, {"uint8", ElementType::U8},
    {"int8", ElementType::I8}, {"uint16", ElementType::U16}, {"int16", ElementType::I16},
    {"int32", ElementType::I32}, {"int64", ElementType::I64}, {"string"},
    {"bool", ElementType::I1}, {"float16", ElementType::F16}, {"double", ElementType::F64},
    {"uint32", ElementType::U32}, {"uint64", ElementType::U64}, {"complex64"}, {"complex128"},
    {"bfloat16", ElementType::BF16}, {"float8e4m3fn"}, {"float8e4m3fnuz"}, {"float8e5m2"},
    {"float8e5m2fnuz"}, {"uint4"}, {"int4"}, {"float4e2m1"}, {"float8e8m0"}, {"uint2"}, {"int2"},
    // clang-format on
};

bool is_supported(int64_t data_type) {
  return data_type >= 0 && data_type < std::ssize(kDataTypes) && kDataTypes[data_type].element;
}

std::string_view view_of(Message& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

/// A repeated integer field, packed or not.
void append_integers(Message& message, ir::Ints& values) {
  if (message.wire_type() == Wire::varint) return values.push_back(message.get_int64());
  for (const int64_t value : message.get_packed_int64()) values.push_back(value);
}

template <class T>
void append_bytes(T value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Where a tensor's bytes are, if they are in another file.
struct ExternalPlace {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;

  void read_entry(Message entry) {
    std::string_view key, value;
    while (entry.next()) {
      switch (entry.tag_and_type()) {
        case sized(1):
          key = view_of(entry);
          break;
        case sized(2):
          value = view_of(entry);
          break;
        default:
          entry.skip();
      }
    }
    if (key == "location") location = value;
    if (key != "offset" && key != "length") return;
    const auto [end, error] =
        std::from_chars(value.begin(), value.end(), key == "offset" ? offset : length.emplace());
    if (error != std::errc() || end != value.end()) {
      fail("the {} of external data is '{:.40}', which is not a byte count", key, value);
    }
  }
};

class ModelDecoder {
 public:
  ModelDecoder(std::string bytes, std::optional<fs::path> folder)
      : bytes_(std::make_shared<std::string>(std::move(bytes))), folder_(std::move(folder)) {}

  Model model() {
    Model model;
    std::optional<Message> body;
    for (Message message(*bytes_); message.next();) {
      switch (message.tag_and_type()) {
        case sized(7):
          body = message.get_message();
          break;
        case sized(8):
          read_opset(message.get_message(), model);
          break;
        default:
          message.skip();
      }
    }
    if (!body) fail("this is not an ONNX model: it has no graph");
    model.graph = graph(*body, 0);
    return model;
  }

 private:
  static void read_opset(Message message, Model& model) {
    std::string_view domain;
    int64_t version = 0;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):
          domain = view_of(message);
          break;
        case varint(2):
          version = message.get_int64();
          break;
        default:
          message.skip();
      }
    }
    if (is_default_domain(domain)) model.opset = version;
  }

  Graph graph(Message message, int depth) {
    if (depth > ir::kMaxNesting) fail("graphs nest more than {} deep", ir::kMaxNesting);
    Graph graph;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):
          graph.nodes.push_back(node(message.get_message(), depth));
          break;
        case sized(5):
          graph.initializers.push_back(tensor(message.get_message()));
          break;
        case sized(11):
          graph.inputs.push_back(value_info(message.get_message()));
          break;
        case sized(12):
          graph.outputs.push_back(value_info(message.get_message()));
          break;
        case sized(15):
          graph.initializers.push_back(sparse_tensor(message.get_message()));
          break;
        default:
          message.skip();
      }
    }
    return graph;
  }

  GraphNode node(Message message, int depth) {
    if (++node_count_ > ir::kMaxOps) fail("the model has more than {} nodes", ir::kMaxOps);
    GraphNode node;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):
          node.inputs.push_back(message.get_string());
          break;
        case sized(2):
          node.outputs.push_back(message.get_string());
          break;
        case sized(3):
          node.name = message.get_string();
          break;
        case sized(4):
          node.op_type = message.get_string();
          break;
        case sized(5):
          node.attributes.insert(attribute(message.get_message(), depth));
          break;
        case sized(7):
          node.domain = message.get_string();
          break;
        default:
          message.skip();
      }
    }
    return node;
  }

  std::pair<std::string, NodeAttribute> attribute(Message message, int depth) {
    enum : int64_t { kFloat = 1, kInteger = 2 };
    std::string name;
    NodeAttribute value;
    int64_t type = 0;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):
          name = message.get_string();
          break;
        case fixed32(2):
        case fixed32(7):
          value.reals.push_back(message.get_float());
          break;
        case sized(7):
          for (const float real : message.get_packed_float()) value.reals.push_back(real);
          break;
        case varint(3):
        case varint(8):
        case sized(8):
          append_integers(message, value.integers);
          break;
        case sized(4):
        case sized(9):
          value.texts.push_back(message.get_string());
          break;
        case sized(5):
          value.tensor = tensor(message.get_message());
          break;
        case sized(6):
          value.graph = std::make_shared<Graph>(graph(message.get_message(), depth + 1));
          break;
        case varint(20):
          type = message.get_int64();
          break;
        case sized(22):
          value.tensor = sparse_tensor(message.get_message());
          break;
        default:
          message.skip();
      }
    }
    // Writers that use proto3 leave out a zero.
    if (type == kFloat) value.reals.resize(1);
    if (type == kInteger) value.integers.resize(1);
    return {std::move(name), std::move(value)};
  }

  static ValueInfo value_info(Message message) {
    ValueInfo info;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):
          info.name = message.get_string();
          break;
        case sized(2):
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

  static void read_tensor_type(Message message, ValueInfo& info) {
    while (message.next()) {
      switch (message.tag_and_type()) {
        case varint(1):
          info.data_type = message.get_int64();
          break;
        case sized(2):
          info.dimensions.emplace();
          for (Message shape = message.get_message(); shape.next(1, Wire::length_delimited);) {
            info.dimensions->push_back(dimension(shape.get_message()));
          }
          break;
        default:
          message.skip();
      }
    }
  }

  static OnnxDimension dimension(Message message) {
    OnnxDimension dimension;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case varint(1):
          dimension.size = message.get_int64();
          break;
        case sized(2):
          dimension.symbol = message.get_string();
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

  StoredTensor tensor(Message message) {
    StoredTensor stored;
    ir::Ints shape, integers;
    std::string reals;
    std::optional<std::string_view> raw;
    ExternalPlace place;
    bool is_external = false;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case varint(1):
        case sized(1):
          append_integers(message, shape);
          break;
        case varint(2):
          stored.data_type = message.get_int64();
          break;
        case fixed32(4):
          append_bytes(message.get_fixed32(), reals);
          break;
        case fixed64(10):
          append_bytes(message.get_fixed64(), reals);
          break;
        case sized(4):
        case sized(10):
          reals += view_of(message);
          break;
        case varint(5):
        case varint(7):
        case varint(11):
        case sized(5):
        case sized(7):
        case sized(11):
          append_integers(message, integers);
          break;
        case sized(8):
          stored.name = message.get_string();
          break;
        case sized(9):
          raw = view_of(message);
          break;
        case sized(13):
          place.read_entry(message.get_message());
          break;
        case varint(14):
          is_external = message.get_int64() == 1;
          break;
        default:
          message.skip();
      }
    }
    if (!is_supported(stored.data_type)) return stored;
    try {
      const ir::Type type{element_type(stored.data_type), shape};
      ir::check_limits(type);
      if (is_external) {
        stored.data = external_tensor(type, place);
      } else if (raw) {
        stored.data = borrow(type, *raw, bytes_);
      } else {
        // Every type but float and double keeps an element's bits in an integer of its own.
        for (const int64_t& bits : integers) {
          reals.append(reinterpret_cast<const char*>(&bits), ir::byte_size(type.element));
        }
        const auto owner = std::make_shared<std::string>(std::move(reals));
        stored.data = borrow(type, *owner, owner);
      }
    } catch (const Error& error) {
      fail("tensor '{}': {}", stored.name, error.what());
    }
    return stored;
  }

  StoredTensor sparse_tensor(Message message) {
    StoredTensor stored, indices;
    ir::Ints shape;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case sized(1):
          stored = tensor(message.get_message());
          break;
        case sized(2):
          indices = tensor(message.get_message());
          break;
        case varint(3):
        case sized(3):
          append_integers(message, shape);
          break;
        default:
          message.skip();
      }
    }
    const ir::Tensor values = stored.value();
    const ir::Type type{values.type().element, shape};
    ir::check_limits(type);
    // An index is either a position in the flattened tensor or a row of coordinates.
    const ir::Ints sizes = indices.value().type().rank() == 1 ? ir::Ints{type.count()} : shape;
    const ir::Ints coordinates = indices.value().to_ints();
    if (coordinates.size() != values.type().count() * sizes.size()) {
      fail("sparse tensor '{}' does not have one index for each value", stored.name);
    }
    stored.data = ir::Tensor(type);
    auto next = coordinates.begin();
    for (int64_t k = 0; k < values.type().count(); ++k) {
      int64_t position = 0;
      for (const int64_t size : sizes) {
        if (*next < 0 || *next >= size) fail("sparse tensor '{}' has a bad index", stored.name);
        position = position * size + *next++;
      }
      stored.data.set(position, values.at(k));
    }
    return stored;
  }

  static ir::Tensor borrow(const ir::Type& type, std::string_view data, SharedBytes owner) {
    if (data.size() != type.bytes()) {
      fail("{} takes {} bytes, but {} are stored", type.str(), type.bytes(), data.size());
    }
    if (type.element != ElementType::I1) return {type, data.data(), std::move(owner)};
    ir::Tensor flags(type);
    std::ranges::transform(data, flags.data(), [](char byte) { return std::byte{byte != 0}; });
    return flags;
  }

  ir::Tensor external_tensor(const ir::Type& type, const ExternalPlace& place) {
    const SharedBytes file = external_file(place.location);
    const uint64_t length = place.length.value_or(type.bytes());
    if (place.offset > file->size() || length > file->size() - place.offset) {
      fail("'{}' has {} bytes, too few for {} at offset {}", place.location, file->size(), length,
           place.offset);
    }
    return borrow(type, std::string_view(*file).substr(place.offset, length), file);
  }

  /// A model must not be able to read the user's other files into its results.
  SharedBytes external_file(const std::string& location) {
    if (!folder_) {
      fail("its data is in the file '{}'; pass the model's path rather than its bytes", location);
    }
    std::error_code error;
    const fs::path folder = fs::canonical(*folder_, error);
    const fs::path path = error ? folder : fs::weakly_canonical(folder / location, error);
    if (error) fail("cannot read '{}': {}", location, error.message());
    const fs::path relative = path.lexically_relative(folder);
    if (fs::path(location).is_absolute() || location.find('\0') != std::string::npos ||
        relative.empty() || *relative.begin() == "..") {
      fail("the external data path '{}' leaves the model's folder", location);
    }
    // What is left unresolved of a path through a missing folder could still be a link.
    if (!fs::is_regular_file(path, error) || fs::canonical(path, error) != path) {
      fail("its external data '{}' is not a file in '{}'", location, folder.string());
    }
    SharedBytes& file = files_[path];
    if (!file) file = std::make_shared<std::string>(read_file(path));
    return file;
  }

  SharedBytes bytes_;
  std::optional<fs::path> folder_;
  std::map<fs::path, SharedBytes> files_;
  int64_t node_count_ = 0;
};

}  // namespace

ElementType element_type(int64_t data_type) {
  if (is_supported(data_type)) return *kDataTypes[data_type].element;
  if (data_type < 0 || data_type >= std::ssize(kDataTypes)) {
    fail("element type number {} is not supported", data_type);
  }
  fail("element type {} is not supported", kDataTypes[data_type].name);
}

Model decode_model(std::string bytes, const std::optional<fs::path>& folder) {
  if (bytes.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the model itself; fetch it with `git lfs pull`");
  }
  try {
    return ModelDecoder(std::move(bytes), folder).model();
  } catch (const protozero::exception&) {
    fail("this is not an ONNX model, or it is truncated or damaged");
  }
}

}  // namespace isoform::formats::onnx
