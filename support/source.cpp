#include "support/source.h"

#include <fmt/core.h>

#include <algorithm>

namespace isoform {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr size_t kShownAroundCaret = 70;
constexpr size_t kDecodedPerLine = 1000;

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

}  // namespace

Source::Source(std::string name, std::string text)
    : name_(std::move(name)), text_(std::move(text)), line_starts_{0} {
  if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
    throw LocatedError(
        fmt::format("{}: error: this is UTF-16\nnote: save the file as UTF-8", name_));
  }
  if (text_.starts_with(kByteOrderMark)) text_.erase(0, kByteOrderMark.size());
  for (size_t at = text_.find('\n'); at != std::string::npos; at = text_.find('\n', at + 1)) {
    line_starts_.push_back(at + 1);
  }
}

size_t Source::line_of(size_t offset) const {
  return std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin() - 1;
}

std::string Source::place(size_t offset) const {
  const size_t line = line_of(offset);
  const std::string_view before = text().substr(line_starts_[line], offset - line_starts_[line]);
  // Far along a line each byte counts as a column, or a file on one line would take quadratic time.
  const std::string_view decoded = before.substr(0, kDecodedPerLine);
  return fmt::format("{}:{}:{}", name_, line + 1,
                     count_characters(decoded) + before.size() - decoded.size() + 1);
}

void Source::fail(size_t offset, std::string_view message, std::string_view note) const {
  offset = std::min(offset, text_.size());
  const size_t line_start = line_starts_[line_of(offset)];
  const size_t line_end = std::min(text_.find_first_of("\r\n", offset), text_.size());
  size_t begin = offset - std::min(offset - line_start, kShownAroundCaret);
  size_t end = std::min(line_end, offset + kShownAroundCaret);
  while (begin < offset && continues_character(text_[begin])) ++begin;
  while (end > offset && end < line_end && continues_character(text_[end])) --end;

  std::string shown = text_.substr(begin, end - begin);
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  const std::string_view before = begin > line_start ? "..." : "";
  const size_t indent = before.size() + count_characters(text().substr(begin, offset - begin));
  std::string full = fmt::format("{}: error: {}\n  {}{}{}\n  {}^", place(offset), message, before,
                                 shown, end < line_end ? "..." : "", std::string(indent, ' '));
  if (!note.empty()) full += fmt::format("\nnote: {}", note);
  throw LocatedError(full);
}

}  // namespace isoform
