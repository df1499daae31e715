#include "formats/mlir/syntax/lexer.h"

#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_hex_digit(char c) { return hex_digit(c) >= 0; }
constexpr bool is_letter(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_'; }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
constexpr bool continues_word(char c) {
  return is_letter(c) || is_digit(c) || c == '$' || c == '.';
}
constexpr bool continues_name(char c) { return continues_word(c) || c == '-'; }

size_t skip_while(std::string_view text, size_t at, bool (*matches)(char)) {
  while (at < text.size() && matches(text[at])) ++at;
  return at;
}

size_t skip_blanks(std::string_view text, size_t at) {
  while (true) {
    at = skip_while(text, at, is_space);
    if (!text.substr(at).starts_with("//")) return at;
    at = skip_while(text, at, [](char c) { return c != '\n' && c != '\r'; });
  }
}

}  // namespace

void Lexer::seek(size_t offset) {
  using enum Token::Kind;
  const std::string_view text = source_->text();
  const size_t at = skip_blanks(text, offset);
  end_of_taken_ = offset;
  const auto found = [&](Token::Kind kind, size_t end) {
    token_ = {kind, text.substr(at, end - at), at};
  };
  if (at == text.size()) return found(End, at);

  const std::string_view rest = text.substr(at);
  const char first = rest[0];
  if (is_letter(first)) return found(Word, skip_while(text, at, continues_word));
  if (is_digit(first)) return found(Number, end_of_number(at));
  if (first == '"') return found(String, end_of_string(at));
  if (rest.starts_with("@\"")) return found(Symbol, end_of_string(at + 1));
  if (rest.starts_with("{-#") || rest.starts_with("#-}")) return found(Punctuation, at + 3);
  if (rest.starts_with("->") || rest.starts_with(">=") || rest.starts_with("<=")) {
    return found(Punctuation, at + 2);
  }
  if (const size_t sigil = std::string_view("%^@#!").find(first); sigil != std::string_view::npos) {
    constexpr Token::Kind kKinds[] = {Value, Label, Symbol, Hash, Bang};
    size_t end = skip_while(text, at + 1, continues_name);
    if (first == '%' && text.substr(end).starts_with('#')) {
      end = skip_while(text, end + 1, is_digit);
    }
    return found(end > at + 1 ? kKinds[sigil] : Punctuation, end);
  }
  const auto byte = static_cast<unsigned char>(first);
  if (byte < ' ' || byte > '~') {
    source_->fail(at, fmt::format("unexpected byte 0x{:02X}", byte),
                  "outside strings and comments, MLIR text is ASCII");
  }
  found(Punctuation, at + 1);
}

size_t Lexer::end_of_string(size_t quote) const {
  const std::string_view text = source_->text();
  for (size_t at = text.find('"', quote + 1), checked = quote; at != std::string_view::npos;
       checked = at, at = text.find('"', at + 1)) {
    if (text.substr(checked, at - checked).find('\n') != std::string_view::npos) break;
    const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at + 1;
  }
  source_->fail(quote, "this string has no closing quote");
}

size_t Lexer::end_of_number(size_t start) const {
  const std::string_view text = source_->text();
  const auto next = [&](size_t at) { return at < text.size() ? text[at] : '\0'; };
  if (text.substr(start).starts_with("0x") && is_hex_digit(next(start + 2))) {
    return skip_while(text, start + 2, is_hex_digit);
  }
  size_t end = skip_while(text, start, is_digit);
  if (next(end) == '.') end = skip_while(text, end + 1, is_digit);
  if (next(end) == 'e' || next(end) == 'E') {
    const size_t digits = end + 1 + (next(end + 1) == '+' || next(end + 1) == '-');
    if (is_digit(next(digits))) end = skip_while(text, digits, is_digit);
  }
  return end;
}

Token Lexer::take() {
  const Token taken = token_;
  seek(taken.at + taken.text.size());
  return taken;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

Token Lexer::expect(std::string_view text) {
  if (!at(text)) fail_expecting(fmt::format("'{}'", text));
  return take();
}

Token Lexer::expect(Token::Kind kind, std::string_view description) {
  if (!at(kind)) fail_expecting(description);
  return take();
}

size_t Lexer::skip_group() {
  constexpr std::string_view kOpeners = "([{<", kClosers = ")]}>";
  std::string awaited;
  while (true) {
    if (at(Token::Kind::End)) fail_expecting(fmt::format("'{}'", awaited.back()));
    if (at(Token::Kind::Punctuation) && token_.text.size() == 1) {
      const char c = token_.text[0];
      if (const size_t kind = kOpeners.find(c); kind != std::string_view::npos) {
        awaited += kClosers[kind];
      } else if (kClosers.find(c) != std::string_view::npos) {
        if (c != awaited.back()) fail_expecting(fmt::format("'{}'", awaited.back()));
        awaited.pop_back();
      }
    }
    const size_t end = take().at + 1;
    if (awaited.empty()) return end;
  }
}

void Lexer::fail_expecting(std::string_view description) const {
  constexpr size_t kShown = 40;
  const std::string found = at(Token::Kind::End) ? "the end of the text"
                            : at(Token::Kind::String)
                                ? "a string"
                                : fmt::format("'{}'", token_.text.substr(0, kShown));
  source_->fail(token_.at, fmt::format("expected {}, but found {}", description, found));
}

std::string unquote(std::string_view text) {
  if (!text.starts_with('"')) return std::string(text);
  std::string plain;
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    if (text[i] != '\\') {
      plain += text[i];
    } else if (is_hex_digit(text[i + 1]) && is_hex_digit(text[i + 2])) {
      plain += static_cast<char>(hex_digit(text[i + 1]) * 16 + hex_digit(text[i + 2]));
      i += 2;
    } else {
      const char escaped = text[++i];
      plain += escaped == 'n' ? '\n' : escaped == 't' ? '\t' : escaped;
    }
  }
  return plain;
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c > '~' || c == '"' || c == '\\') {
      quoted += fmt::format("\\{:02X}", c);
    } else {
      quoted += static_cast<char>(c);
    }
  }
  return quoted + '"';
}

}  // namespace isoform::formats::mlir
