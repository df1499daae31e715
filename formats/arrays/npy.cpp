#include "formats/arrays/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "ir/complex.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kNpyMagic = "\x93NUMPY";
/// After the magic come two bytes of version, and then the length of the header.
constexpr size_t kNpyLengthOffset = kNpyMagic.size() + 2;
constexpr size_t kNpyAlignment = 64;

struct NpyHeader {
  ir::Type type;
  bool big_endian = false;
  bool fortran_order = false;
};

/// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::optional<std::string_view> dtype;
    std::optional<bool> fortran_order;
    std::optional<ir::Ints> shape;
    require(accept("{"));
    while (!accept("}")) {
      const std::string_view key = quoted();
      require(accept(":"));
      if (key == "descr") {
        if (accept("[")) fail("structured arrays are not supported");
        dtype = quoted();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        require(*fortran_order || accept("False"));
      } else {
        require(key == "shape");
        shape = sizes();
      }
      accept(",");
    }
    require(dtype && fortran_order && shape);
    return {{element(*dtype), *shape}, dtype->starts_with('>'), *fortran_order};
  }

 private:
  static void require(bool condition) {
    if (!condition) fail("the npy header is malformed");
  }

  static ElementType element(std::string_view dtype) {
    const size_t start = std::min(dtype.find_first_not_of("<>|="), dtype.size());
    const auto found =
        std::ranges::find(ir::kElements, dtype.substr(start), &ir::ElementInfo::npy_code);
    if (found == ir::kElements.end()) {
      fail("dtype '{:.40}' is not supported; use booleans, integers, floats or complex numbers",
           dtype);
    }
    return found->type;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view quoted() {
    const bool is_single = accept("'");
    require(is_single || accept("\""));
    const size_t end = rest_.find(is_single ? '\'' : '"');
    require(end != std::string_view::npos);
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  ir::Ints sizes() {
    ir::Ints shape;
    require(accept("("));
    while (!accept(")")) {
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), shape.emplace_back());
      require(error == std::errc());
      rest_ = {end, rest_.end()};
      accept("L");  // Python 2's long integers.
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

void copy_column_major(const std::byte* data, ir::Tensor& tensor) {
  const ir::Type& type = tensor.type();
  const int width = ir::byte_size(type.element);
  const ir::Ints strides = ir::strides(type.shape);
  ir::Ints index(type.rank());
  int64_t position = 0;
  for (int64_t left = type.count(); left > 0; --left, data += width) {
    std::memcpy(tensor.data() + position * width, data, width);
    for (int axis = 0; axis < type.rank(); ++axis) {
      position += strides[axis];
      if (++index[axis] < type.shape[axis]) break;
      position -= index[axis] * strides[axis];
      index[axis] = 0;
    }
  }
}

/// Takes the magic, the version and the header off the front of `bytes`.
NpyHeader take_npy_header(std::string_view& bytes) {
  if (bytes.starts_with("PK")) fail("this is an npz archive, where one npy array is expected");
  if (!bytes.starts_with(kNpyMagic)) fail("not an npy file");
  const auto take = [&](size_t count) {
    if (count > bytes.size()) fail("the file ends within the npy header");
    const std::string_view front = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return front;
  };
  const auto version = static_cast<uint8_t>(take(kNpyLengthOffset)[kNpyMagic.size()]);
  if (version < 1 || version > 3) fail("npy version {} is not supported", version);
  const std::string_view length_bytes = take(version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return NpyHeaderParser(take(length)).parse();
}

ir::Tensor decode_npy(const Bytes& file) {
  std::string_view bytes = file.view();
  const auto [type, big_endian, fortran_order] = take_npy_header(bytes);
  ir::check_limits(type);
  if (bytes.size() < type.bytes()) {
    fail("{} takes {} bytes, but the file holds {}", type.str(), type.bytes(), bytes.size());
  }
  const int width = ir::byte_size(ir::part_of(type.element));
  const ir::Tensor stored(type, file.part(bytes));
  const bool is_aligned = reinterpret_cast<uintptr_t>(stored.data()) % width == 0;
  if (is_aligned && !fortran_order && !big_endian) return stored;

  ir::Tensor tensor = stored.copy();
  if (fortran_order) copy_column_major(stored.data(), tensor);
  for (int64_t at = 0; big_endian && at < type.bytes(); at += width) {
    std::reverse(tensor.data() + at, tensor.data() + at + width);
  }
  return tensor;
}

}  // namespace

ir::Tensor parse_npy(const Bytes& bytes, const std::string& name) {
  try {
    return decode_npy(bytes);
  } catch (const Error& error) {
    fail("cannot read '{}': {}", name, error.what());
  }
}

std::string npy_header(const ir::Type& type) {
  const std::string shape = joined(type.shape, ", ", [](int64_t n) { return std::to_string(n); });
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  ir::byte_size(type.element) == 1 ? '|' : '<', ir::info(type.element).npy_code,
                  shape, type.rank() == 1 ? "," : "");
  const size_t unpadded = kNpyLengthOffset + sizeof(uint16_t) + header.size() + 1;
  header.append(-unpadded % kNpyAlignment, ' ').push_back('\n');

  std::string bytes(kNpyMagic);
  bytes += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return bytes + header;
}

ir::Tensor read_npy(const std::filesystem::path& path) {
  return parse_npy(Bytes::read(path), path.string());
}

void write_npy(const ir::Tensor& tensor, const Sink& sink) {
  sink(npy_header(tensor.type()));
  tensor.shared_bytes().stream(sink);
}

}  // namespace isoform::formats
