#include "formats/indexing.h"

#include <cmath>

#include "formats/formulas.h"
#include "ir/gather_scatter.h"

namespace isoform::formats {
namespace {

/// A running total costs this many operations an element, at each level of blocks.
constexpr int64_t kScanBlock = 16;

Term identity_of(Term x, ScalarOp combiner) { return x.scalar(combiner == ScalarOp::Add ? 0 : 1); }

}  // namespace

Term shifted_by_one(Term x, int64_t axis, ScalarOp combiner) {
  return x.pad(axis, 1, -1, identity_of(x, combiner));
}

/// Totals within blocks, then the running total of the blocks before: linear work in all.
Term running_total(Term x, int64_t axis, ScalarOp combiner) {
  const Term identity = identity_of(x, combiner);
  if (x.extent(axis).is_open() || x.size(axis) <= 2 * kScanBlock) {
    if (ir::decide(equal(x.extent(axis), 0))) return x;
    Affines window(x.rank(), 1), low(x.rank());
    window[axis] = x.extent(axis);
    low[axis] = x.extent(axis) - 1;
    return x.sibling(
        x.builder().reduce_window(x.value(), identity.value(), window, {.low = low}, combiner));
  }
  const int64_t size = x.size(axis);
  const int64_t blocks = (size + kScanBlock - 1) / kScanBlock;
  const Term padded = x.pad(axis, 0, blocks * kScanBlock - size, identity);
  Affines split = x.extents();
  split[axis] = kScanBlock;
  split.insert(split.begin() + axis, blocks);
  const Term within = running_total(padded.reshape(split), axis + 1, combiner);
  const Term before = shifted_by_one(
      running_total(within.at(axis + 1, kScanBlock - 1), axis, combiner), axis, combiner);
  return within.apply(combiner, before.spread(within, {axis + 1}))
      .reshape(padded.extents())
      .slice(axis, 0, size);
}

Term scattered(Term rows, Term positions, Term updates, std::optional<ScalarOp> combiner) {
  if (rows.is_empty() || positions.is_empty()) return rows;
  ir::Builder body;
  const Term old(body, body.argument({rows.element()})),
      update(body, body.argument({rows.element()}));
  const Term combined = combiner ? old.apply(*combiner, update) : update;
  return rows.sibling(
      rows.builder().add_opaque(ir::kScatter, values_of({rows, positions, updates}),
                                {ir::Bodies{ir::make_body(body.finish({combined.value()}))}})[0]);
}

Term with_row(Term x, Term position, Term row) {
  Terms operands{x, row.reshape(ir::join({1}, row.extents())), position};
  operands.insert(operands.end(), row.rank(), position.scalar(0));
  return x.sibling(x.builder().add(ir::kDynamicUpdateSlice, values_of(operands)));
}

std::pair<Term, Term> sorted(Term x, int64_t axis, bool is_descending) {
  ir::Builder body;
  const auto key = [&] {
    const Term element(body, body.argument({x.element()}));
    if (!ir::is_float(x.element())) return element;
    return total_order_key(select(is_nan(element), NAN, select(element == 0, 0, element)));
  };
  const Term a = key(), b = key(), before = is_descending ? a > b : a < b;
  body.argument({ElementType::I64});
  body.argument({ElementType::I64});
  const ir::Values both =
      x.builder().add_opaque(ir::kSort, values_of({x, x.iota(x.extents(), axis)}),
                             {axis, ir::Bodies{ir::make_body(body.finish({before.value()}))}});
  return {x.sibling(both[0]), x.sibling(both[1])};
}

Term first_position(Term found, int64_t axis) {
  const ElementType narrowest =
      found.type().shape[axis] <= INT32_MAX ? ElementType::I32 : ElementType::I64;
  const Term positions = found.sibling(found.builder().iota(found.type().with(narrowest), axis));
  const Term end = positions.number(found.extent(axis));
  return found
      .sibling(found.builder().reduce(select(found, positions, end).value(), end.value(), {axis},
                                      ScalarOp::Minimum))
      .to(ElementType::I64);
}

Term first_extreme(Term x, int64_t axis, ScalarOp combiner) {
  const Term found = x == x.reduce({axis}, combiner).spread(x, {axis});
  return first_position(ir::is_float(x.element()) ? found | is_nan(x) : found, axis);
}

Term taken_along(Term x, Term positions, int64_t axis) {
  const Ints others = ir::other_axes(x.rank(), {axis});
  const ir::IndexLayout layout{{}, {axis}, others, others, {axis}, x.rank()};
  return x.sibling(
      ir::general_gather(x.builder(), x.value(), positions.value(), layout, Ints(x.rank(), 1)));
}

Term windows_from(Term rows, Term starts, int64_t count) {
  const int64_t last = rows.rank() - 1;
  const Ints others = ir::range(0, last);
  const ir::IndexLayout layout{{last}, {}, others, others, {last}, last};
  return rows.sibling(ir::general_gather(rows.builder(), rows.value(), starts.value(), layout,
                                         ir::join(Ints(last, 1), {count})));
}

Term positions_in(Term any, const Affines& shape) {
  if (!ir::is_open(shape)) return any.iota({ir::product(shape)}, 0).reshape(shape);
  Term position = any.iota(shape, 0);
  for (int64_t k = 1; k < std::ssize(shape); ++k)
    position = position * position.number(shape[k]) + any.iota(shape, k);
  return position;
}

}  // namespace isoform::formats
