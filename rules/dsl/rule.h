#pragma once

// A rule as the parser leaves it. docs/rules.md describes the language, and instance.h gives a
// rule its meaning.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <algorithm>
#include "ir/ops/op.h"
#include "support/source.h"

namespace isoform::rules {

/// What an expression stands for. Known when the rule is read.
enum class Sort : uint8_t {
  Tensor,
  Integer,
  List,  ///< Of integers.
  Truth,
  Truths,     ///< A list of them.
  Scalar,     ///< One element, such as the c of splat(c).
  Decimal,    ///< A literal such as 0.5, which takes the element type of its place.
  Element,    ///< An element type.
  Combiner,   ///< Of a reduction.
  Direction,  ///< Of a comparison.
  Function,   ///< Any elementwise op, with its attributes.
  Map,        ///< The index map of a reindex.
};

struct Primitive;

/// The position of an expression in its rule.
using NodeId = int32_t;

/// One expression. A variable or a `let` is one node however often it is named.
struct RuleNode {
  enum class Kind : uint8_t {
    Variable,
    Literal,    ///< `integer` (also for a truth or an enumerator), or `decimal`.
    Primitive,  ///< `primitive` of `args`.
    Op,         ///< `op`; `args` are its operands, then its attributes.
    Apply,      ///< The function variable `args[0]`, applied to the rest.
    Splat,      ///< splat(`args[0]`).
    Repeat,     ///< `args[0]...`, among operands. The rest are the variables that it runs over,
                ///< and `integer` is the least number of turns.
  };

  Kind kind;
  Sort sort;
  /// Has a value for each turn of a Repeat.
  bool repeats = false;
  /// An Op, Apply or Splat of the left side.
  bool is_matched = false;
  const Primitive* primitive = nullptr;
  const ir::OpDef* op = nullptr;
  std::vector<NodeId> args;
  int64_t integer = 0;
  double decimal = 0;
  std::string_view name;  ///< Of a Variable; part of the rule's source.
  size_t offset = 0;      ///< In the rule's source.

  bool calls(std::string_view primitive_name) const;
  /// The arguments of an Op or Apply that are tensors or Repeats.
  std::span<const NodeId> operands() const;
  std::span<const NodeId> attributes() const;
};

/// `index -> image`: from the list of one side's summation indices to the other side's.
struct SumMap {
  NodeId index;
  NodeId image;
};

/// `assuming within(variable, low, high)`, or without those bounds `assuming finite(variable)`.
struct RangePremise {
  NodeId variable;
  std::optional<std::pair<NodeId, NodeId>> bounds;
};

/// One direction of an identity. `a <=> b` is two rules, NAME and NAME.reversed.
struct Rule {
  std::string name;
  std::string comment;  ///< The comment lines just above it, joined.
  std::string text;     ///< As written.
  std::string
      shared_text;  ///< The definitions and ops of its file, on which its meaning rests too.
  std::shared_ptr<const Source> source;
  size_t offset = 0;  ///< Of its name.

  Numerics numerics = Numerics::Strict;
  bool is_reversed = false;
  bool is_growing = false;   ///< May feed itself, so it runs in budgeted rounds.
  bool is_layout = false;    ///< Pays only with our own code generator.
  bool is_storage = false;   ///< Runs in the last round, which lays out operands.
  bool is_lowering = false;  ///< Takes no part in the search, and runs only when asked for.
  bool is_one_way = false;   ///< A derivation must not lead from its right side to its left.
  /// A relaxed rule that holds a contraction passes over empty tensors: inf * (an empty sum) is
  /// NaN.
  bool needs_elements = false;

  std::vector<RuleNode> nodes;
  std::vector<NodeId> left, right;  ///< As many of each: left[k] equals right[k].
  std::vector<NodeId> conditions;
  std::vector<std::string_view> condition_texts;  ///< Part of the rule's source.
  std::vector<RangePremise> range_premises;
  /// For `assuming stable`: the condition under which that is known to hold.
  std::optional<NodeId> is_stable_anyway;
  std::optional<SumMap> to_right, to_left;

  const RuleNode& operator[](NodeId id) const { return nodes[id]; }
  /// The name as written, which both directions share.
  std::string_view identity() const { return std::string_view(name).substr(0, name.find('.')); }
  bool is_among(std::span<const std::string> names) const {
    return std::ranges::any_of(
        names, [&](const std::string& one) { return one == name || one == identity(); });
  }
};

/// The rules of a file, in order. A mistake is an Error with a caret and a hint.
std::vector<Rule> parse_rules(Source source);

/// The built-in rules, parsed on first use.
std::span<const Rule> library();

}  // namespace isoform::rules
