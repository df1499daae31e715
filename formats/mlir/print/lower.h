#pragma once

// A program is printed in two steps: it is lowered to the ops that a dialect has, and those are
// written one for one. Lowering changes nothing the second time, so the text is a fixed point.

#include <functional>
#include <optional>

#include "formats/term.h"

namespace isoform::formats::mlir {

/// A node of `source` on its way into `b`, where its operands already are.
struct Lowered {
  ir::Builder& b;
  const ir::Program& source;
  const ir::Node& node;
  ir::Values operands;

  Term operand(size_t k) const { return {b, operands[k]}; }
};

/// Builds what replaces a node, or returns nothing to keep it.
using Lowering = std::function<ir::Values(const Lowered&)>;

/// Applies `lowering` to every node, in bodies too. A node that is kept takes the form that a
/// reader would give it. An op that the printers do not know is replaced by its definition.
ir::Program lower(const ir::Program& program, const Lowering& lowering);

/// The element definition of a node, at all its points at once: gathers, elementwise ops and
/// reductions.
ir::Value spell_definition(const Lowered& site);

/// To the ops that the linalg printer writes, on signless integers: an op that takes them as
/// unsigned stands between bitcasts.
ir::Program lower_to_linalg(const ir::Program& program);

inline ElementType signless(ElementType type) {
  return ir::is_unsigned(type) ? ir::integer_type(ir::bit_width(type), true) : type;
}

/// The same indices as i64.
Term as_indices(Term x);

/// For each axis of `collapsed`, the axes of `expanded` that it merges, if there is such a
/// grouping.
std::optional<std::vector<ir::Ints>> reassociation(const ir::Ints& expanded,
                                                   const ir::Ints& collapsed);

/// Computes each element's position, for a dialect that cannot spell the map.
ir::Value reindex_as_gather(ir::Builder& b, ir::Value x, const ir::Ints& shape,
                            const ir::Affines& map);

/// Pad, reshape and transpose.
ir::Value expand_pack(ir::Builder& b, const ir::Node& pack, const ir::Values& operands);
ir::Value expand_unpack(ir::Builder& b, const ir::Node& unpack, ir::Value x);

/// The nodes that `roots` need, operands first, in an order that depends on the graph alone.
/// `operands_of` says which nodes a node's text names.
ir::Values depth_first(const ir::Values& roots,
                       const std::function<ir::Values(ir::Value)>& operands_of);

/// What the text of a case names: its index, then the values that its branches use.
ir::Values named_by_case(const ir::Node& node, ir::Values (*order_of)(const ir::Program&));

/// The results of an opaque node, or the one type of any other.
std::vector<ir::Type> result_types(const ir::Program& program, ir::Value v);

}  // namespace isoform::formats::mlir
