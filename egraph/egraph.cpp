#include "egraph/egraph.h"

#include <algorithm>
#include <utility>

namespace isoform::egraph {
namespace {

inline uint32_t hash_node(Operator op, std::span<const Id> operands) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15ULL;
  uint64_t hash = (uint64_t{op.attributes} << 16 | op.kind) * kOdd;
  if (operands.size() == 2) {
    Id a = operands[0], b = operands[1];
    if (op.commutative && a > b) std::swap(a, b);
    hash = (hash ^ (uint64_t{a} << 32 | b)) * kOdd;
  } else {
    for (const Id operand : operands) hash = (hash ^ (hash >> 32) ^ operand) * kOdd;
  }
  return ((hash ^ (hash >> 32)) * kOdd) >> 32;
}

inline bool same_operands(Operator op, std::span<const Id> a, std::span<const Id> b) {
  if (a.size() != b.size()) return false;
  if (op.commutative && a[0] == b[1] && a[1] == b[0]) return true;
  for (size_t k = 0; k < a.size(); ++k) {
    if (a[k] != b[k]) return false;
  }
  return true;
}

/// A long index usually gains a few entries at its end.
void sort_entries(std::vector<EGraph::Entry>& entries) {
  constexpr int kWorthMerging = 16;
  const auto tail = std::is_sorted_until(entries.begin(), entries.end());
  if (tail - entries.begin() < kWorthMerging) return std::sort(entries.begin(), entries.end());
  std::sort(tail, entries.end());
  std::inplace_merge(entries.begin(), tail, entries.end());
}

}  // namespace

EGraph::EGraph(Analysis* analysis, bool keep_history)
    : analysis_(analysis), keep_history_(keep_history), table_(256), lists_(1) {}

/// The bucket that holds the node, or the empty one where it belongs.
inline size_t EGraph::probe(uint32_t hash, Operator op, std::span<const Id> key) const {
  const size_t mask = table_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const Bucket bucket = table_[at];
    if (bucket.node == kNoId) return at;
    if (bucket.hash == hash && rows_[bucket.node].op == op &&
        same_operands(op, operands(bucket.node), key)) {
      return at;
    }
  }
}

/// Shifts later entries back into the gap, so that probes need no tombstones.
void EGraph::erase_from_table(Id node) {
  const size_t mask = table_.size() - 1;
  size_t gap = hash_node(op(node), operands(node)) & mask;
  while (table_[gap].node != node) gap = (gap + 1) & mask;
  for (size_t at = (gap + 1) & mask; table_[at].node != kNoId; at = (at + 1) & mask) {
    if (((at - table_[at].hash) & mask) >= ((at - gap) & mask)) {
      table_[gap] = table_[at];
      gap = at;
    }
  }
  table_[gap] = {};
}

void EGraph::grow_table() {
  const std::vector<Bucket> old = std::exchange(table_, std::vector<Bucket>(table_.size() * 2));
  const size_t mask = table_.size() - 1;
  for (const Bucket& bucket : old) {
    if (bucket.node == kNoId) continue;
    size_t at = bucket.hash & mask;
    while (table_[at].node != kNoId) at = (at + 1) & mask;
    table_[at] = bucket;
  }
}

Id EGraph::lookup(Operator op, std::span<const Id> operands) const {
  return table_[probe(hash_node(op, operands), op, operands)].node;
}

Id EGraph::add(Operator op, std::span<const Id> operands, std::span<const Id> originals) {
  const uint32_t hash = hash_node(op, operands);
  Bucket& bucket = table_[probe(hash, op, operands)];
  if (bucket.node != kNoId) return bucket.node;

  const Id node = id_count();
  bucket = {hash, node};
  Row row{.op = op, .arity = static_cast<uint32_t>(operands.size()), .owner = node};
  if (operands.size() <= kInlineOperands) {
    std::ranges::copy(operands, row.operands);
  } else {
    row.operands[0] = static_cast<Id>(overflow_.size());
    overflow_.insert(overflow_.end(), operands.begin(), operands.end());
  }
  if (keep_history_) {
    original_starts_.push_back(originals_.size());
    if (originals.empty()) originals = operands;
    originals_.insert(originals_.end(), originals.begin(), originals.end());
  }
  rows_.push_back(row);
  parents_.push_back(node);
  slots_.push_back(0);
  if (static_cast<size_t>(++node_count_) * 2 > table_.size()) grow_table();
  return node;
}

bool EGraph::merge(Id a, Id b, Reason reason) {
  Id root = find(a), other = find(b);
  if (root == other) return false;
  if (keep_history_) history_.push_back({a, b, reason});
  ++merge_count_;

  // The class with less to repair gives way.
  const auto weight = [&](Id cls) { return members(cls).size() + uses(cls).size(); };
  if (std::pair(weight(root), other) < std::pair(weight(other), root)) std::swap(root, other);
  parents_[other] = root;
  if (slots_[other] != 0) absorbed_.push_back(other);
  if (analysis_ && analysis_->absorb(root, other)) improved_.push_back(root);
  return true;
}

void EGraph::rebuild() {
  ++epoch_;
  restore_congruence();
  for (size_t next = 0; next < to_analyze_.size(); ++next) {
    const Id node = to_analyze_[next];
    rows_[node].queued = false;
    if (!rows_[node].dead && analysis_->update(node)) improved_.push_back(node);
    restore_congruence();
  }
  to_analyze_.clear();
  for (const uint32_t slot : untidy_) tidy(lists_[slot]);
  untidy_.clear();
}

void EGraph::restore_congruence() {
  while (!absorbed_.empty() || indexed_ < id_count()) {
    if (absorbed_.empty()) {
      index(indexed_++);
    } else {
      const Id absorbed = absorbed_.back();
      absorbed_.pop_back();
      move_lists(absorbed);
    }
  }
  for (const Id cls : improved_) restamp_around(find(cls));
  improved_.clear();
}

void EGraph::index(Id node) {
  // A repair can merge away the class of one of the node's own operands.
  while (!rows_[node].dead && repair(node)) continue;
  if (rows_[node].dead) return;
  const Kind kind = op(node).kind;
  uint32_t position = 0;
  for (const Id operand : operands(node)) edit_uses(operand).push_back({kind, position++, node});
  rows_[node].owner = find(node);
  edit_members(rows_[node].owner).push_back({kind, 0, node});
  restamp(node);
}

void EGraph::move_lists(Id absorbed) {
  const uint32_t slot = std::exchange(slots_[absorbed], 0);
  const Lists moved = std::exchange(lists_[slot], {});
  free_.push_back(slot);

  const Id root = find(absorbed);
  for (const Entry& member : moved.members) {
    if (rows_[member.node].dead) continue;
    rows_[member.node].owner = root;
    edit_members(root).push_back(member);
    restamp(member.node);
  }
  // All of them first, since a repair can merge `root` away in its turn.
  std::vector<Entry>& uses = edit_uses(root);
  uses.insert(uses.end(), moved.uses.begin(), moved.uses.end());
  for (const Entry& use : moved.uses) {
    if (rows_[use.node].dead || !repair(use.node)) continue;
    edit_members(find(use.node));
    restamp(use.node);
  }
}

/// Brings the operands up to date, and merges with the node that then turns out to be equal. Says
/// whether the node changed and is still there.
bool EGraph::repair(Id node) {
  const auto is_current = [&](Id operand) { return parents_[operand] == operand; };
  if (std::ranges::all_of(operands(node), is_current)) return false;

  erase_from_table(node);
  Row& row = rows_[node];
  const std::span<Id> own(row.arity <= kInlineOperands ? row.operands : &overflow_[row.operands[0]],
                          row.arity);
  for (Id& operand : own) operand = find(operand);
  const uint32_t hash = hash_node(row.op, own);
  Bucket& bucket = table_[probe(hash, row.op, own)];
  const Id twin = bucket.node;
  bucket = {hash, std::min(node, twin)};
  if (twin == kNoId) return true;

  remove(std::max(node, twin));
  merge(node, twin, operands(twin)[0] == own[0] ? kCongruence : kSwappedCongruence);
  return node < twin;
}

void EGraph::remove(Id node) {
  Row& row = rows_[node];
  const bool is_listed = row.stamp != 0;
  row.dead = true;
  row.stamp = 0;
  --node_count_;
  if (!is_listed) return;
  edit_members(find(node));
  for (const Id operand : operands(node)) edit_uses(find(operand));
}

void EGraph::restamp(Id node) {
  Row& row = rows_[node];
  if (analysis_ && !row.queued) {
    row.queued = true;
    to_analyze_.push_back(node);
  }
  if (row.stamp == epoch_) return;
  row.stamp = epoch_;
  if (row.op.kind >= changes_.size()) changes_.resize(row.op.kind + 1);
  changes_[row.op.kind].push_back({epoch_, node});
}

void EGraph::restamp_around(Id cls) {
  for (const auto list : {members(cls), uses(cls)}) {
    for (const Entry& entry : list) {
      if (!rows_[entry.node].dead) restamp(entry.node);
    }
  }
}

EGraph::Lists& EGraph::edit(Id cls) {
  uint32_t& slot = slots_[cls];
  if (slot == 0 && free_.empty()) {
    slot = static_cast<uint32_t>(lists_.size());
    lists_.emplace_back();
  } else if (slot == 0) {
    slot = free_.back();
    free_.pop_back();
  }
  Lists& lists = lists_[slot];
  if (!lists.untidy_members && !lists.untidy_uses) untidy_.push_back(slot);
  return lists;
}

std::vector<EGraph::Entry>& EGraph::edit_members(Id cls) {
  Lists& lists = edit(cls);
  lists.untidy_members = true;
  return lists.members;
}

std::vector<EGraph::Entry>& EGraph::edit_uses(Id cls) {
  Lists& lists = edit(cls);
  lists.untidy_uses = true;
  return lists.uses;
}

void EGraph::tidy(Lists& lists) {
  const auto is_dead = [&](const Entry& entry) { return rows_[entry.node].dead; };
  if (std::exchange(lists.untidy_members, false)) {
    std::erase_if(lists.members, is_dead);
    for (Entry& member : lists.members) {
      if (rows_[member.node].arity > 0) member.key = operands(member.node)[0];
    }
    sort_entries(lists.members);
  }
  if (std::exchange(lists.untidy_uses, false)) {
    std::erase_if(lists.uses, is_dead);
    sort_entries(lists.uses);
  }
}

}  // namespace isoform::egraph
