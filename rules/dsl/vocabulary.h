#pragma once

// The words of the rule language, and what to say when a rule gets one wrong.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "rules/dsl/primitives.h"

namespace isoform::rules {

/// Null unless a rule may name the op: it needs an element definition.
const ir::OpDef* rule_op(std::string_view name);
std::span<const Primitive* const> primitives_named(std::string_view name);
/// `true`, `inf`, `f32`, `add`, `LT` and their like.
std::optional<RuleNode> named_literal(std::string_view name);

/// `axis`, `amounts` and the other kinds that a declared op's attribute may have.
ir::AttrKind attribute_kind(std::string_view name);
/// Whether it depends on the program around a match, or on the target.
bool asks_of_place(const Primitive& primitive);

Sort sort_of(ir::AttrKind kind);
/// Nothing if the primitive does not take such arguments.
std::optional<Sort> result_sort(const Primitive& primitive, std::span<const Sort> arguments);

/// "pad(x, value, low, high, interior)".
std::string signature(const ir::OpDef& op);
/// "a, b and c".
std::string in_words(std::span<const std::string_view> items);
std::string_view describe(Sort sort);
std::string describe(std::span<const Sort> sorts);
std::string describe(std::span<const Primitive* const> overloads);

// Each of these is empty where there is nothing to add.
std::string hint_for_unknown(std::string_view name);
std::string hint_for_tensors(std::string_view primitive);
std::string_view hint_for_sort(Sort wanted, Sort found);

}  // namespace isoform::rules
