#include "formats/mlir/syntax/literal.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "ir/complex.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

/// Larger arrays are printed in hexadecimal, as MLIR does.
constexpr int64_t kMaxListedElements = 100;

constexpr auto kHexValues = [] {
  std::array<int8_t, 256> values{};
  for (int c = 0; c < 256; ++c) values[c] = static_cast<int8_t>(hex_digit(static_cast<char>(c)));
  return values;
}();

/// Removes a minus sign, and says whether there was one.
bool strip_sign(std::string_view& text) {
  if (!text.starts_with('-')) return false;
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n", 1), text.size()));
  return true;
}

uint64_t parse_magnitude(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  const char* end = text.data() + text.size();
  uint64_t value = 0;
  const auto parsed = std::from_chars(text.data() + (is_hex ? 2 : 0), end, value, is_hex ? 16 : 10);
  if (parsed.ec == std::errc::result_out_of_range) fail("this constant is too large for 64 bits");
  if (parsed.ec != std::errc() || parsed.ptr != end) fail("expected an integer");
  return value;
}

template <class Float>
std::optional<Float> parse_in_range(std::string_view text) {
  Float value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec == std::errc::result_out_of_range) return std::nullopt;
  if (parsed.ec != std::errc() || text[0] > '9') fail("expected a number");
  return value;
}

double parse_decimal(std::string_view text) {
  if (const auto value = parse_in_range<double>(text)) return *value;
  // The wider type tells an overflow from an underflow.
  if (const auto value = parse_in_range<long double>(text)) return *value > 1 ? HUGE_VAL : 0.0;
  fail("this constant is out of range for any float");
}

std::string_view hex_digits_of(std::string_view quoted) {
  if (!quoted.starts_with("\"0x") || quoted.size() % 2 != 0) {
    fail("expected \"0x\" and two hexadecimal digits for each byte");
  }
  return quoted.substr(3, quoted.size() - 4);
}

ir::Tensor decode_hex(std::string_view digits, ir::Type type) {
  ir::Tensor tensor(std::move(type));
  std::byte* bytes = tensor.data();
  int faults = 0;
  for (size_t i = 0; i < digits.size() / 2; ++i) {
    const int high = kHexValues[static_cast<uint8_t>(digits[2 * i])];
    const int low = kHexValues[static_cast<uint8_t>(digits[2 * i + 1])];
    faults |= high | low;
    bytes[i] = static_cast<std::byte>(high * 16 + low);
  }
  if (faults < 0) fail("this string holds a character that is not a hexadecimal digit");
  return tensor;
}

/// Booleans come one to a byte, or eight to a byte with the lowest bit first.
ir::Tensor unpack_booleans(const ir::Tensor& bytes, const ir::Type& type, bool is_packed) {
  ir::Tensor tensor(type);
  for (int64_t i = 0, count = type.count(); i < count; ++i) {
    const int byte = std::to_integer<int>(bytes.data()[is_packed ? i / 8 : i]);
    tensor.data()[i] = static_cast<std::byte>(is_packed ? (byte >> i % 8) & 1 : byte != 0);
  }
  return tensor;
}

ir::Tensor parse_hex(std::string_view digits, const ir::Type& type) {
  const int64_t size = std::ssize(digits) / 2;
  if (type.element == ElementType::I1) {
    const ir::Tensor bytes = decode_hex(digits, {ElementType::U8, {size}});
    if (size == type.count()) return unpack_booleans(bytes, type, false);
    if (size == (type.count() + 7) / 8) return unpack_booleans(bytes, type, true);
    if (size == 1) return unpack_booleans(bytes, {type.element, {}}, false);
  }
  if (size == type.bytes()) return decode_hex(digits, ir::as_pairs(type));
  if (size == ir::byte_size(type.element))
    return decode_hex(digits, ir::as_pairs(ir::Type{type.element, {}}));
  fail("this constant has {} bytes, but {} takes {}", size, type.str(), type.bytes());
}

ir::Scalar parse_element(Lexer& lex, ElementType type) {
  const size_t at = lex.peek().at;
  lex.accept("-");
  const Token last =
      lex.at(Token::Kind::Word) ? lex.take() : lex.expect(Token::Kind::Number, "a number");
  const std::string_view text = lex.source().text().substr(at, last.at + last.text.size() - at);
  return lex.source().locate(at, [&] { return parse_scalar(text, type); });
}

void parse_nested(Lexer& lex, const ir::Type& type, ir::Tensor& tensor, int axis, int64_t& next) {
  if (axis == type.rank() && ir::is_complex(type.element)) {
    for (const char* before : {"(", ","}) {
      lex.expect(before);
      tensor.set(next++, parse_element(lex, tensor.type().element));
    }
    lex.expect(")");
    return;
  }
  if (axis == type.rank()) return tensor.set(next++, parse_element(lex, type.element));
  const size_t at = lex.expect("[").at;
  int64_t count = 0;
  for (; count < type.shape[axis] && !lex.at("]"); ++count) {
    if (count > 0) lex.expect(",");
    parse_nested(lex, type, tensor, axis + 1, next);
  }
  if (count < type.shape[axis] || !lex.accept("]")) {
    lex.source().fail(
        at, fmt::format("this list must have {} items to match {}", type.shape[axis], type.str()));
  }
}

void print_nested(const ir::Tensor& tensor, int axis, int64_t& next, std::string& out) {
  if (axis == tensor.type().rank()) {
    out += print_scalar(tensor.at(next++));
    return;
  }
  out += '[';
  for (int64_t i = 0; i < tensor.type().shape[axis]; ++i) {
    if (i > 0) out += ", ";
    print_nested(tensor, axis + 1, next, out);
  }
  out += ']';
}

void print_hex(std::span<const std::byte> bytes, std::string& out) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  out += "\"0x";
  size_t at = out.size();
  out.resize(at + 2 * bytes.size());
  char* text = out.data();
  for (const std::byte byte : bytes) {
    text[at++] = kDigits[std::to_integer<int>(byte) >> 4];
    text[at++] = kDigits[std::to_integer<int>(byte) & 15];
  }
  out += '"';
}

}  // namespace

int64_t parse_integer(std::string_view text) {
  const bool is_negative = strip_sign(text);
  const uint64_t magnitude = parse_magnitude(text);
  if (magnitude > uint64_t{INT64_MAX} + is_negative) fail("this constant is too large for 64 bits");
  return static_cast<int64_t>(is_negative ? -magnitude : magnitude);
}

ir::Scalar parse_scalar(std::string_view text, ElementType type) {
  if (text == "true" || text == "false") {
    if (type != ElementType::I1) fail("'{}' is not a value of {}", text, ir::name(type));
    return {type, text == "true"};
  }
  const bool is_negative = strip_sign(text);
  if (ir::is_float(type) && !text.starts_with("0x")) {
    const double magnitude = parse_decimal(text);
    return ir::Scalar::of_float(type, is_negative ? -magnitude : magnitude);
  }
  // A signless integer may be written as signed or as unsigned.
  const uint64_t mask = ~uint64_t{0} >> (64 - ir::bit_width(type));
  const uint64_t most_negative = ir::is_unsigned(type) || ir::is_float(type) ? 0 : mask / 2 + 1;
  const uint64_t magnitude = parse_magnitude(text);
  if (magnitude > (is_negative ? most_negative : mask)) {
    fail("this constant is out of range for {}", ir::name(type));
  }
  return {type, (is_negative ? -magnitude : magnitude) & mask};
}

ir::Tensor parse_dense(Lexer lex, const ir::Type& type) {
  const auto parse_all = [&](const ir::Type& listed) {
    ir::Tensor all(ir::as_pairs(listed));
    int64_t next = 0;
    parse_nested(lex, listed, all, 0, next);
    return all;
  };
  const Token first = lex.peek();
  ir::Tensor tensor;
  if (first.kind == Token::Kind::String) {
    tensor = parse_hex(hex_digits_of(lex.take().text), type);
  } else if (lex.at("[")) {
    if (type.count() > std::ssize(lex.source().text())) {
      fail("this list is too short for {}", type.str());
    }
    tensor = parse_all(type);
  } else if (lex.at(">") && type.count() == 0) {
    tensor = ir::Tensor(ir::as_pairs(type));
  } else {
    tensor = parse_all({type.element, {}});
  }
  lex.expect(">");
  return tensor;
}

ir::Tensor parse_blob(std::string_view quoted, const ir::Type& type) {
  constexpr size_t kAlignmentDigits = 8;
  const std::string_view digits = hex_digits_of(quoted);
  if (digits.size() < kAlignmentDigits) fail("this resource lacks its four bytes of alignment");
  return parse_hex(digits.substr(kAlignmentDigits), type);
}

std::string print_scalar(ir::Scalar value) {
  if (value.type == ElementType::I1) return value.bits ? "true" : "false";
  if (ir::is_unsigned(value.type)) return std::to_string(value.bits);
  if (ir::is_signed(value.type)) return std::to_string(value.to_int());
  if (const double number = value.to_float(); std::isfinite(number)) {
    std::string text = value.type == ElementType::F64
                           ? fmt::format("{}", number)
                           : fmt::format("{}", static_cast<float>(number));
    if (text.find('.') == std::string::npos) {
      text.insert(std::min(text.find('e'), text.size()), ".0");
    }
    // MLIR rounds twice, through f64, which a shortest f32 spelling does not allow for.
    if (parse_scalar(text, value.type) == value) return text;
  }
  return fmt::format("0x{:0{}X}", value.bits, 2 * ir::byte_size(value.type));
}

void print_dense(const ir::Tensor& value, std::string& out) {
  const int64_t count = value.type().count();
  out += "dense<";
  // MLIR's versions disagree on booleans in hexadecimal, but all read a list.
  if (count > kMaxListedElements && value.type().element != ElementType::I1) {
    print_hex(value.bytes(), out);
  } else if (count > 0) {
    int64_t next = 0;
    print_nested(value, 0, next, out);
  }
  out += '>';
}

}  // namespace isoform::formats::mlir
