#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/boundary.h"
#include "ir/ops/op.h"
#include "support/source.h"

namespace isoform::ir {

/// The position of a node in its program.
using Value = int32_t;
using Values = std::vector<Value>;

struct Node {
  const OpDef* op;
  Values operands;
  Attributes attrs;
  Type type;
  std::shared_ptr<const Location> location;  ///< May be null.

  bool is(const OpDef& def) const { return op == &def; }
  bool is_contraction() const;  ///< A dot of either kind, or a convolution.
  const Attribute& attr(std::string_view name) const { return attrs[op->attr_index(name)]; }
  int64_t number(std::string_view name) const { return std::get<int64_t>(attr(name)); }
  /// Amounts that are open throw Undecided.
  const Ints& ints(std::string_view name) const;
  Affines amounts(std::string_view name) const;
  /// Whether its type or its amounts depend on an open size.
  bool is_open() const;
  ScalarOp scalar_op(std::string_view name) const { return static_cast<ScalarOp>(number(name)); }
  const Tensor& value() const { return std::get<Tensor>(attr("value")); }
  /// Empty for an op that has none.
  std::span<const Body> bodies() const;
};

/// Something that must hold, or the call is an error.
struct Assertion {
  std::string message;
  std::string place;  ///< In the user's file. May be empty.

  std::string error() const { return place.empty() ? message : place + ": error: " + message; }
  friend bool operator==(const Assertion&, const Assertion&) = default;
};

/// A function of tensors: well typed, with operands before their users, no two equal nodes and
/// none unused. Its first nodes are its arguments, in order. Only a Builder makes one.
class Program {
 public:
  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](Value v) const { return nodes_[v]; }
  Value size() const { return static_cast<Value>(nodes_.size()); }

  int argument_count() const { return static_cast<int>(argument_names_.size()); }
  const std::vector<std::string>& argument_names() const { return argument_names_; }
  const Values& results() const { return results_; }
  const std::vector<std::string>& result_names() const { return result_names_; }
  /// The last results are i1 scalars that tell whether these held, so that a program stays pure.
  /// Callers never see them. A body has none.
  const std::vector<Assertion>& assertions() const { return assertions_; }
  size_t visible_result_count() const { return results_.size() - assertions_.size(); }

  const Boundary& boundary() const { return boundary_; }
  Program with(Boundary boundary) &&;

  std::vector<Type> types(const Values& values) const;
  std::vector<Type> argument_types() const;
  std::vector<Type> result_types() const { return types(results_); }

  /// The element definition of a node that has one. A Read's source is an operand's position.
  Expr define(Value v) const;
  /// For a body over scalars: each result, with argument k as a rank-0 Read of source k.
  std::vector<Expr> scalar_results() const;

  /// One line a node, for tests and debugging: "%2 = add(%0, %1) : f32[4]".
  std::string str() const;
  /// Names, locations and the boundary do not count.
  uint64_t hash() const;
  friend bool operator==(const Program& a, const Program& b);

 private:
  friend class Builder;

  std::vector<Node> nodes_;
  std::vector<std::string> argument_names_;
  Values results_;
  std::vector<std::string> result_names_;
  std::vector<Assertion> assertions_;
  Boundary boundary_;
};

/// For each node, whether it depends on no argument and no open size.
std::vector<bool> constant_nodes(const Program& program);
/// How many nodes read each node. Being a result counts as one more.
std::vector<int> user_counts(const Program& program);
/// The value of every element, for a constant that has only one or data movement of such.
std::optional<Scalar> uniform_value(const Program& program, Value v);

std::string str(const AttrSpec& spec, const Attribute& value);

}  // namespace isoform::ir
