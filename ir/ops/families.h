#pragma once

// What the files that define ops share.

#include "ir/ops/ops.h"

namespace isoform::ir {

using OpList = std::vector<const OpDef*>;

OpList leaf_ops();
OpList elementwise_ops();
OpList movement_ops();
OpList indexing_ops();
OpList reduction_ops();
OpList opaque_ops();
OpList winograd_ops();

/// The attribute, which must have `count` entries, each at least `least` if that is given.
Affines checked_amounts(const OpView& op, std::string_view attr, size_t count,
                        std::optional<int64_t> least = std::nullopt);
/// Each axis in the attribute is below `rank`.
void require_axes(const OpView& op, std::string_view attr, int rank);
void require_same_shape(const OpView& op, const Affines& a, const Affines& b);
/// `operand` is a scalar of the first operand's element type.
void require_fill(const OpView& op, int operand);

inline ElementType element_attr(const OpView& op) {
  return static_cast<ElementType>(op.number("type"));
}

/// The type that the attributes "type" and "shape" spell out.
SymbolicType stated_type(const OpView& op);

/// The extent of `size` elements that stand `step` apart.
inline Affine dilated(const Affine& size, const Affine& step) {
  return step == 1 ? size : size + max(size - 1, 0) * (step - 1);
}

/// Which of `size` elements that stand `step` apart is at `position`; `guard` gains the conditions
/// for there being one.
Affine undilate(const Affine& position, const Affine& size, const Affine& step, Guard& guard);

}  // namespace isoform::ir
