#include "rules/graph/vocabulary.h"

#include "ir/ops/ops.h"
#include "isoform/error.h"

namespace isoform::rules {

Vocabulary::Vocabulary() {
  for (const ir::OpDef* op : ir::all_ops()) {
    if (op->has(ir::kElementwise)) kinds_.emplace(op, elementwise_kinds_++);
  }
  for (const ir::OpDef* op : ir::all_ops()) kinds_.emplace(op, kinds_.size());
}

TypeId Vocabulary::intern(const ir::Type& type) {
  const auto [entry, is_new] = type_ids_.try_emplace(type, types_.size());
  if (is_new) types_.push_back(type);
  return entry->second;
}

LabelId Vocabulary::intern(const ir::OpDef& op, const ir::Attributes& attrs) {
  const auto [entry, is_new] = label_ids_.try_emplace(LabelKey(kind(op), attrs), labels_.size());
  if (is_new) {
    Label label{&op, attrs, {kind(op), op.has(ir::kCommutative), entry->second}};
    if (label.is(ir::kConstant) && label.value().is_splat()) label.splat = label.value().at(0);
    label.is_open = ir::Node{&op, {}, attrs}.is_open();
    labels_.push_back(std::move(label));
  }
  return entry->second;
}

std::optional<TypeId> Vocabulary::infer(LabelId id, std::span<const TypeId> operands) {
  MemoKey key(operands.begin(), operands.end());
  key.push_back(id);
  const auto [entry, is_new] = inferred_.try_emplace(std::move(key));
  if (!is_new) return entry->second;

  std::vector<ir::Type> types;
  for (const TypeId operand : operands) types.push_back(type(operand));
  try {
    return entry->second = intern(ir::infer(*label(id).op, types, label(id).attrs));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace isoform::rules
