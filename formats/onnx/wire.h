#pragma once

// Reading protocol buffers field by field.

#include <protozero/pbf_reader.hpp>
#include <string_view>

#include <optional>
#include "ir/type.h"
#include "support/error.h"

namespace isoform::formats::onnx {

using Message = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// Field numbers go with a wire type, so that a field of another type is skipped as unknown.
constexpr uint32_t varint(int field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr uint32_t fixed32(int field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr uint32_t fixed64(int field) { return protozero::tag_and_type(field, Wire::fixed64); }
constexpr uint32_t sized(int field) {
  return protozero::tag_and_type(field, Wire::length_delimited);
}

inline std::string_view view_of(Message& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

/// Of a StringStringEntryProto.
inline std::pair<std::string_view, std::string_view> key_and_value(Message entry) {
  std::string_view key, value;
  while (entry.next()) {
    switch (entry.tag_and_type()) {
      case sized(1):  // key
        key = view_of(entry);
        break;
      case sized(2):  // value
        value = view_of(entry);
        break;
      default:
        entry.skip();
    }
  }
  return {key, value};
}

/// Protobuf would merge a second message into the first, but tensors must lie in one piece.
inline void take_once(std::optional<Message>& taken, Message& message, std::string_view field) {
  if (taken) fail("the field '{}' is given twice", field);
  taken = message.get_message();
}

/// A repeated integer field, packed or not.
inline void append_integers(Message& message, ir::Ints& values) {
  if (message.wire_type() == Wire::varint) return values.push_back(message.get_int64());
  for (const int64_t value : message.get_packed_int64()) values.push_back(value);
}

}  // namespace isoform::formats::onnx
