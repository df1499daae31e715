#include "formats/mlir/signature.h"

#include <algorithm>
#include <map>

#include "formats/mlir/syntax/literal.h"
#include "ir/complex.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

/// The tensors that a parameter stands for.
void add_leaves(const TypeSyntax& type, std::vector<const TypeSyntax*>& leaves) {
  if (type.kind != TypeSyntax::Kind::Tuple) leaves.push_back(&type);
  for (const TypeSyntax& member : type.members) add_leaves(member, leaves);
}

/// Whether the op's first word is this, in its own syntax or as a generic attribute.
bool spells(const Op& op, std::string_view word) {
  const Attr* generic = find(op.attrs, {"comparison_direction", "call_target_name"});
  const Attr* first = generic != nullptr      ? generic
                      : op.positional.empty() ? nullptr
                                              : op.positional.data();
  return first != nullptr && first->text.find(word) != std::string_view::npos;
}

/// JAX passes each symbol on to a parameter that bears its name. By (parameter's name, axis).
std::map<std::pair<std::string_view, int64_t>, std::string> symbols_of(const Parsed& parsed,
                                                                       const Op& entry) {
  std::map<std::string_view, std::pair<std::string_view, int64_t>> sizes;
  std::map<std::string_view, const Op*> equalities;
  std::vector<const Op*> asserted;
  std::map<std::pair<std::string_view, int64_t>, std::string> symbols;
  for (const Op& op : entry.regions[0].ops) {
    const bool is_unary = op.operands.size() == 1 && op.results.size() == 1;
    const Attr* axis = find(op.attrs, {"dim", "dimension"});
    if (is_unary && op.name == "stablehlo.get_dimension_size" && axis &&
        axis->kind == Attr::Kind::Number) {
      sizes[op.results[0].name.text] = {op.operands[0].text, parse_integer(axis->text)};
    } else if (is_unary && op.name == "stablehlo.convert" && sizes.contains(op.operands[0].text)) {
      sizes[op.results[0].name.text] = sizes[op.operands[0].text];
    }
    if (op.name == "stablehlo.compare" && op.results.size() == 1 && op.operands.size() == 2 &&
        spells(op, "EQ")) {
      equalities[op.results[0].name.text] = &op;
    } else if (op.name == "stablehlo.custom_call" && !op.operands.empty() &&
               spells(op, "shape_assertion") && equalities.contains(op.operands[0].text)) {
      asserted.push_back(equalities[op.operands[0].text]);
    }
    const Attr* callee = callee_of(op);
    const auto called =
        callee ? parsed.functions.find(unquote(callee->text)) : parsed.functions.end();
    for (size_t k = 0; called != parsed.functions.end() && k < op.operands.size(); ++k) {
      const Attr* name = find(attributes_of(*called->second, k), {"jax.global_constant"});
      const auto size = sizes.find(op.operands[k].text);
      if (name && size != sizes.end() && !unquote(name->text).empty())
        symbols.emplace(size->second, unquote(name->text));
    }
  }
  for (const Op* equality : asserted) {  // Of an axis, and one that has given a symbol its size.
    const auto axis = sizes.find(equality->operands[0].text),
               first = sizes.find(equality->operands[1].text);
    if (axis != sizes.end() && first != sizes.end() && symbols.contains(first->second))
      symbols.emplace(axis->second, symbols.at(first->second));
  }
  return symbols;
}

}  // namespace

std::vector<std::string> argument_names(const Op& entry) {
  std::vector<std::string> names;
  for (const BlockArgument& argument : entry.regions[0].arguments) {
    // JAX keeps the Python name of an argument in its location.
    const std::string name = unquote(argument.location.name);
    names.push_back(std::ranges::count(names, name) > 0 ? "" : name);
  }
  return names;
}

std::span<const Attr> attributes_of(const Op& function, size_t parameter) {
  const Attr* generic = find(function.attrs, {"arg_attrs"});
  if (generic && parameter < generic->items.size()) return generic->items[parameter].items;
  const std::vector<BlockArgument>& arguments = function.regions[0].arguments;
  return parameter < arguments.size() ? arguments[parameter].attrs : std::span<const Attr>();
}

std::vector<DeclaredInput> declared_inputs(const Parsed& parsed, const Op& entry) {
  const auto symbols = symbols_of(parsed, entry);
  const std::vector<std::string> names = argument_names(entry);
  std::vector<DeclaredInput> inputs;
  for (size_t k = 0; k < names.size(); ++k) {
    const BlockArgument& argument = entry.regions[0].arguments[k];
    std::vector<const TypeSyntax*> leaves;
    add_leaves(argument.type, leaves);
    for (const TypeSyntax* leaf : leaves) {
      const bool is_named = leaf == &argument.type && !names[k].empty();
      std::vector<DeclaredSize> sizes;
      for (const int64_t size : leaf->type.shape) {
        const auto symbol = symbols.find({argument.name.text, std::ssize(sizes)});
        sizes.push_back({size == kDynamic ? std::nullopt : std::optional(size),
                         symbol == symbols.end() ? "" : symbol->second});
      }
      inputs.push_back({is_named ? names[k] : fmt::format("in{}", inputs.size()),
                        leaf->is_complex ? ir::complex_of(leaf->type.element) : leaf->type.element,
                        sizes});
    }
  }
  return inputs;
}

std::vector<ir::Donation> donations_of(const Source& source, const Op& entry,
                                       const ir::Program& program) {
  std::vector<ir::Donation> donations;
  std::vector<const TypeSyntax*> leaves;
  for (size_t k = 0; k < entry.regions[0].arguments.size(); ++k) {
    const auto argument = static_cast<int>(leaves.size());
    add_leaves(entry.regions[0].arguments[k].type, leaves);
    if (leaves.size() != argument + 1) continue;
    const Attr* donor = find(attributes_of(entry, k), {"jax.buffer_donor"});
    const Attr* output = find(attributes_of(entry, k), {"tf.aliasing_output"});
    if (output) {
      const int64_t result = output->kind == Attr::Kind::Number ? parse_integer(output->text) : -1;
      if (result < 0 || result >= static_cast<int64_t>(program.visible_result_count()))
        source.fail(output->at, "tf.aliasing_output must be the position of a result");
      donations.push_back({argument, static_cast<int>(result)});
    } else if (donor && donor->text != "false") {
      donations.push_back({argument, -1});
    }
  }
  return donations;
}

}  // namespace isoform::formats::mlir
