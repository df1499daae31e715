#include "formats/arrays/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "support/error.h"
#include "support/file.h"

namespace isoform::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kNpyAlignment = 64;
/// In the order of ElementType.
constexpr std::string_view kDtypeCodes[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                            "u4", "u8", "f2", "V2", "f4", "f8"};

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
    const auto* code = std::ranges::find(kDtypeCodes, dtype.substr(start));
    if (code == std::end(kDtypeCodes)) {
      fail("dtype '{:.40}' is not supported; use booleans, integers or floats", dtype);
    }
    return ir::kElementTypes[code - kDtypeCodes];
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : (require(accept("\"")), '"');
    const size_t end = rest_.find(quote);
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

ir::Tensor from_column_major(const ir::Type& type, const char* data) {
  ir::Tensor tensor(type);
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
  return tensor;
}

ir::Tensor decode_npy(std::string bytes) {
  if (bytes.starts_with("PK")) fail("this is an npz archive, where one npy array is expected");
  if (!bytes.starts_with(kNpyMagic) || bytes.size() < 12) fail("not an npy file");
  const int version = bytes[kNpyMagic.size()];
  if (version < 1 || version > 3) fail("npy version {} is not supported", version);
  const size_t length_width = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kNpyMagic.size() + 2], length_width);
  const size_t header_start = kNpyMagic.size() + 2 + length_width;
  const size_t data_start = header_start + length;
  if (data_start > bytes.size()) fail("the file ends within the npy header");

  const auto [type, big_endian, fortran_order] =
      NpyHeaderParser(std::string_view(bytes).substr(header_start, length)).parse();
  ir::check_limits(type);
  if (bytes.size() - data_start < type.bytes()) {
    fail("{} takes {} bytes, but the file holds {}", type.str(), type.bytes(),
         bytes.size() - data_start);
  }
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  const std::span data(owner->data() + data_start, type.bytes());
  const int width = ir::byte_size(type.element);
  if (big_endian) {
    for (auto at = data.begin(); at != data.end(); at += width) std::reverse(at, at + width);
  }
  if (type.element == ElementType::I1) {
    for (char& byte : data) byte = byte != 0;
  }
  if (fortran_order) return from_column_major(type, data.data());
  ir::Tensor tensor(type);  // Kernels want aligned arguments, which a string does not promise.
  std::ranges::copy(std::as_bytes(data), tensor.data());
  return tensor;
}

}  // namespace

ir::Tensor parse_npy(std::string bytes, const std::string& name) {
  try {
    return decode_npy(std::move(bytes));
  } catch (const Error& error) {
    fail("cannot read '{}': {}", name, error.what());
  }
}

std::string print_npy(const ir::Tensor& tensor) {
  const ir::Type& type = tensor.type();
  std::string shape;
  for (const int64_t size : type.shape)
    shape += fmt::format("{}{}", shape.empty() ? "" : ", ", size);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  ir::byte_size(type.element) == 1 ? '|' : '<',
                  kDtypeCodes[static_cast<int>(type.element)], shape, type.rank() == 1 ? "," : "");
  const size_t unpadded = kNpyMagic.size() + 4 + header.size() + 1;
  header.append(-unpadded % kNpyAlignment, ' ').push_back('\n');

  std::string bytes(kNpyMagic);
  bytes += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes += std::string_view(reinterpret_cast<const char*>(tensor.data()), type.bytes());
  return bytes;
}

ir::Tensor read_npy(const std::filesystem::path& path) {
  return parse_npy(read_file(path), path.string());
}

void write_npy(const std::filesystem::path& path, const ir::Tensor& tensor) {
  write_file(path, print_npy(tensor));
}

}  // namespace isoform::formats
