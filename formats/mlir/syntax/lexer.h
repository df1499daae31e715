#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/source.h"

namespace isoform::formats::mlir {

struct Token {
  enum class Kind : uint8_t {
    End,
    Word,
    Number,  ///< Without its sign.
    String,  ///< With its quotes.
    Value,   ///< %name or %name#1
    Label,   ///< ^name
    Symbol,  ///< @name or @"name"
    Hash,    ///< #name
    Bang,    ///< !name
    Punctuation,
  };

  Kind kind = Kind::End;
  std::string_view text;
  size_t at = 0;
};

/// Stands on one token of a source. Cheap to copy, which is how a parser looks further ahead.
class Lexer {
 public:
  explicit Lexer(const Source& source, size_t offset = 0) : source_(&source) { seek(offset); }

  const Token& peek() const { return token_; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.text == text; }
  /// A lexer that stands on the next token.
  Lexer ahead() const { return Lexer(*source_, token_.at + token_.text.size()); }

  /// Where the last token that was taken ends.
  size_t end_of_taken() const { return end_of_taken_; }

  Token take();
  bool accept(std::string_view text);
  Token expect(std::string_view text);
  Token expect(Token::Kind kind, std::string_view description);
  /// Moves past a bracket of any kind and all up to its partner. Returns the offset after that.
  size_t skip_group();
  void seek(size_t offset);

  const Source& source() const { return *source_; }
  [[noreturn]] void fail_expecting(std::string_view description) const;

 private:
  size_t end_of_string(size_t quote) const;
  size_t end_of_number(size_t start) const;

  const Source* source_;
  Token token_;
  size_t end_of_taken_ = 0;
};

/// The characters that a quoted string stands for. Other text is returned as it is.
std::string unquote(std::string_view text);
/// A string literal for any bytes.
std::string quote(std::string_view text);
/// The value of a hexadecimal digit, or -1.
constexpr int hex_digit(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

}  // namespace isoform::formats::mlir
