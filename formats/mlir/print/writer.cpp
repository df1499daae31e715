#include "formats/mlir/print/writer.h"

#include <utility>
#include "formats/mlir/syntax/literal.h"

namespace isoform::formats::mlir {
namespace {

/// Whether a value's name is one that the writer would never make up.
bool is_a_word(std::string_view name) {
  return name.size() > 1 && name[1] > '9' && !name.starts_with("%arg");
}

}  // namespace

size_t indentation_at(const Source& source, size_t offset) {
  const size_t line = source.text().rfind('\n', offset) + 1;
  return std::min(source.text().find_first_not_of(" \t", line), offset) - line;
}

void Writer::write_line(std::string_view text) {
  std::string suffix;
  if (text.starts_with('}')) {
    suffix = std::move(open_braces_.back());
    open_braces_.pop_back();
  }
  text_.append(indentation_ + 2 * (open_braces_.size() - text.starts_with('^')), ' ').append(text);
  if (text.ends_with('{')) open_braces_.push_back(std::exchange(suffix, {}));
  text_.append(suffix) += '\n';
}

std::string Writer::fresh_name(std::string_view prefix, int& next) {
  std::string name;
  do {
    name = fmt::format("{}{}", prefix, next++);
  } while (taken_.contains(name));
  return name;
}

Names Writer::write_op(size_t results, std::string_view text, const std::string& wanted_name) {
  std::string name;
  if (results > 0)
    name = is_a_word(wanted_name) && taken_.insert(wanted_name).second
               ? wanted_name
               : fresh_name("%", next_value_);
  const std::string head = results == 0   ? ""
                           : results == 1 ? name + " = "
                                          : fmt::format("{}:{} = ", name, results);
  const bool opens = text.ends_with('{');
  line("{}{}{}", head, text, opens || text.starts_with("scf.index_switch") ? "" : loc_suffix());
  if (opens) open_braces_.back() = loc_suffix();
  Names names;
  for (size_t i = 0; i < results; ++i)
    names.push_back(results == 1 ? name : fmt::format("{}#{}", name, i));
  return names;
}

std::string Writer::constant(std::string_view op_name, const ir::Tensor& value,
                             const ir::Type& type) {
  const std::string name = fresh_name("%", next_value_);
  line("{} = {} ", name, op_name);
  text_.pop_back();
  print_dense(value, text_);
  text_ += fmt::format(" : {}{}\n", tensor_type(type), loc_suffix());
  return name;
}

Names Writer::verbatim(const Statements& statements, int64_t number, const Names& arguments,
                       std::map<int64_t, std::string>& constants) {
  const Statement& statement = statements.all[number];
  const std::string own_loc = loc_;
  std::map<std::string, std::string, std::less<>> names;
  for (const auto& [name, kind, source, type] : statement.operands) {
    if (kind == Statement::Operand::Kind::Constant && !constants.contains(source)) {
      locate(statements.all[source].location.get());
      const std::string made = verbatim(statements, source, {}, constants)[0];
      constants[source] = made;
      loc_ = own_loc;
    }
    names[name] = kind == Statement::Operand::Kind::Argument ? arguments[source]
                  : kind == Statement::Operand::Kind::Constant
                      ? constants[source]
                      : op("tensor.empty() : {}", tensor_type(type));
  }
  return write_op(statement.body->results().size(), renamed_text(statement, std::move(names)),
                  statement.result_name);
}

/// Values that the text itself defines keep their names where those are free.
std::string Writer::renamed_text(const Statement& statement,
                                 std::map<std::string, std::string, std::less<>> names) {
  const std::string_view whole = statement.source->text();
  const size_t old_indentation = indentation_at(*statement.source, statement.begin);
  std::string text;
  size_t next = statement.begin;
  for (Lexer lex(*statement.source, next); lex.peek().at < statement.end;) {
    const Token token = lex.take();
    const std::string_view gap = whole.substr(next, token.at - next);
    next = token.at + token.text.size();
    if (const size_t line = gap.rfind('\n') + 1; line > 0) {
      const size_t blanks = gap.size() - line;
      (text += '\n')
          .append(
              indentation_ + 2 * open_braces_.size() + blanks - std::min(blanks, old_indentation),
              ' ');
    } else {
      text += gap;
    }
    if (token.kind != Token::Kind::Value) {
      text += token.text;
    } else if (const auto outer = names.find(token.text); outer != names.end()) {
      text += outer->second;
    } else {
      const std::string group(token.text.substr(0, token.text.find('#')));
      if (!names.contains(group)) {
        const bool is_free = is_a_word(group) && !taken_.contains(group);
        names[group] = is_free                     ? group
                       : group.starts_with("%arg") ? fresh_arguments(1)[0]
                                                   : fresh_name("%", next_value_);
      }
      text.append(names[group]).append(token.text.substr(group.size()));
    }
  }
  return text;
}

Names Writer::fresh_arguments(size_t count) {
  Names names;
  while (names.size() < count) names.push_back(fresh_name("%arg", next_argument_));
  return names;
}

Names Writer::begin_function(const Heading& heading) {
  next_value_ = next_argument_ = 0;
  taken_.clear();
  for (const Heading::Port& port : heading.arguments) taken_.insert(port.name);
  const auto declared = [](const Heading::Port& port) {
    return spelled(port.type) + (port.attributes.empty() ? "" : " {" + port.attributes + '}') +
           suffix_for(port.loc);
  };
  Names names, types;
  for (const Heading::Port& port : heading.arguments) {
    names.push_back(port.name.empty() ? fresh_arguments(1)[0] : port.name);
    types.push_back(declared(port));
  }
  const std::string results = listed(heading.results, declared);
  const bool is_bare = heading.results.size() == 1 && heading.results[0].attributes.empty();
  line("func.func {}({}){}{} {{", heading.head, declarations(names, types),
       results.empty() ? "" : " -> " + (is_bare ? results : '(' + results + ')'),
       heading.attributes.empty() ? "" : fmt::format(" attributes {{{}}}", heading.attributes));
  open_braces_.back() = suffix_for(heading.loc);
  loc_ = heading.loc;
  return names;
}

void Writer::end_function(const Heading& heading, const Names& results) {
  loc_ = heading.return_loc;
  terminator("return", results,
             listed(heading.results, [](const Heading::Port& port) { return spelled(port.type); }));
  line("}}");
}

void Writer::terminator(std::string_view op_name, const Names& values, const std::string& types) {
  if (values.empty()) return line("{}{}", op_name, loc_suffix());
  line("{} {} : {}{}", op_name, listed(values), types, loc_suffix());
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
