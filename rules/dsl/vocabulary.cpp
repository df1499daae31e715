#include "rules/dsl/vocabulary.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/ops/ops.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::rules {
namespace {

using Spelling = std::pair<std::string_view, std::string_view>;

bool has_definition(const ir::OpDef& op) {
  return op.define && &op != &ir::kArgument && &op != &ir::kPinned;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

/// Whether a value of sort `found` may stand for parameter `wanted`, beside arguments of sorts
/// `all`.
bool converts(const Primitive& primitive, Sort wanted, Sort found, std::span<const Sort> all) {
  if (wanted == Sort::Element && primitive.form == Primitive::Form::AsksType) {
    return found == Sort::Tensor || found == Sort::Scalar;
  }
  const bool has_type =
      std::ranges::count(all, Sort::Scalar) != 0 || primitive.parameters.back() == Sort::Element;
  return wanted == Sort::Scalar && (found == Sort::Integer || found == Sort::Decimal) && has_type;
}

Sort list_of(Sort sort) {
  return sort == Sort::Integer ? Sort::List : sort == Sort::Truth ? Sort::Truths : sort;
}

}  // namespace

const ir::OpDef* rule_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const ir::OpDef*> table;
    for (const ir::OpDef* op : ir::all_ops()) {
      if (has_definition(*op)) table[op->name] = op;
    }
    return table;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

std::span<const Primitive* const> primitives_named(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, std::vector<const Primitive*>> table;
    for (const Primitive& primitive : primitives()) table[primitive.name].push_back(&primitive);
    return table;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? std::span<const Primitive* const>() : found->second;
}

std::optional<RuleNode> named_literal(std::string_view name) {
  const auto literal = [](Sort sort, auto value) {
    return RuleNode{
        .kind = RuleNode::Kind::Literal, .sort = sort, .integer = static_cast<int64_t>(value)};
  };
  if (name.size() < 2) return std::nullopt;
  if (name == "true" || name == "false") return literal(Sort::Truth, name == "true");
  if (name == "inf") {
    return RuleNode{.kind = RuleNode::Kind::Literal,
                    .sort = Sort::Decimal,
                    .decimal = std::numeric_limits<double>::infinity()};
  }
  if (const auto type = ir::parse_element_type(name)) return literal(Sort::Element, *type);
  for (const ir::ScalarOpInfo& op : ir::scalar_ops()) {
    if (op.name != name) continue;
    if (ir::is_combiner(op.op)) return literal(Sort::Combiner, op.op);
    if (ir::is_comparison(op.op)) return literal(Sort::Direction, op.op);
  }
  return std::nullopt;
}

ir::AttrKind attribute_kind(std::string_view name) {
  using enum ir::AttrKind;
  using Named = std::pair<std::string_view, ir::AttrKind>;
  constexpr Named kKinds[] = {
      {"axis", Axis},         {"axes", Axes},          {"permutation", Permutation},
      {"labels", Labels},     {"amounts", Amounts},    {"type", Element},
      {"combiner", Combiner}, {"direction", Direction}};
  const auto* found = std::ranges::find(kKinds, name, &Named::first);
  if (found != std::end(kKinds)) return found->second;
  fail("'{}' is not a kind of attribute; those are {}", name, joined(kKinds, ", ", &Named::first));
}

bool asks_of_place(const Primitive& primitive) {
  return primitive.form == Primitive::Form::OfVariable ||
         primitive.form == Primitive::Form::AsksTerms || primitive.name == "lanes" ||
         primitive.name == "panel";
}

Sort sort_of(ir::AttrKind kind) {
  switch (kind) {
    case ir::AttrKind::Axis:
    case ir::AttrKind::Number:
      return Sort::Integer;
    case ir::AttrKind::Element:
      return Sort::Element;
    case ir::AttrKind::Combiner:
      return Sort::Combiner;
    case ir::AttrKind::Direction:
      return Sort::Direction;
    case ir::AttrKind::Map:
      return Sort::Map;
    default:
      return Sort::List;
  }
}

std::optional<Sort> result_sort(const Primitive& primitive, std::span<const Sort> arguments) {
  const bool is_variadic = primitive.form == Primitive::Form::Variadic;
  if (!is_variadic && arguments.size() != primitive.parameters.size()) return std::nullopt;
  Sort result = primitive.result;
  for (size_t k = 0; k < arguments.size(); ++k) {
    const Sort wanted = primitive.parameters[is_variadic ? 0 : k];
    if (arguments[k] == wanted || converts(primitive, wanted, arguments[k], arguments)) continue;
    if (primitive.form != Primitive::Form::Lifts || arguments[k] != list_of(wanted)) {
      return std::nullopt;
    }
    result = list_of(primitive.result);
  }
  return result;
}

std::string signature(const ir::OpDef& op) {
  std::string parts;
  for (const ir::OperandSpec& operand : op.operands) parts += fmt::format(", {}", operand.name);
  if (op.has(ir::kVariadic)) parts += "...";
  for (const ir::AttrSpec& attr : op.attrs) parts += fmt::format(", {}", attr.name);
  return fmt::format("{}({})", op.name, parts.substr(2));
}

std::string in_words(std::span<const std::string_view> items) {
  std::string text = items.empty() ? "nothing" : "";
  for (size_t k = 0; k < items.size(); ++k) {
    text += k == 0 ? "" : k + 1 == items.size() ? " and " : ", ";
    text += items[k];
  }
  return text;
}

std::string_view describe(Sort sort) {
  constexpr std::string_view kNames[] = {
      "a tensor",         "an integer",           "a list of integers",
      "a condition",      "a list of conditions", "a constant",
      "a decimal number", "an element type",      "a combiner",
      "a direction",      "a function variable",  "an index map"};
  return kNames[static_cast<size_t>(sort)];
}

std::string describe(std::span<const Sort> sorts) {
  std::vector<std::string_view> names;
  for (const Sort sort : sorts) names.push_back(describe(sort));
  return in_words(names);
}

std::string describe(std::span<const Primitive* const> overloads) {
  return joined(overloads, "; or ", [](const Primitive* p) { return describe(p->parameters); });
}

std::string hint_for_unknown(std::string_view name) {
  constexpr Spelling kElsewhere[] = {{"dot_general", "dot"},
                                     {"matmul", "dot"},
                                     {"conv", "convolution"},
                                     {"concat", "concatenate"},
                                     {"broadcast", "broadcast_in_dim"},
                                     {"exp", "exponential"},
                                     {"mul", "multiply"},
                                     {"sub", "subtract"},
                                     {"div", "divide"},
                                     {"neg", "negate"},
                                     {"pow", "power"},
                                     {"sin", "sine"},
                                     {"cos", "cosine"},
                                     {"sigmoid", "logistic"}};
  for (const auto& [theirs, ours] : kElsewhere) {
    if (name == theirs) return "did you mean " + signature(*rule_op(ours)) + "?";
  }
  if (name == "constant") return "splat(c) is a tensor filled with the constant c";
  if (ir::find_op(name) != nullptr) return "rules cannot look into this op";

  size_t nearest = 3;
  std::string hint = "a variable for any elementwise op has a name of one letter, as in f(x)";
  const auto consider = [&](std::string_view candidate, std::string_view shown) {
    const size_t distance = edit_distance(name.substr(0, 64), candidate);
    if (distance >= nearest) return;
    nearest = distance;
    hint = fmt::format("did you mean {}?", shown);
  };
  for (const ir::OpDef* op : ir::all_ops()) {
    if (has_definition(*op)) consider(op->name, signature(*op));
  }
  consider("splat", "splat(c)");
  for (const Primitive& primitive : primitives()) {
    if (primitive.name[0] >= 'a') consider(primitive.name, fmt::format("'{}'", primitive.name));
  }
  return hint;
}

std::string hint_for_tensors(std::string_view primitive) {
  constexpr Spelling kOps[] = {{"+", "add(x, y)"},
                               {"-", "subtract(x, y) or negate(x)"},
                               {"*", "multiply(x, y)"},
                               {"/", "divide(x, y)"},
                               {"min", "minimum(x, y)"},
                               {"max", "maximum(x, y)"},
                               {"sum", "reduce(x, splat(0), axes, add)"}};
  for (const auto& [mark, op] : kOps) {
    if (primitive == mark) return fmt::format("on tensors, write {}", op);
  }
  const bool is_comparison = primitive.find_first_of("<=>") != std::string_view::npos;
  return is_comparison
             ? "compare(x, y, LT) compares tensors; lower(x) and upper(x) bound their elements"
             : "";
}

std::string_view hint_for_sort(Sort wanted, Sort found) {
  const bool is_number = found == Sort::Integer || found == Sort::Decimal || found == Sort::Scalar;
  if (wanted == Sort::Tensor && is_number) return "splat(c) is a tensor filled with the constant c";
  if (wanted == Sort::Truth && found == Sort::Truths) {
    return "say which entries: all(...) or any(...)";
  }
  if (wanted == Sort::List && found == Sort::Integer) return "write a list as [0, 1]";
  if (wanted == Sort::Element && found == Sort::Tensor) {
    return "element(x) is the element type of x";
  }
  if (wanted == Sort::Combiner) {
    return "the combiners are add, multiply, maximum, minimum, and, or and xor";
  }
  if (wanted == Sort::Direction) return "the directions are EQ, NE, LT, LE, GT and GE";
  return {};
}

}  // namespace isoform::rules
