#pragma once

// Programs made from other programs, node by node.

#include <functional>
#include <unordered_map>

#include "ir/builder.h"

namespace isoform::ir {

/// Gives the value that stands for node `v`, whose operands are already in `b`.
using Rebuild = std::function<Value(Builder& b, Value v, Values operands)>;
/// A program with the arguments and names of `program`, whose other nodes are made by `rebuild`.
Program rebuilt(const Program& program, const Rebuild& rebuild);

/// Gives a value for each result of node `v`, or nothing to keep it.
using Replace = std::function<Values(Builder& b, Value v, const Values& operands)>;
/// Like rebuilt(), where an opaque op may be replaced too. New nodes take the old one's location.
Program replaced(const Program& program, const Replace& replace);

/// What stands in a builder for some nodes of a program.
using Copies = std::unordered_map<Value, Value>;
/// Copies the nodes that `wanted` need, back to those in `copies`, which gains the new ones.
Values copy_needed(Builder& b, const Program& program, const Values& wanted, Copies& copies);

/// For each node, whether any of `wanted` needs it.
std::vector<bool> needed_by(const Program& program, const Values& wanted);

/// `node` with each of its bodies changed.
Node with_bodies(Node node, const std::function<Body(const Body&)>& change);

/// With each declared op and each verbatim one spelled in built-in ops, in bodies too.
Program expanded(const Program& program);

/// The program for one call: open size k becomes sizes[k], in bodies too.
Program at_sizes(const Program& program, const Affines& sizes);

/// Whether the program has such a node, in bodies too.
bool any_node(const Program& program, const std::function<bool(const Node&)>& is_wanted);

}  // namespace isoform::ir
