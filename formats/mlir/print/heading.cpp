#include "formats/mlir/print/heading.h"

#include <algorithm>

#include "formats/mlir/keeper.h"
#include "formats/mlir/parsed.h"
#include "formats/mlir/print/writer.h"

namespace isoform::formats::mlir {
namespace {

using Ports = std::vector<Heading::Port>;

std::string entries(std::span<const Attr> attrs, Dialect dialect) {
  constexpr std::string_view kInHeading[] = {"sym_name", "sym_visibility", "function_type",
                                             "arg_attrs", "res_attrs"};
  std::vector<std::string_view> kept;
  for (const Attr& attr : attrs) {
    // mlir-opt cannot parse the values of a dialect that it lacks.
    const auto has = [&](std::string_view text) {
      return attr.entry.find(text) != std::string_view::npos;
    };
    const bool is_lost =
        dialect == Dialect::Linalg && (has("#sdy") || has("#stablehlo") || has("#mhlo"));
    if (!is_lost && std::ranges::count(kInHeading, attr.key) == 0) kept.push_back(attr.entry);
  }
  return joined(kept);
}

/// The generic form has one list of dictionaries for all the ports.
void add_listed_attributes(const Attr* list, Ports& ports, Dialect dialect) {
  for (size_t k = 0; list != nullptr && k < std::min(list->items.size(), ports.size()); ++k) {
    ports[k].attributes = entries(list->items[k].items, dialect);
  }
}

size_t leaf_count(const TypeSyntax& type) {
  size_t count = type.kind == TypeSyntax::Kind::Tuple ? 0 : 1;
  for (const TypeSyntax& member : type.members) count += leaf_count(member);
  return count;
}

/// One for each leaf of `written`. A tuple's members get none.
std::vector<std::optional<Heading::Port>> by_leaf(const Ports& written) {
  std::vector<std::optional<Heading::Port>> leaves;
  for (const Heading::Port& port : written) {
    if (port.type.kind != TypeSyntax::Kind::Tuple) {
      leaves.emplace_back(port);
    } else {
      leaves.resize(leaves.size() + leaf_count(port.type));
    }
  }
  return leaves;
}

/// `plain`, with what `written` says of the ports at those positions.
Ports merged(Ports plain, const Ports& written, const std::optional<ir::Ints>& positions,
             Dialect dialect) {
  const auto is_tuple = [](const Heading::Port& port) {
    return port.type.kind == TypeSyntax::Kind::Tuple;
  };
  if (!positions && dialect == Dialect::StableHlo && std::ranges::any_of(written, is_tuple))
    return written;
  const auto leaves = by_leaf(written);
  for (size_t k = 0; k < plain.size(); ++k) {
    const int64_t position = positions ? (*positions)[k] : static_cast<int64_t>(k);
    if (position < 0 || !leaves[position]) continue;
    Heading::Port port = *leaves[position];
    if (dialect == Dialect::StableHlo && !is_printed_type(port.type, dialect))
      port.type = plain[k].type;
    if (port.loc.empty()) port.loc = plain[k].loc;
    plain[k] = std::move(port);
  }
  return plain;
}

}  // namespace

Heading plain_heading(std::string head, const ir::Program& program) {
  Heading heading{std::move(head)};
  for (const std::string& name : program.argument_names()) {
    const auto k = static_cast<ir::Value>(heading.arguments.size());
    heading.arguments.push_back(tensor_port(program[k].type));
    if (name != fmt::format("in{}", k)) heading.arguments.back().loc = quote(name);
  }
  for (const ir::Value v : std::span(program.results()).first(program.visible_result_count())) {
    heading.results.push_back(tensor_port(program[v].type));
  }
  return heading;
}

Heading heading_of(const Op& function, const ir::Program& program,
                   const std::optional<ir::Ints>& positions, Dialect dialect) {
  Ports arguments, results;
  for (const BlockArgument& argument : function.regions[0].arguments) {
    arguments.push_back({argument.type, std::string(argument.name.text),
                         entries(argument.attrs, dialect), std::string(argument.location.text)});
  }
  for (const TypeSyntax& type : signature_of(function).results) {
    results.push_back(
        {.type = type, .attributes = type.attrs ? entries(type.attrs->items, dialect) : ""});
  }
  add_listed_attributes(find(function.attrs, {"arg_attrs"}), arguments, dialect);
  add_listed_attributes(find(function.attrs, {"res_attrs"}), results, dialect);

  const Attr* visibility = find(function.attrs, {"sym_visibility"});
  Heading heading =
      plain_heading(fmt::format("{}@{}", visibility ? unquote(visibility->text) + ' ' : "",
                                identifier(name_of(function))),
                    program);
  heading.arguments = merged(std::move(heading.arguments), arguments, positions, dialect);
  heading.results = merged(std::move(heading.results), results, std::nullopt, dialect);
  heading.attributes = entries(function.attrs, dialect);
  heading.loc = function.location.text;
  heading.return_loc = function.regions[0].ops.back().location.text;
  return heading;
}

std::string spelled(const TypeSyntax& type) {
  if (type.kind == TypeSyntax::Kind::Tuple) return "tuple<" + listed(type.members, spelled) + '>';
  return type.text.empty() ? tensor_type(type.type) : std::string(type.text);
}

std::string identifier(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) || c == '_' || c == '.');
  };
  return std::ranges::all_of(name, is_plain) && name[0] > '9' ? name : quote(name);
}

}  // namespace isoform::formats::mlir
