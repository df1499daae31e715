// Ops that find or use positions at run time. An index out of range is an error of the call. Where
// that cannot be said, as in StableHLO, a gather clamps it and a scatter skips it.

#include "formats/onnx/call.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// Counts negative indices from the end. Refuses those that are out of range.
Term from_start(const Call& call, Term indices, const Affine& size) {
  if (!ir::is_integer(indices.element())) fail("indices are {}", indices.type().str());
  indices = indices.to(indices.literal() ? indices.element() : ElementType::I64);
  if (const auto known = indices.literal()) {
    Affines positions;
    for (const int64_t p : known->to_ints()) {
      const int64_t needed = std::min(p < 0 ? -(p + 1) : p, ir::kMaxElements) + 1;
      if (!ir::decide(at_least(size, needed), ir::Undecided::Need::Truth))
        fail("index {} is out of range for an axis of size {}", p, size.str());
      positions.push_back(p < 0 ? size + p : p);
    }
    if (ir::is_open(positions)) return indices.indices(positions).reshape(indices.shape());
    const ir::Tensor normal = ir::Tensor::of_ints(ElementType::I64, ir::to_ints(positions));
    return indices.sibling(indices.builder().constant(normal.reshaped(indices.shape())));
  }
  const Term count = indices.number(size);
  call.require_at_run_time(
      (indices >= indices.number(-size)) & (indices < count),
      size.is_open() ? "an index is out of range for its axis"
                     : fmt::format("an index is out of range for an axis of size {}", size.str()));
  return select(indices < 0, indices + count, indices);
}

/// A row-major position, built up one coordinate at a time.
class FlatIndex {
 public:
  /// A coordinate that is known to be in range.
  void append(Term coordinate, const Affine& size) {
    position_ = position_ ? *position_ * coordinate.number(size) + coordinate : coordinate;
  }

  void append_index(const Call& call, Term index, const Affine& size) {
    const Term wanted = from_start(call, index, size),
               clamped = clamp(0, wanted, wanted.number(size - 1));
    const Term in_range = wanted == clamped;
    in_range_ = in_range_ ? *in_range_ & in_range : in_range;
    append(clamped, size);
  }

  Term clamped() const { return *position_; }
  Term or_negative() const { return in_range_ ? select(*in_range_, *position_, -1) : *position_; }

 private:
  std::optional<Term> position_, in_range_;
};

Term gather(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis", 0));
  const Affines shape = ir::join(ir::join(x.extents(0, axis), call.input(1).extents()),
                                 x.extents(axis + 1, x.rank()));
  const Term indices = from_start(call, call.input(1), x.extent(axis));
  if (call.input(1).literal() && indices.count() == 1) {
    const Affine position = call.sizes.elements(indices.value()).value()[0];
    return x.slice(axis, position, position + 1).reshape(shape);
  }
  const auto known = indices.literal();
  if (!known) return x.gather(indices, axis);
  return x.take(known->to_ints(), axis).reshape(shape);
}

/// Where in the flattened input GatherElements reads and ScatterElements writes.
FlatIndex element_positions(const Call& call) {
  const Term x = call.input(0), indices = call.input(1, x.rank());
  const int64_t axis = x.axis(call.integer("axis", 0));
  FlatIndex index;
  for (int k = 0; k < x.rank(); ++k) {
    if (k == axis) {
      index.append_index(call, indices, x.extent(k));
    } else if (!ir::decide(at_least(x.extent(k), indices.extent(k)), ir::Undecided::Need::Truth)) {
      fail("indices {} reach beyond {}", indices.type().str(), x.type().str());
    } else {
      index.append(x.iota(indices.extents(), k), x.extent(k));
    }
  }
  return index;
}

Term gather_elements(const Call& call) {
  return call.input(0).flatten().gather(element_positions(call).clamped(), 0);
}

/// The input of GatherND or ScatterND with its indexed axes merged, and the rows that are meant.
std::pair<Term, FlatIndex> indexed_rows(const Call& call) {
  const Term x = call.input(0), indices = call.input(1);
  const int64_t batch = call.integer("batch_dims", 0), depth = indices.size(-1);
  if (batch < 0 || batch >= indices.rank() || batch + depth > x.rank() ||
      !ir::agree(indices.extents(0, batch), x.extents(0, batch))) {
    fail("indices {} do not fit {}", indices.type().str(), x.type().str());
  }
  FlatIndex index;
  if (batch + depth == 0) {  // An empty tuple means the whole tensor.
    index.append(x.indices({0}).reshape({}).broadcast_to(indices.extents(0, indices.rank() - 1)),
                 1);
  }
  for (int64_t k = 0; k < batch; ++k) {
    index.append(x.iota(indices.extents(0, indices.rank() - 1), k), x.extent(k));
  }
  for (int64_t k = 0; k < depth; ++k)
    index.append_index(call, indices.at(-1, k), x.extent(batch + k));
  const Affine rows = ir::product(x.extents(0, batch + depth));
  return {x.reshape(ir::join({rows}, x.extents(batch + depth, x.rank()))), index};
}

Term gather_nd(const Call& call) {
  const auto [rows, index] = indexed_rows(call);
  return rows.gather(index.clamped(), 0);
}

/// `rows` with each row of `updates` combined into the one at its position.
Term scattered(Term rows, Term positions, Term updates, std::string_view reduction) {
  ir::Builder body;
  const Term old(body, body.argument({rows.element()})),
      update(body, body.argument({rows.element()}));
  const Term combined = reduction == "add"   ? old + update
                        : reduction == "mul" ? old * update
                        : reduction == "max" ? maximum(old, update)
                        : reduction == "min" ? minimum(old, update)
                                             : update;
  return rows.sibling(
      rows.builder().add_opaque(ir::kScatter, values_of({rows, positions, updates}),
                                {ir::Bodies{ir::make_body(body.finish({combined.value()}))}})[0]);
}

/// Each row's own value counts once. Integers are rounded down.
Term scattered_mean(Term rows, Term positions, Term updates) {
  const ElementType element = rows.element();
  if (element == ElementType::I1) fail("booleans have no mean");
  const ElementType wide =
      ir::is_float(element) ? ElementType::F64 : ir::integer_type(64, ir::is_signed(element));
  rows = rows.to(wide);
  updates = updates.to(wide);
  const auto total = [&](Term own, Term added) { return scattered(own, positions, added, "add"); };
  const Term ones = rows.scalar(1);
  const Term counts =
      total(ones.broadcast_to({rows.size(0)}), ones.broadcast_to(positions.shape()));
  const Term n = counts.broadcast(rows.shape(), {0});
  if (ir::is_float(element)) return (total(rows, updates) / n).to(element);

  // Quotients and remainders are summed apart, so that neither overflows.
  const Term m = counts.gather(positions, 0).broadcast(updates.shape(), {0});
  const Term rest = total(rows % n, updates % m);
  return (total(rows / n, updates / m) + rest / n - (rest % n < 0).to(wide)).to(element);
}

Term scatter_rows(const Call& call, Term rows, const FlatIndex& index) {
  const Term positions = index.or_negative(), given = call.input(2);
  const Affines row = rows.extents(1, rows.rank());
  if (given.element() != rows.element() ||
      !ir::agree(given.extents(), ir::join(positions.extents(), row))) {
    fail("updates {} do not fit indices {}", given.type().str(), call.input(1).type().str());
  }
  const Term updates = given.reshape(ir::join({ir::product(positions.extents())}, row));
  const std::string_view reduction =
      call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const Term result = reduction == "mean"
                          ? scattered_mean(rows, positions.flatten(), updates)
                          : scattered(rows, positions.flatten(), updates, reduction);
  return result.reshape(call.input(0).extents());
}

Term scatter_elements(const Call& call) {
  return scatter_rows(call, call.input(0).flatten(), element_positions(call));
}

Term scatter_nd(const Call& call) {
  const auto [rows, index] = indexed_rows(call);
  return scatter_rows(call, rows, index);
}

Term one_hot(const Call& call) {
  Term indices = call.input(0).to(ElementType::I64);
  const Term values = call.input(2).reshape({2});
  const int64_t depth = call.constant_scalar(1).to_int();
  const int64_t axis = normalize_axis(call.integer("axis", -1), indices.rank() + 1);
  Affines shape = indices.extents();
  shape.insert(shape.begin() + axis, depth);
  const Term classes = indices.iota(shape, axis);
  indices = select(indices < 0, indices + depth, indices);
  return select(indices.spread(classes, {axis}) == classes, values.at(0, 1), values.at(0, 0));
}

/// NaN counts as the largest value, and equal values keep their order.
Terms top_k(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis", -1));
  const int64_t k =
      call.opset() < 10 || call.has("k") ? call.integer("k") : call.constant_scalar(1).to_int();
  if (k < 0 || k > x.size(axis)) fail("k is {}, but the axis has size {}", k, x.size(axis));

  ir::Builder body;
  Term a(body, body.argument({x.element()})), b(body, body.argument({x.element()}));
  body.argument({ElementType::I64});
  body.argument({ElementType::I64});
  if (!call.flag("largest", true)) std::swap(a, b);
  const Term before = ir::is_float(x.element()) ? (a > b) | (is_nan(a) & ~is_nan(b)) : a > b;
  const ir::Values sorted =
      call.builder.add_opaque(ir::kSort, values_of({x, x.iota(x.extents(), axis)}),
                              {axis, ir::Bodies{ir::make_body(body.finish({before.value()}))}});
  return {x.sibling(sorted[0]).slice(axis, 0, k), x.sibling(sorted[1]).slice(axis, 0, k)};
}

}  // namespace

OpTable indexing_ops() {
  return {
      {"Gather", {2, "axis"}, gather},
      {"GatherElements", {2, "axis"}, gather_elements},
      {"GatherND", {2, "batch_dims"}, gather_nd},
      {"OneHot", {3, "axis"}, one_hot, {{1, "depth"}}},
      {"ScatterElements", {3, "axis reduction"}, scatter_elements},
      {"ScatterND", {3, "reduction"}, scatter_nd},
      {"TopK", {2, "axis k largest sorted"}, top_k, {{1, "K"}}},
  };
}

}  // namespace isoform::formats::onnx
