#include "formats/onnx/tensor_decoder.h"

#include <algorithm>
#include <charconv>

#include "formats/onnx/narrow_types.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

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
    {"bfloat16", ElementType::BF16},
    // clang-format on
};

template <class T>
void append_bytes(T value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

ir::Tensor borrow(const ir::Type& type, const Bytes& data) {
  if (data.view().size() != type.bytes()) {
    fail("{} takes {} bytes, but {} are stored", type.str(), type.bytes(), data.view().size());
  }
  return {type, data};
}

ir::Tensor densify(const ir::Tensor& values, const ir::Tensor& indices, const ir::Ints& shape) {
  const ir::Type type{values.type().element, shape};
  ir::check_limits(type);
  // An index is either a position in the flattened tensor or a row of coordinates.
  const ir::Ints sizes = indices.type().rank() == 1 ? ir::Ints{type.count()} : shape;
  const ir::Ints coordinates = indices.to_ints();
  if (coordinates.size() != values.type().count() * sizes.size()) {
    fail("it does not have one index for each value");
  }
  ir::Tensor tensor(type);
  auto next = coordinates.begin();
  for (int64_t k = 0; k < values.type().count(); ++k) {
    int64_t position = 0;
    for (const int64_t size : sizes) {
      if (*next < 0 || *next >= size) fail("index {} is out of range", *next);
      position = position * size + *next++;
    }
    tensor.set(position, values.at(k));
  }
  return tensor;
}

}  // namespace

bool is_plain_type(int64_t data_type) {
  return data_type >= 0 && data_type < std::ssize(kDataTypes) && kDataTypes[data_type].element;
}

ElementType element_type(int64_t data_type) {
  if (is_plain_type(data_type)) return *kDataTypes[data_type].element;
  fail("element type {} is not supported{}", type_name(data_type),
       narrow_type(data_type) ? " here, but only in weights and between ops" : "");
}

std::string type_name(int64_t data_type) {
  if (const NarrowType* narrow = narrow_type(data_type)) return std::string(narrow->name);
  const bool is_known = data_type >= 0 && data_type < std::ssize(kDataTypes);
  return is_known ? std::string(kDataTypes[data_type].name) : fmt::format("number {}", data_type);
}

/// Where a tensor's bytes are, if they are in another file.
struct ExternalPlace {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;

  void read_entry(Message entry) {
    const auto [key, value] = key_and_value(entry);
    if (key == "location") location = value;
    if (key != "offset" && key != "length") return;
    const auto [end, error] =
        std::from_chars(value.begin(), value.end(), key == "offset" ? offset : length.emplace());
    if (error != std::errc() || end != value.end()) {
      fail("the {} of external data is '{:.40}', which is not a byte count", key, value);
    }
  }

  std::string_view bytes_in(std::string_view file, const ir::Type& type) const {
    const uint64_t count = length.value_or(type.bytes());
    if (offset > file.size() || count > file.size() - offset) {
      fail("'{}' has {} bytes, too few for {} at offset {}", location, file.size(), count, offset);
    }
    return file.substr(offset, count);
  }
};

/// The four ways in which a TensorProto holds its elements.
struct TensorDecoder::Storage {
  std::string floats;  ///< The bytes of floats and doubles.
  ir::Ints integers;   ///< Every other type keeps an element's bits in an integer of its own.
  std::optional<std::string_view> raw;
  bool is_external = false;
  ExternalPlace place;
};

StoredTensor TensorDecoder::dense(Message message) {
  StoredTensor stored;
  ir::Ints shape;
  Storage storage;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1):  // dims
      case sized(1):   // dims
        append_integers(message, shape);
        break;
      case varint(2):  // data_type
        stored.data_type = message.get_int64();
        break;
      case fixed32(4):  // float_data
        append_bytes(message.get_fixed32(), storage.floats);
        break;
      case fixed64(10):  // double_data
        append_bytes(message.get_fixed64(), storage.floats);
        break;
      case sized(4):   // float_data
      case sized(10):  // double_data
        storage.floats += view_of(message);
        break;
      case varint(5):   // int32_data
      case varint(7):   // int64_data
      case varint(11):  // uint64_data
      case sized(5):    // int32_data
      case sized(7):    // int64_data
      case sized(11):   // uint64_data
        append_integers(message, storage.integers);
        break;
      case sized(3):  // segment
        fail("a tensor that is stored in segments is not supported");
      case sized(8):  // name
        stored.name = message.get_string();
        break;
      case sized(9):  // raw_data
        storage.raw = view_of(message);
        break;
      case sized(13):  // external_data
        storage.place.read_entry(message.get_message());
        break;
      case varint(14):  // data_location
        storage.is_external = message.get_int64() == 1;
        break;
      default:
        message.skip();
    }
  }
  const NarrowType* narrow = narrow_type(stored.data_type);
  if (!narrow && !is_plain_type(stored.data_type)) return stored;
  try {
    ir::Type type{narrow ? ElementType::U8 : element_type(stored.data_type), shape};
    ir::check_limits(type);
    if (narrow) type.shape = {(type.count() * narrow->bits + 7) / 8};
    stored.shape = shape;
    stored.data = elements(type, std::move(storage));
  } catch (const Error& error) {
    fail("tensor '{}': {}", stored.name, error.what());
  }
  return stored;
}

ir::Tensor TensorDecoder::elements(const ir::Type& type, Storage storage) {
  if (storage.is_external) {
    const Bytes& file = external_file(storage.place.location);
    return borrow(type, file.part(storage.place.bytes_in(file.view(), type)));
  }
  if (storage.raw) return borrow(type, files_.at("").part(*storage.raw));
  std::string packed = std::move(storage.floats);
  for (const int64_t& bits : storage.integers) {
    packed.append(reinterpret_cast<const char*>(&bits), ir::byte_size(type.element));
  }
  return borrow(type, std::move(packed));
}

StoredTensor TensorDecoder::sparse(Message message) {
  std::optional<Message> values_given, indices_given;
  ir::Ints shape;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case sized(1):  // values
        take_once(values_given, message, "values");
        break;
      case sized(2):  // indices
        take_once(indices_given, message, "indices");
        break;
      case varint(3):  // dims
      case sized(3):   // dims
        append_integers(message, shape);
        break;
      default:
        message.skip();
    }
  }
  StoredTensor stored = dense(values_given.value_or(Message()));
  const StoredTensor indices = dense(indices_given.value_or(Message()));
  try {
    stored.data = densify(stored.value(), indices.value(), shape);
  } catch (const Error& error) {
    fail("sparse tensor '{}': {}", stored.name, error.what());
  }
  return stored;
}

const Bytes& TensorDecoder::external_file(const std::string& location) {
  if (location.empty()) fail("its external data has no location");
  if (!external_) {
    fail("its data is in the file '{}'; pass the model's path rather than its bytes", location);
  }
  if (!files_.contains(location)) files_.emplace(location, external_(location));
  return files_.at(location);
}

}  // namespace isoform::formats::onnx
