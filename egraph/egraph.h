#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace isoform::egraph {

/// A node, numbered in order of age. A class goes by the id of one of its nodes.
using Id = uint32_t;
inline constexpr Id kNoId = std::numeric_limits<Id>::max();

/// What patterns tell nodes apart by. Small and dense.
using Kind = uint16_t;

/// A node without its operands.
struct Operator {
  Kind kind = 0;
  bool commutative = false;  ///< Its two operands make the same node in either order.
  uint32_t attributes = 0;   ///< Interned by the client.

  friend bool operator==(const Operator&, const Operator&) = default;
};

/// Why two classes were merged: the client's own number, or one of the two below.
using Reason = uint32_t;
inline constexpr Reason kCongruence = std::numeric_limits<Reason>::max();
inline constexpr Reason kSwappedCongruence = kCongruence - 1;

/// Counts rebuilds.
using Epoch = uint32_t;

/// Keeps facts about classes. Facts must improve only finitely often.
class Analysis {
 public:
  virtual ~Analysis() = default;
  /// Gives `root` the facts of the class that it has absorbed. Says whether its own changed.
  virtual bool absorb(Id root, Id other) = 0;
  /// Learns from a node that is new or whose operands changed, and says whether the facts of its
  /// class changed. May add and merge.
  virtual bool update(Id node) = 0;
};

/// Terms modulo equality.
///
/// add() and merge() leave the indexes as the last rebuild() made them. A search can therefore
/// apply each match as it finds it, and still sees one frozen graph.
class EGraph {
 public:
  /// One line of an index, which is sorted by these fields in order.
  struct Entry {
    uint32_t kind;
    uint32_t key;  ///< Among members, the first operand; among uses, the position of the use.
    Id node;

    friend auto operator<=>(const Entry&, const Entry&) = default;
  };
  struct Change {
    Epoch epoch;
    Id node;
  };
  struct Merge {
    Id a, b;
    Reason reason;
  };

  /// `keep_history` is what an Explainer needs.
  explicit EGraph(Analysis* analysis = nullptr, bool keep_history = false);

  /// The node with these very operands, new if need be. Operands that came from find() leave the
  /// fewest duplicates for the next rebuild to remove. `originals`, of the same classes, are what
  /// original_operands() will give in their place.
  Id add(Operator op, std::span<const Id> operands, std::span<const Id> originals = {});
  /// The same without adding: kNoId if there is none.
  Id lookup(Operator op, std::span<const Id> operands) const;
  /// Says whether the classes were distinct.
  bool merge(Id a, Id b, Reason reason = 0);
  /// Restores congruence, the analysis and the indexes. A node is usually disturbed by many merges
  /// of one round, and this repairs it once. Of two nodes that become equal, the older stays.
  void rebuild();

  Id find(Id id) const {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  // The graph as of the last rebuild.
  Operator op(Id node) const { return rows_[node].op; }
  std::span<const Id> operands(Id node) const {
    const Row& row = rows_[node];
    return {row.arity <= kInlineOperands ? row.operands : &overflow_[row.operands[0]], row.arity};
  }
  Id class_of(Id node) const { return rows_[node].owner; }
  bool is_indexed(Id node) const { return node < indexed_; }
  std::span<const Entry> members(Id cls) const { return lists_[slots_[cls]].members; }
  std::span<const Entry> uses(Id cls) const { return lists_[slots_[cls]].uses; }
  int64_t class_count() const { return static_cast<int64_t>(lists_.size() - free_.size()) - 1; }

  Epoch epoch() const { return epoch_; }
  /// When the node's operands, its class or their facts last changed; 0 if it is no longer a node.
  Epoch stamp(Id node) const { return rows_[node].stamp; }
  /// Every stamp given to a node of this kind, in order.
  std::span<const Change> changes(Kind kind) const {
    return kind < changes_.size() ? changes_[kind] : std::span<const Change>();
  }

  int64_t node_count() const { return node_count_; }
  /// The next id: every node that there has been is below it.
  Id id_count() const { return static_cast<Id>(rows_.size()); }
  int64_t merge_count() const { return merge_count_; }

  // History.
  /// The operands as add() got them, so that each id stands for one finite term.
  std::span<const Id> original_operands(Id node) const {
    return {originals_.data() + original_starts_[node], rows_[node].arity};
  }
  /// The merges that joined two classes, which form a forest.
  std::span<const Merge> history() const { return history_; }

 private:
  static constexpr uint32_t kInlineOperands = 3;

  struct Row {
    Operator op;
    uint32_t arity : 30;
    uint32_t dead : 1;
    uint32_t queued : 1;
    Id operands[kInlineOperands];  ///< Or where they start in overflow_.
    Id owner;
    Epoch stamp;
  };
  struct Lists {
    std::vector<Entry> members, uses;
    bool untidy_members = false, untidy_uses = false;
  };
  struct Bucket {
    uint32_t hash = 0;
    Id node = kNoId;
  };

  size_t probe(uint32_t hash, Operator op, std::span<const Id> operands) const;
  void erase_from_table(Id node);
  void grow_table();

  void restore_congruence();
  void index(Id node);
  void move_lists(Id absorbed);
  bool repair(Id node);
  void remove(Id node);
  void restamp(Id node);
  void restamp_around(Id cls);
  std::vector<Entry>& edit_members(Id cls);
  std::vector<Entry>& edit_uses(Id cls);
  Lists& edit(Id cls);
  void tidy(Lists& lists);

  Analysis* analysis_;
  bool keep_history_;

  std::vector<Row> rows_;
  std::vector<Id> overflow_;
  std::vector<Bucket> table_;  ///< Open addressing, at most half full.
  mutable std::vector<Id> parents_;
  /// Most ids never name a class at a rebuild, so lists are pooled. Slot 0 stays empty.
  std::vector<uint32_t> slots_, free_;
  std::vector<Lists> lists_;
  std::vector<std::vector<Change>> changes_;
  Epoch epoch_ = 0;
  int64_t node_count_ = 0, merge_count_ = 0;

  // What the next rebuild has to do.
  Id indexed_ = 0;
  std::vector<Id> absorbed_, improved_, to_analyze_;
  std::vector<uint32_t> untidy_;

  std::vector<Id> originals_;
  std::vector<size_t> original_starts_;
  std::vector<Merge> history_;
};

}  // namespace isoform::egraph
