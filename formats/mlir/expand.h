#pragma once

// Small constructions that both the readers and the printers need.

#include <functional>
#include <optional>

#include "formats/term.h"

namespace isoform::formats::mlir {

/// The one value of a scalar constant or of its broadcast. `nodes` is a Builder or a Program.
template <class Nodes>
std::optional<ir::Scalar> splat_value(const Nodes& nodes, ir::Value v) {
  const ir::Node& node = nodes[nodes[v].is(ir::kBroadcastInDim) ? nodes[v].operands[0] : v];
  if (!node.is(ir::kConstant) || node.type.rank() > 0) return std::nullopt;
  return node.value().at(0);
}

/// Whether `v` is written as one constant.
template <class Nodes>
bool is_literal(const Nodes& nodes, ir::Value v) {
  return nodes[v].is(ir::kConstant) || splat_value(nodes, v).has_value();
}

/// Makes the literal `v` of `from` again in `to`.
ir::Value copy_literal(const ir::Builder& from, ir::Value v, ir::Builder& to);

inline ir::Value zeros(ir::Builder& b, const ir::Type& type) {
  return b.splat({type.element, 0}, type.extents());
}
inline ir::Value index_constant(ir::Builder& b, int64_t value) {
  return b.scalar(ir::Scalar::of_int(ElementType::I64, value));
}

/// Signed division that rounds down.
Term floor_divide(Term x, Term y);

/// An i64 tensor that holds `e`, given a tensor of that shape for each of its dimensions.
ir::Value affine_value(ir::Builder& b, const ir::Affine& e, const ir::Ints& shape,
                       const std::function<ir::Value(int dim)>& dimension);

/// Element i of the result is x[map(i)]. A slice, transpose and broadcast where those will do.
ir::Value read_through(ir::Builder& b, ir::Value x, const ir::Ints& shape, const ir::Affines& map);

/// `destination` with `part`, which has its rank, written at constant offsets and strides.
ir::Value insert_slice(ir::Builder& b, ir::Value destination, ir::Value part,
                       const ir::Ints& offsets, const ir::Ints& strides);

/// A dot of operands that have the result's type. It does the widening itself if both were widened
/// from one float or signed type.
ir::Value widening_dot(ir::Builder& b, ir::Value x, ir::Value y, ir::Ints x_labels,
                       ir::Ints y_labels);

/// The scalar of which `v` is a broadcast, or `v` if it is one.
std::optional<ir::Value> uniform_value(const ir::Builder& b, ir::Value v);

}  // namespace isoform::formats::mlir
