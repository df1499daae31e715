#include "rules/graph/closure.h"

#include <algorithm>
#include <utility>

#include "support/hash.h"

namespace isoform::rules {

size_t Closure::Hash::operator()(const Application& term) const {
  uint64_t hash = hash_mix(std::hash<const void*>()(term.op), term.attrs.hash());
  for (const ir::Value operand : term.operands) hash = hash_mix(hash, operand);
  return hash;
}

Closure::Application Closure::signature(Application term) {
  for (ir::Value& operand : term.operands) operand = find(operand);
  if (term.op->has(ir::kCommutative)) std::ranges::sort(term.operands);
  return term;
}

ir::Value Closure::add(const ir::Node& node, ir::Values operands) {
  const auto [entry, is_new] =
      known_.emplace(signature({node.op, node.attrs, std::move(operands)}), terms_.size());
  if (is_new) {
    terms_.push_back(entry->first);
    leaders_.push_back(entry->second);
    users_.emplace_back();
    for (const ir::Value operand : entry->first.operands) users_[operand].push_back(entry->second);
  }
  return entry->second;
}

ir::Values Closure::add(const ir::Program& program, std::span<const ir::Value> arguments) {
  ir::Values terms(arguments.begin(), arguments.end());
  for (const ir::Node& node : std::span(program.nodes()).subspan(arguments.size())) {
    terms.push_back(add(node, ir::pick(terms, node.operands)));
  }
  return terms;
}

void Closure::equate(const ir::Program& claim, std::span<const ir::Value> arguments) {
  const ir::Values sides = ir::pick(add(claim, arguments), claim.results());
  for (std::vector pending{std::pair(sides[0], sides[1])}; !pending.empty();) {
    ir::Value a = find(pending.back().first), b = find(pending.back().second);
    pending.pop_back();
    if (a == b) continue;
    if (users_[a].size() < users_[b].size()) std::swap(a, b);
    leaders_[b] = a;
    for (const ir::Value user : std::exchange(users_[b], {})) {
      pending.emplace_back(user, known_.emplace(signature(terms_[user]), user).first->second);
      users_[a].push_back(user);
    }
  }
}

ir::Value Closure::find(ir::Value term) {
  while (leaders_[term] != term) term = leaders_[term] = leaders_[leaders_[term]];
  return term;
}

}  // namespace isoform::rules
