#pragma once

// The S-expressions that an egglog file is made of.

#include <string_view>
#include <vector>

#include "support/source.h"

namespace isoform::egraph {

/// A word, or a list. It refers to the text that it was read from.
struct Form {
  size_t offset = 0;
  std::string_view word;  ///< A string keeps its quotes.
  std::vector<Form> items;

  bool is_list() const { return word.empty(); }
  bool is_string() const { return word.starts_with('"'); }
  bool is_number() const;
  bool is_literal() const { return is_string() || is_number(); }
  bool is_name() const { return !is_list() && !is_literal(); }
};

class FormReader {
 public:
  explicit FormReader(const Source& source) : source_(source), text_(source.text()) {}

  /// Passes over spaces and comments.
  bool at_end();
  /// The next form, where at_end() has said that there is one.
  Form read() { return read_nested(0); }

 private:
  Form read_nested(int depth);
  void skip_to(std::string_view ends);
  void skip_string();

  const Source& source_;
  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace isoform::egraph
