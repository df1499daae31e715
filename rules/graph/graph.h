#pragma once

// The inside of the tensor e-graph, for the files of this folder.

#include <string>
#include <vector>

#include <set>
#include <unordered_map>
#include "egraph/egraph.h"
#include "egraph/runner.h"
#include "ir/narrowing.h"
#include "ir/surroundings.h"
#include "rules/graph/index_maps.h"
#include "rules/graph/match.h"
#include "rules/graph/saturate.h"
#include "rules/graph/vocabulary.h"

namespace isoform::rules {

using egraph::Id;
using egraph::kNoId;

/// A position in one of the graph's pools.
using PoolIndex = int32_t;
inline constexpr PoolIndex kAbsent = -1;

/// Constants with more elements are not read while saturating: there would be a copy for each
/// layout tried. Those that the chosen program needs are computed once, afterwards.
inline constexpr int64_t kMaxFoldedElements = 4096;

/// A term that shows why a fact holds: a node, with a witness for each operand that mattered.
/// Each class may change its mind later, but a witness stays true.
struct Witness {
  Id node;
  Few<PoolIndex> operands;  ///< Earlier witnesses of the same pool, or kAbsent.
};

struct RangeWitness : Witness {
  ir::ValueRange range;
};

/// A class as data movement from other classes.
struct View {
  MapId map;
  Few<Id> sources;
  PoolIndex chain;  ///< Its witness.
  int length;       ///< Of the chain, in ops.
};

struct KnownConstant {
  enum class Form : uint8_t { Unknown, Symbolic, Literal, Splat };  ///< From worst to best.
  Form form = Form::Unknown;
  Id node = kNoId;     ///< A constant, an iota, or a broadcast of `literal`.
  Id literal = kNoId;  ///< The constant under it, if any.

  bool is_stored() const { return form >= Form::Literal; }
};

/// Kept for each id. Those of a class are at its root.
struct Facts {
  TypeId type;
  ir::Value origin;  ///< The input op that this node was made from, for its location.
  ir::Value region;  ///< The input op whose share of the budget pays for rewriting here.
  bool depends_only_on_weights = false;
  bool is_invariant = false;     ///< Alike in every turn of the loop around, as a weight is.
  bool is_regrouped = false;     ///< This node came of a step that needs stability.
  bool is_unwritten = false;     ///< So did every node of the class.
  bool is_bare_literal = false;  ///< The class has no node but a constant of many values.
  uint8_t narrowings = 0;
  /// The highest that was asked of a contraction that this one stands in for.
  Precision precision = Precision::Default;
  KnownConstant constant;
  PoolIndex range = kAbsent;
  std::vector<View> views;
};

/// What makes a merge: a rewrite, or one of the analyses.
struct Cause {
  ir::Step::Reason reason;
  std::string name;
  Numerics numerics = Numerics::Strict;
  bool is_one_way = false;
  bool is_watched = false;
  std::optional<Trace::Miss> furthest_miss;
  std::vector<std::vector<Id>> right_sides;  ///< Their nodes, with the root last.
};

/// A range that a step needs of a variable.
struct RequiredRange {
  ir::ValueRange range;
  /// The step then assumes this range and not the narrower one that was found, so that steps which
  /// differ only in their weights share a proof.
  bool is_settled = false;
};

/// What a new node takes over from the nodes that it was made from. See Facts.
struct Descent {
  ir::Value origin;
  bool is_regrouped = false;
  Precision precision = Precision::Highest;
};

/// A term of a Match.
struct DraftTerm {
  static constexpr LabelId kVariable = ~LabelId{0};

  LabelId label = kVariable;
  TypeId type = 0;
  Few<Term> operands;
  /// Until equate(), none for a term that was built. For a variable, the operand that its first
  /// user was made with: a step then neither leaves that form of the class nor comes back to it.
  Id node = kNoId;
  Id cls = kNoId;  ///< As the indexes know it.

  // What was asked about a variable.
  std::optional<Term> spelling;  ///< The constant that it turned out to be.
  PoolIndex range = kAbsent;     ///< The witness of the range that it was told to have.
  std::optional<RequiredRange> premise;
  std::optional<ElementType> narrow;
  bool has_user = false;

  bool is_variable() const { return label == kVariable; }
};

/// The two sides of each merge, from which its ir::Step is made if it is ever needed.
struct Journal {
  struct Part {
    Id node;
    bool is_argument;
    bool is_swapped;  ///< Its operands are the node's in the other order.
    /// For an argument, the witness of its assumed range, or kAbsent. Otherwise, where its operands
    /// start in `operands`.
    PoolIndex detail;
  };
  struct Entry {
    uint32_t cause;
    uint32_t match;  ///< The same for all the roots of one match.
    ir::Value origin;
    PoolIndex begin, end;  ///< Of its parts, which list operands first.
    PoolIndex left, right;
    PoolIndex conditions = kAbsent;
  };
  /// What few merges have.
  struct Conditions {
    bool needs_stability = false;
    std::vector<std::pair<PoolIndex, RequiredRange>> premises;               ///< Of parts.
    std::vector<std::pair<std::string_view, std::vector<PoolIndex>>> facts;  ///< Likewise.
    std::vector<std::pair<PoolIndex, ElementType>> narrow;                   ///< Likewise.
  };

  std::vector<Entry> entries;  ///< By egraph::Reason.
  std::vector<Part> parts;
  std::vector<PoolIndex> operands;
  std::vector<Conditions> conditions;

  /// One that is not settled.
  bool has_premise(const Entry& entry) const;
};

struct Match::State {
  TensorGraph& graph;
  uint32_t cause = 0;
  uint32_t serial = 0;  ///< Counts matches.
  std::vector<DraftTerm> terms;
  std::vector<Term> matched;  ///< For each node of the pattern, and then each refined form.
  std::span<const egraph::Binding> bindings;
  std::vector<Term> variables;  ///< By class. Stale unless the term there agrees.
  std::vector<std::pair<std::string_view, Terms>> relied_on;
  bool needs_stability = false;

  DraftTerm& operator[](Term t) { return terms[static_cast<size_t>(t)]; }
  /// Forgets the terms of the last match.
  Match begin(uint32_t new_cause);
  Match begin(uint32_t new_cause, const GraphPattern& pattern,
              std::span<const egraph::Binding> found);

  Term push(DraftTerm term);
  Term variable(Id cls);
  /// A node of the graph, over these terms or else over variables.
  Term existing(Id node, Few<Term> operands);
  Term existing(Id node);
  std::optional<Term> build(LabelId label, std::span<const Term> operands);
  /// A weight as a term without variables. Its parts are remembered in `made`.
  Term definition(Id id, std::unordered_map<Id, Term>& made);
  /// The variable's constant as a term, which stands for it in the claim from now on.
  std::optional<Term> spell(Term variable);
  void insert(Term t, const Descent& descent);
  /// Those of a term that is in the graph, operands first.
  void list_nodes(Term t, std::vector<Id>& listed);
};

/// An e-graph of one program, with its analyses and the journal of its merges.
class TensorGraph final : private egraph::Analysis {
 public:
  /// The nodes of `program` keep their numbers, except where a + b meets b + a.
  TensorGraph(const ir::Program& program, Bans bans, ir::Surroundings around = {});

  /// The rules call back into this graph, and refer to `rewrites`.
  std::vector<egraph::Rule> compile(std::span<const Rewrite> rewrites);

  /// Adds a node if it is new. Any ids of their classes will do for the operands.
  Id add(LabelId label, TypeId type, std::span<const Id> operands, const Descent& descent);
  /// Merges two terms that are in the graph, and journals why, unless that is banned.
  void merge(Match::State& draft, Term left, Term right);

  const Label& label(Id node) const { return vocabulary.label(nodes.op(node).attributes); }
  const ir::Type& type(Id node) const { return vocabulary.type(facts_[node].type); }
  const Facts& facts(Id id) const { return facts_[nodes.find(id)]; }
  ir::Value origin(Id node) const { return facts_[node].origin; }
  bool is_regrouped(Id node) const { return facts_[node].is_regrouped; }
  /// Whether the node's value has turned out to be one of its operands, as that of x * 1 is.
  /// Growing rules would carry such a node to every part of the graph, so they pass over it.
  bool is_idle(Id node) const;
  /// Whether the two are one value, or transposes or reshapes of one.
  bool have_same_elements(Id a, Id b) const;
  /// As Match::sample.
  const WeightSample* sample(Id cls);
  /// As Match::whole_value.
  std::optional<ir::Tensor> whole_value(Id cls) const;
  /// The node from which those two work a weight out. Its original operands lead on.
  Id defining_node(Id id) const;
  /// Of the node as it was made, so that replay can work it out again.
  ElementType narrowest(Id node);
  /// The range that a witness shows, or for kAbsent any value of the node's type.
  ir::ValueRange range(Id node, PoolIndex witness) const;
  /// With the operands as the last rebuild left them.
  ir::Node node(Id id) const;
  ir::Step step(egraph::Reason reason) const;

  const ir::Program input;
  const ir::Surroundings surroundings;
  std::vector<Id> input_ids;  ///< Of each value of the input.
  Vocabulary vocabulary;
  egraph::EGraph nodes;
  std::vector<Cause> causes;
  Journal journal;
  std::vector<RangeWitness> ranges;
  /// If not, merges are only journaled, as proposals for the greedy search to pick from.
  bool makes_merges = true;
  /// Two different constants have become one class, so the graph must not be used.
  bool has_clashing_constants = false;
  bool trusts_premises = false;                        ///< As Match::trusts_premises.
  std::set<std::tuple<uint32_t, Id, int64_t>> visits;  ///< By cause, as Match::is_first_visit.
  /// As Match::recall. Each holds its tensor, so that the address stays its own.
  std::map<std::tuple<const std::byte*, ir::Ints, int>, std::pair<ir::Tensor, bool>> findings;

 private:
  static constexpr uint32_t kFoldCause = 0, kIndexMapCause = 1;

  bool absorb(Id root, Id other) override;
  bool update(Id node) override;
  Facts& edit_facts(Id id) { return facts_[nodes.find(id)]; }

  bool update_invariance(Id node);
  bool update_range(Id node);
  bool narrow(Facts& facts, const ir::ValueRange& range);
  bool update_constant(Id node);
  bool update_open_splat(Id node);
  bool constants_differ(const KnownConstant& a, const KnownConstant& b) const;
  void fold(Id node);
  bool update_views(Id node);
  std::optional<View> view_through(Id node, const View* of_first_operand);
  bool offer(Id node, const View& view);
  void resolve_indices(Id node);
  Term chain_term(PoolIndex chain);

  PoolIndex record(Match::State& draft, Term t, std::vector<PoolIndex>& recorded);
  PoolIndex record_conditions(Match::State& draft, std::vector<PoolIndex>& recorded);
  bool is_banned(std::string_view rule) const;
  bool is_banned(egraph::Reason reason) const;

  Bans bans_;
  std::vector<Facts> facts_;
  std::unordered_map<Id, std::optional<WeightSample>> samples_;
  std::vector<ElementType> narrowest_;  ///< By id, as far as they were asked for.
  ir::Narrowing narrowing_;
  IndexMaps maps_;
  std::vector<Witness> chains_;
  Memo<PoolIndex> chain_of_view_;  ///< By map and sources.
  /// Rules match between rebuilds and analyses run within them, so one draft serves both.
  Match::State draft_;
};

}  // namespace isoform::rules
