// Ops that find or use positions at run time. An index out of range is an error of the call. Where
// that cannot be said, as in StableHLO, a gather clamps it and a scatter skips it.

#include <algorithm>

#include "formats/indexing.h"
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

/// Each row's own value counts once. Integers are rounded down.
Term scattered_mean(Term rows, Term positions, Term updates) {
  const ElementType element = rows.element();
  if (element == ElementType::I1) fail("booleans have no mean");
  const ElementType wide =
      ir::is_float(element) ? ElementType::F64 : ir::integer_type(64, ir::is_signed(element));
  rows = rows.to(wide);
  updates = updates.to(wide);
  const auto total = [&](Term own, Term added) {
    return scattered(own, positions, added, ScalarOp::Add);
  };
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
  const ScalarOp combiner = reduction == "add"   ? ScalarOp::Add
                            : reduction == "mul" ? ScalarOp::Multiply
                            : reduction == "max" ? ScalarOp::Maximum
                                                 : ScalarOp::Minimum;
  const Term result = reduction == "mean" ? scattered_mean(rows, positions.flatten(), updates)
                      : reduction == "none"
                          ? scattered(rows, positions.flatten(), updates)
                          : scattered(rows, positions.flatten(), updates, combiner);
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

Terms top_k(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis", -1));
  const Affine k = call.opset() < 10 || call.has("k") ? call.integer("k") : call.amount(1);
  if (!ir::decide(at_least(k, 0), ir::Undecided::Need::Truth) ||
      !ir::decide(at_least(x.size(axis), k), ir::Undecided::Need::Truth))
    fail("k is {}, but the axis has size {}", k.str(), x.size(axis));
  const auto [values, positions] = sorted(x, axis, call.flag("largest", true));
  return {values.slice(axis, 0, k), positions.slice(axis, 0, k)};
}

Term reverse_sequence(const Call& call) {
  const Term x = call.input(0);
  const int64_t time = call.integer("time_axis", 0), batch = call.integer("batch_axis", 1);
  if (x.rank() < 2 || std::minmax(time, batch) != std::minmax<int64_t>(0, 1))
    fail("time_axis and batch_axis must be 0 and 1");
  const Term steps = x.iota(x.extents(), time);
  const Term lengths = call.input(1, 1).to(ElementType::I64).broadcast(x.extents(), {batch});
  call.require_at_run_time((lengths >= 0) & (lengths <= lengths.number(x.extent(time))),
                           "a length is out of range for the sequence");
  return call.as("GatherElements", {x, select(steps < lengths, lengths - 1 - steps, steps)},
                 {{"axis", {time}}})[0];
}

Term tensor_scatter(const Call& call) {
  const Term cache = call.input(0), update = call.input(1, cache.rank());
  const int64_t axis = cache.axis(call.integer("axis", -2));
  const Ints others = ir::other_axes(cache.rank(), {axis});
  if (axis == 0 || update.element() != cache.element() ||
      !ir::agree(ir::pick(update.extents(), others), ir::pick(cache.extents(), others)))
    fail("{} cannot be written into {} along axis {}", update.type().str(), cache.type().str(),
         axis);
  const Affines rows = update.extents(0, axis + 1), row = cache.extents(axis + 1, cache.rank());
  Term places = cache.iota(rows, axis);
  if (call.has_input(2))
    places = places + call.input(2, 1).to(ElementType::I64).broadcast(rows, {0});
  const Term length = places.number(cache.extent(axis));
  if (call.choice("mode", {"linear", "circular"}) == "circular") places = places % length;
  call.require_at_run_time((places >= 0) & (places < length),
                           "the update does not fit into the cache");
  const Term positions =
      positions_in(cache, cache.extents(0, axis)).unsqueeze(-1) * length + places;
  return scattered(cache.reshape(ir::join({ir::product(cache.extents(0, axis + 1))}, row)),
                   positions.flatten(), update.reshape(ir::join({ir::product(rows)}, row)))
      .reshape(cache.extents());
}

}  // namespace

OpTable indexing_ops() {
  return {
      {"Gather", {2, "axis"}, gather},
      {"GatherElements", {2, "axis"}, gather_elements},
      {"GatherND", {2, "batch_dims"}, gather_nd},
      {"OneHot", {3, "axis"}, one_hot},
      {"ReverseSequence", {2, "batch_axis time_axis"}, reverse_sequence},
      {"Scatter", {3, "axis"}, scatter_elements},
      {"ScatterElements", {3, "axis reduction"}, scatter_elements},
      {"ScatterND", {3, "reduction"}, scatter_nd},
      {"TensorScatter", {3, "axis mode"}, tensor_scatter},
      {"TopK", {2, "axis k largest sorted"}, top_k},
  };
}

}  // namespace isoform::formats::onnx
