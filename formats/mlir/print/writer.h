#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include <map>
#include <set>
#include "formats/mlir/print/heading.h"
#include "formats/mlir/statement.h"
#include "ir/program.h"
#include "support/text.h"

namespace isoform::formats::mlir {

using Names = std::vector<std::string>;

/// The text of each item, with commas between.
template <class Items, class Text>
std::string listed(const Items& items, Text&& text_of) {
  return joined(items, ", ", text_of);
}

inline std::string listed(const Names& names) { return joined(names); }
inline std::string listed(const ir::Ints& values) {
  return listed(values, [](int64_t value) { return std::to_string(value); });
}

inline std::string tensor_type(const ir::Type& type) {
  std::string text = "tensor<";
  for (const int64_t size : type.shape) text += std::to_string(size) + 'x';
  return text.append(ir::name(type.element)) + '>';
}

inline std::string tensor_types(const std::vector<ir::Type>& types) {
  return listed(types, tensor_type);
}

/// After an arrow, a single type goes without parentheses.
inline std::string result_list(const std::vector<ir::Type>& types) {
  return types.size() == 1 ? tensor_type(types[0]) : '(' + tensor_types(types) + ')';
}

/// How many blanks the line with this offset starts with.
size_t indentation_at(const Source& source, size_t offset);

/// Indented lines, and fresh names for values.
class Writer {
 public:
  explicit Writer(Dialect dialect, size_t indentation = 0)
      : dialect_(dialect), indentation_(indentation) {}

  Dialect dialect() const { return dialect_; }
  /// Gives the ops that are written from now on its `loc`.
  void locate(const Location* location) { loc_ = location ? location->loc : ""; }
  /// What follows an op that has that location. Only for one whose last line the braces do not
  /// tell.
  std::string loc_suffix() const { return suffix_for(loc_); }

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    write_line(fmt::vformat(format, fmt::make_format_args(args...)));
  }
  /// Writes an op with one result, and returns its name.
  template <class... Args>
  std::string op(fmt::format_string<Args...> format, Args&&... args) {
    return op_with(1, format, std::forward<Args>(args)...)[0];
  }
  template <class... Args>
  Names op_with(size_t results, fmt::format_string<Args...> format, Args&&... args) {
    return write_op(results, fmt::vformat(format, fmt::make_format_args(args...)));
  }
  /// Writes a constant straight into the text, since it may be large.
  std::string constant(std::string_view op_name, const ir::Tensor& value, const ir::Type& type);

  /// Writes a statement as it was, on other operands. `constants` are those in scope, by statement.
  Names verbatim(const Statements& statements, int64_t number, const Names& arguments,
                 std::map<int64_t, std::string>& constants);

  Names fresh_arguments(size_t count);
  /// Writes the head of a function, restarts the numbering, and returns the arguments' names.
  Names begin_function(const Heading& heading);
  void end_function(const Heading& heading, const Names& results);
  void terminator(std::string_view op_name, const Names& values, const std::string& types);

  std::string take() { return std::move(text_); }

 private:
  static std::string suffix_for(const std::string& loc) {
    return loc.empty() ? "" : " loc(" + loc + ')';
  }

  /// A line's braces decide the indentation.
  void write_line(std::string_view text);
  Names write_op(size_t results, std::string_view text, const std::string& wanted_name = {});
  std::string fresh_name(std::string_view prefix, int& next);
  std::string renamed_text(const Statement& statement,
                           std::map<std::string, std::string, std::less<>> names);

  Dialect dialect_;
  size_t indentation_;
  std::string text_, loc_;
  std::vector<std::string> open_braces_;      ///< For each, what follows the line that closes it.
  std::set<std::string, std::less<>> taken_;  ///< The names in this function that are the user's.
  int next_value_ = 0;
  int next_argument_ = 0;
};

/// "%a: T, %b: U".
std::string declarations(const Names& names, const Names& types);
/// "%a = %x, %b = %y".
std::string assignments(const Names& names, const Names& values);
Names type_names(const std::vector<ir::Type>& types);

}  // namespace isoform::formats::mlir
