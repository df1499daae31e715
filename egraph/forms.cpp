#include "egraph/forms.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace isoform::egraph {

bool Form::is_number() const {
  const size_t sign = word.starts_with('-');
  return word.size() > sign && std::isdigit(static_cast<unsigned char>(word[sign]));
}

bool FormReader::at_end() {
  while (at_ < text_.size()) {
    if (text_[at_] == ';') {
      skip_to("\r\n");
    } else if (std::isspace(static_cast<unsigned char>(text_[at_]))) {
      ++at_;
    } else {
      return false;
    }
  }
  return true;
}

Form FormReader::read_nested(int depth) {
  constexpr int kMaxDepth = 1000;
  Form form{.offset = at_};
  if (text_[at_] == ')') source_.fail(at_, "this ')' closes nothing");
  if (text_[at_] != '(') {
    text_[at_] == '"' ? skip_string() : skip_to(" \t\n\v\f\r();\"");
    form.word = text_.substr(form.offset, at_ - form.offset);
    return form;
  }
  if (depth == kMaxDepth) {
    source_.fail(at_, fmt::format("terms nest more than {} deep", kMaxDepth),
                 "name the parts with let");
  }
  ++at_;
  while (!at_end() && text_[at_] != ')') form.items.push_back(read_nested(depth + 1));
  if (at_end()) source_.fail(form.offset, "this '(' is never closed");
  ++at_;
  return form;
}

void FormReader::skip_to(std::string_view ends) {
  at_ = std::min(text_.find_first_of(ends, at_), text_.size());
}

void FormReader::skip_string() {
  const size_t start = at_++;
  while (at_ < text_.size() && text_[at_] != '"') at_ += text_[at_] == '\\' ? 2 : 1;
  if (at_ >= text_.size()) source_.fail(start, "this string is never closed");
  ++at_;
}

}  // namespace isoform::egraph
