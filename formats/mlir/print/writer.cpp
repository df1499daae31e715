#include "formats/mlir/print/writer.h"

#include "formats/mlir/syntax/literal.h"

namespace isoform::formats::mlir {

void Writer::write_line(std::string_view text) {
  if (text.starts_with('}')) --depth_;
  text_.append(2 * (depth_ - text.starts_with('^')), ' ').append(text) += '\n';
  if (text.ends_with('{')) ++depth_;
}

Names Writer::write_op(size_t results, std::string_view text) {
  if (results == 0) {
    write_line(text);
    return {};
  }
  const std::string name = fmt::format("%{}", next_value_++);
  if (results == 1) {
    line("{} = {}", name, text);
    return {name};
  }
  line("{}:{} = {}", name, results, text);
  Names names;
  for (size_t i = 0; i < results; ++i) names.push_back(fmt::format("{}#{}", name, i));
  return names;
}

std::string Writer::constant(std::string_view op_name, const ir::Tensor& value,
                             const ir::Type& type) {
  const std::string name = op("{} ", op_name);
  text_.pop_back();
  print_dense(value, text_);
  text_ += fmt::format(" : {}\n", tensor_type(type));
  return name;
}

Names Writer::fresh_arguments(size_t count) {
  Names names;
  while (names.size() < count) names.push_back(fmt::format("%arg{}", next_argument_++));
  return names;
}

Names Writer::begin_function(std::string_view head, const std::vector<ir::Type>& arguments,
                             const Names& argument_names, const std::vector<ir::Type>& results,
                             std::string_view attributes) {
  next_value_ = next_argument_ = 0;
  const Names names = fresh_arguments(arguments.size());
  Names types = type_names(arguments);
  for (size_t i = 0; i < argument_names.size(); ++i) {
    if (argument_names[i] != fmt::format("in{}", i)) {
      types[i] += fmt::format(" loc({})", quote(argument_names[i]));
    }
  }
  line("func.func {}({}){}{} {{", head, declarations(names, types),
       results.empty() ? "" : " -> " + result_list(results),
       attributes.empty() ? "" : fmt::format(" attributes {{{}}}", attributes));
  return names;
}

void Writer::terminator(std::string_view op_name, const Names& values, const std::string& types) {
  if (values.empty()) return line("{}", op_name);
  line("{} {} : {}", op_name, listed(values), types);
}

std::string declarations(const Names& names, const Names& types) {
  return listed(ir::range(0, std::ssize(names)),
                [&](int64_t i) { return names[i] + ": " + types[i]; });
}

std::string assignments(const Names& names, const Names& values) {
  return listed(ir::range(0, std::ssize(names)),
                [&](int64_t i) { return names[i] + " = " + values[i]; });
}

Names type_names(const std::vector<ir::Type>& types) {
  Names names;
  for (const ir::Type& type : types) names.push_back(tensor_type(type));
  return names;
}

}  // namespace isoform::formats::mlir
