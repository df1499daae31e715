#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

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

/// Indented lines, and fresh names for values.
class Writer {
 public:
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

  Names fresh_arguments(size_t count);
  /// Writes the head of a function, restarts the numbering, and returns the arguments' names.
  Names begin_function(std::string_view head, const std::vector<ir::Type>& arguments,
                       const Names& argument_names, const std::vector<ir::Type>& results,
                       std::string_view attributes = {});
  void terminator(std::string_view op_name, const Names& values, const std::string& types);

  std::string take() { return std::move(text_); }

 private:
  /// A line's braces decide the indentation.
  void write_line(std::string_view text);
  Names write_op(size_t results, std::string_view text);

  std::string text_;
  int depth_ = 0;
  int next_value_ = 0;
  int next_argument_ = 0;
};

/// "%a: T, %b: U".
std::string declarations(const Names& names, const Names& types);
/// "%a = %x, %b = %y".
std::string assignments(const Names& names, const Names& values);
Names type_names(const std::vector<ir::Type>& types);

}  // namespace isoform::formats::mlir
