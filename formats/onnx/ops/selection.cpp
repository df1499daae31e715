// Ops whose results have a size that depends on the data.

#include "formats/onnx/ops/selection.h"
#include "formats/indexing.h"
#include "formats/loop_builder.h"
#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// Early exporters spell a range as the positions of so many ones.
bool is_true_everywhere(Term x) {
  const ir::Builder& b = x.builder();
  ir::Value v = x.value();
  while (b[v].is(ir::kBroadcastInDim) || b[v].is(ir::kReshape)) v = b[v].operands[0];
  return b[v].is(ir::kConstant) && b[v].value().is_splat() && b[v].value().at(0).to_float() != 0;
}

Term non_zero(const Call& call) {
  const Term x = call.input(0).rank() == 0 ? call.input(0).reshape({1}) : call.input(0),
             mask = x.to(ElementType::I1);
  const Term positions = is_true_everywhere(x)
                             ? x.iota({ir::product(x.extents())}, 0)
                             : true_positions(mask, call.size_from(count_of(mask)));
  return stack(coordinates_of(positions, x.extents()), 0);
}

Term compress(const Call& call) {
  const Term x = call.has("axis") ? call.input(0) : call.input(0).flatten();
  const int64_t axis = x.axis(call.integer("axis", 0));
  const Term given = call.input(1, 1);
  const Term mask = given.slice(0, 0, ir::settled(min(given.extent(0), x.extent(axis))));
  return x.gather(true_positions(mask, call.size_from(count_of(mask))), axis);
}

/// The positions of the rows of a matrix, in the order of a dictionary.
Term dictionary_order(Term rows) {
  const Affine columns = rows.extent(1);
  return repeat(columns, {rows.iota({rows.extent(0)}, 0)},
                [&](Term turn, Terms order, const Bring& bring) {
                  const Term keys =
                      bring(rows).gather(turn.number(columns - 1) - turn, 1).gather(order[0], 0);
                  return Terms{order[0].gather(sorted(keys, 0).second, 0)};
                })[0];
}

/// For each group, the first position that belongs to it.
Term first_members(Term groups, const Affine& count) {
  const Term positions = groups.iota(groups.extents(), 0);
  return scattered(positions.number(groups.extent(0)).broadcast_to({count}), groups, positions,
                   ScalarOp::Minimum);
}

/// For each row a number, which equal rows share: in their order, or that in which they first come.
Term groups_of(Term rows, bool is_sorted) {
  const Affine n = rows.extent(0);
  const Term order = dictionary_order(rows), in_order = rows.gather(order, 0);
  const Term row = in_order.slice(0, 1, n), before = in_order.slice(0, 0, n - 1);
  const Term differs = ((row != before) & ~(is_nan(row) & is_nan(before)))
                           .reduce({1}, ScalarOp::Or)
                           .to(ElementType::I64);
  const Term groups =
      scattered(order, order, running_total(differs.pad(0, 1, 0, differs.scalar(0)), 0));
  if (is_sorted) return groups;
  const Term leaders = first_members(groups, n).gather(groups, 0);
  return (running_total((leaders == rows.iota({n}, 0)).to(ElementType::I64), 0) - 1)
      .gather(leaders, 0);
}

Terms unique(const Call& call) {
  const Term x = call.has("axis") ? call.input(0) : call.input(0).flatten();
  const int64_t axis = x.axis(call.integer("axis", 0)), n = x.size(axis);
  if (n == 0) return {x, x.indices({}), x.indices({}), x.indices({})};
  const Term rows = x.move_axis(axis, 0);
  Terms kept{groups_of(rows.reshape({n, ir::product(rows.extents(1, x.rank()))}),
                       call.flag("sorted", true))};
  const Affine count = call.size_from(kept[0].reduce_all(ScalarOp::Maximum) + 1, &kept);
  const Term groups = kept[0], firsts = first_members(groups, count);
  return {x.gather(firsts, axis), firsts, groups,
          scattered(firsts.like(0.0), groups, groups.like(1.0), ScalarOp::Add)};
}

}  // namespace

Term count_of(Term mask) { return mask.to(ElementType::I64).reduce_all(ScalarOp::Add); }

Term true_positions(Term mask, const Affine& count) {
  mask = mask.flatten();
  const Term places = select(mask, running_total(mask.to(ElementType::I64), 0) - 1, -1);
  return scattered(places.scalar(0).broadcast_to({count}), places, mask.iota(mask.extents(), 0));
}

Terms coordinates_of(Term positions, const Affines& shape) {
  Terms coordinates(shape.size(), positions);
  for (size_t k = shape.size(); k-- > 1;) {
    const Term size = positions.number(shape[k]);
    coordinates[k - 1] = coordinates[k] / size;
    coordinates[k] = coordinates[k] - coordinates[k - 1] * size;
  }
  return coordinates;
}

OpTable selection_ops() {
  return {
      {"Compress", {2, "axis"}, compress},
      {"NonZero", {1}, non_zero},
      {"Unique", {1, "axis sorted"}, unique},
  };
}

}  // namespace isoform::formats::onnx
