#include "ir/gather_scatter.h"

#include <algorithm>

#include "ir/affine/open.h"
#include "ir/compose.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::ir {
namespace {

void require_distinct_axes(const Ints& axes, int rank, std::string_view what) {
  if (other_axes(rank, axes).size() + axes.size() != rank) {
    fail("the {} {} are not distinct axes below {}", what, str(axes), rank);
  }
}

bool is_within(const Affine& size, const Affine& room) {
  if (size.is_constant() && (size.constant() < 0 || size.constant() > kMaxElements)) return false;
  return decide(at_least(size, 0), Undecided::Need::Truth) &&
         decide(at_least(room, size), Undecided::Need::Truth);
}

/// The windows that a gather reads or a scatter writes: one for each point of a batch.
class IndexedWindows {
 public:
  IndexedWindows(Builder& b, Affines operand, Value indices, const IndexLayout& layout)
      : b_(b), operand_(std::move(operand)), indices_(indices), layout_(layout) {
    const int64_t vector_dim = layout.index_vector_dim;
    if (!is_integer(b.element(indices))) fail("indices must be integers");
    if (vector_dim < 0 || vector_dim > b.rank(indices)) fail("index_vector_dim is out of range");
    batch = pick(b.extents(indices), other_axes(b.rank(indices), {vector_dim}));
    const int64_t components =
        vector_dim < b.rank(indices) ? b.type(indices).extent(vector_dim).constant() : 1;
    if (layout.index_map.size() != components) {
      fail("an index has {} components, but {} are mapped", components, layout.index_map.size());
    }
    const Ints dropped = join(layout.collapsed_dims, layout.operand_batching_dims);
    require_distinct_axes(dropped, rank(), "collapsed and batching dimensions");
    require_distinct_axes(indexed_axes(), rank(), "indexed and batching dimensions");
    require_distinct_axes(join(layout.indices_batching_dims, {vector_dim}),
                          std::max<int>(b.rank(indices), vector_dim + 1), "batching dimensions");
    if (!agree(pick(operand_, layout.operand_batching_dims),
               pick(b.extents(indices), layout.indices_batching_dims))) {
      fail("the batching dimensions of the operand and the indices differ");
    }
    kept = other_axes(rank(), dropped);
    const int windowed_rank = static_cast<int>(batch.size() + kept.size());
    require_distinct_axes(layout.window_dims, windowed_rank, "window dimensions");
    if (layout.window_dims.size() != kept.size()) fail("wrong number of window dimensions");
    batch_then_window = join(other_axes(windowed_rank, layout.window_dims), layout.window_dims);
  }

  int rank() const { return static_cast<int>(operand_.size()); }
  Ints indexed_axes() const { return join(layout_.index_map, layout_.operand_batching_dims); }

  /// The index that was given for an axis in `index_map`, shaped like the batch.
  Value component(int64_t axis) const {
    const int64_t k = std::ranges::find(layout_.index_map, axis) - layout_.index_map.begin();
    const Value column = layout_.index_map.size() == 1
                             ? indices_
                             : b_.slice_axis(indices_, layout_.index_vector_dim, k, k + 1);
    return b_.reshape(column, batch);
  }

  /// Where each window starts along an axis, as i64, before any clamping.
  Value start(int64_t axis) const {
    const Ints& batching = layout_.operand_batching_dims;
    if (const auto at = std::ranges::find(batching, axis); at != batching.end()) {
      const int64_t dim = layout_.indices_batching_dims[at - batching.begin()];
      return b_.iota(Type::of(ElementType::I64, batch), dim - (dim > layout_.index_vector_dim));
    }
    if (!contains(layout_.index_map, axis)) return number(0, batch);
    Value given = component(axis);
    if (b_.element(given) == ElementType::U64) {
      given = b_.apply(ScalarOp::Minimum, {given, b_.splat({ElementType::U64, INT64_MAX}, batch)});
    }
    return b_.convert(given, ElementType::I64);
  }

  /// With `axes` flattened into one: the row of each window element, as [batch..., sizes of axes].
  Value rows(const Ints& axes, const Values& starts, const Affines& sizes) const {
    const Type type = Type::of(ElementType::I64, join(batch, pick(sizes, axes)));
    Value row = number(0, type.extents());
    for (size_t k = 0; k < axes.size(); ++k) {
      Value along = b_.broadcast(starts[k], type.extents(), range(0, batch.size()));
      if (sizes[axes[k]] != 1) {
        along = b_.apply(ScalarOp::Add, {along, b_.iota(type, batch.size() + k)});
      }
      if (k > 0) {
        const Value outer =
            b_.apply(ScalarOp::Multiply, {row, number(operand_[axes[k]], type.extents())});
        along = b_.apply(ScalarOp::Add, {outer, along});
      }
      row = along;
    }
    return row;
  }

  Value number(const Affine& value, const Affines& shape) const {
    return b_.broadcast(b_.size(value, ElementType::I64), shape, {});
  }

  Affines batch;           ///< The shape of the batch.
  Ints kept;               ///< The operand's axes that a window keeps.
  Ints batch_then_window;  ///< The axes of the result or updates, in that order.

 private:
  Builder& b_;
  Affines operand_;
  Value indices_;
  const IndexLayout& layout_;
};

/// `x` with `axes` moved to the front and flattened into one.
Value as_rows(Builder& b, Value x, const Ints& axes) {
  const Ints rest = other_axes(b.rank(x), axes);
  return b.reshape(b.transpose(x, join(axes, rest)),
                   join({product(pick(b.extents(x), axes))}, pick(b.extents(x), rest)));
}

/// A scatter of one window is an update of a slice, which can be done in place.
Values scatter_one(Builder& b, Values xs, const IndexedWindows& windows, const Values& updates,
                   Value valid, const Affines& sizes, const Program& body) {
  Values starts;
  Ints known;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    starts.push_back(b.reshape(windows.start(axis), {}));
    if (const auto value = b.evaluate(starts.back())) {
      known.push_back(value->at(0).to_int());
      starts.back() = b.scalar(value->at(0));
    }
  }
  const std::optional<Tensor> is_valid = b.evaluate(valid);
  const bool is_static = is_valid && known.size() == starts.size();
  if (is_static && !is_valid->at(0).bits) return xs;
  Affines limit = sizes;
  for (size_t k = 0; is_static && k < limit.size(); ++k) limit[k] = limit[k] + known[k];

  Values old, incoming;
  for (size_t k = 0; k < xs.size(); ++k) {
    old.push_back(is_static ? b.slice(xs[k], known, limit)
                            : b.add(kDynamicSlice, join({xs[k]}, starts), {sizes}));
    incoming.push_back(b.reshape(updates[k], sizes));
  }
  const Values combined = map_body(b, body, join(old, incoming), sizes);
  for (size_t k = 0; k < xs.size(); ++k) {
    const Value update =
        is_static ? combined[k]
                  : b.apply(ScalarOp::Select, {b.reshape(valid, {}), combined[k], old[k]});
    xs[k] = b.add(kDynamicUpdateSlice, join({xs[k], update}, starts));
  }
  return xs;
}

}  // namespace

Value general_gather(Builder& b, Value x, Value indices, const IndexLayout& layout,
                     const Amounts& sizes) {
  const Affines operand = b.extents(x);
  const IndexedWindows windows(b, operand, indices, layout);
  const int rank = windows.rank();
  if (sizes.size() != rank) fail("slice_sizes must have {} entries", rank);
  for (int k = 0; k < rank; ++k) {
    if (!is_within(sizes[k], operand[k]) ||
        (!contains(windows.kept, k) && !is_within(sizes[k], 1))) {
      fail("slice_sizes {} do not fit {}", str(sizes), b.type(x).str());
    }
  }
  const Ints to_result = inverse(windows.batch_then_window);
  if (product(windows.batch) == 0 || product(sizes) == 0) {
    return b.splat({b.element(x), 0},
                   pick(join(windows.batch, pick(sizes, windows.kept)), to_result));
  }

  Ints axes = windows.indexed_axes();
  if (axes.size() > 1) std::erase_if(axes, [&](int64_t k) { return sizes[k] == operand[k]; });
  std::ranges::sort(axes);
  Affines limit = sizes;
  for (const int64_t k : axes) limit[k] = operand[k];
  if (limit != operand) x = b.slice(x, Ints(rank, 0), limit);

  // Names each axis of `taken`: k for the operand's axis k, rank + k for the batch's.
  const Ints batch_names = range(rank, rank + windows.batch.size());
  Ints names;
  Value taken;
  if (axes.size() == 1 && sizes[axes[0]] == 1 && contains(layout.index_map, axes[0])) {
    taken = b.gather(x, windows.component(axes[0]), axes[0]);
    names = join(join(range(0, axes[0]), batch_names), range(axes[0] + 1, rank));
    if (contains(windows.kept, axes[0])) names.push_back(axes[0]);
  } else {
    Values starts;
    for (const int64_t k : axes) {
      starts.push_back(b.clamp(windows.number(0, {}), windows.start(k),
                               windows.number(operand[k] - sizes[k], {})));
    }
    taken = b.gather(as_rows(b, x, axes), windows.rows(axes, starts, sizes), 0);
    names = join(join(batch_names, axes), other_axes(rank, axes));
  }
  std::erase_if(names, [&](int64_t k) { return k < rank && !contains(windows.kept, k); });
  Ints perm = pick(join(batch_names, windows.kept), to_result);
  for (int64_t& k : perm) k = std::ranges::find(names, k) - names.begin();
  return b.transpose(b.reshape(taken, pick(join(sizes, windows.batch), names)), perm);
}

Values general_scatter(Builder& b, const Values& inputs, Value indices, const Values& given,
                       const IndexLayout& layout, const Body& body) {
  Values xs = promoted(b, inputs, *body), updates = promoted(b, given, *body);
  const Affines operand = b.extents(xs[0]);
  const IndexedWindows windows(b, operand, indices, layout);
  const int rank = windows.rank();
  const int64_t batch_rank = std::ssize(windows.batch);
  for (Value& update : updates) update = b.transpose(update, windows.batch_then_window);
  Affines sizes(rank, 1);
  for (size_t k = 0; k < windows.kept.size(); ++k) {
    sizes[windows.kept[k]] = b.extents(updates[0])[batch_rank + k];
    if (!is_within(sizes[windows.kept[k]], operand[windows.kept[k]])) {
      fail("an update is larger than its input");
    }
  }
  for (size_t k = 0; k < xs.size(); ++k) {
    if (!agree(b.extents(xs[k]), operand) ||
        !agree(b.extents(updates[k]), join(windows.batch, pick(sizes, windows.kept)))) {
      fail("the shapes of the inputs, indices and updates do not agree");
    }
  }
  if (product(operand) == 0 || b.type(updates[0]).count() == 0) return xs;

  Value valid = b.splat({ElementType::I1, 1}, windows.batch);
  for (const int64_t k : layout.index_map) {
    const Value start = windows.start(k),
                last = windows.number(operand[k] - sizes[k], windows.batch);
    const Value fits =
        b.apply(ScalarOp::And, {b.apply(ScalarOp::Ge, {start, b.splat_like(start, 0)}),
                                b.apply(ScalarOp::Le, {start, last})});
    valid = k == layout.index_map[0] ? fits : b.apply(ScalarOp::And, {valid, fits});
  }
  const bool is_plain = rank > 0 && layout.index_map == Ints{0} && sizes[0] == 1 &&
                        batch_rank == 1 && layout.operand_batching_dims.empty() &&
                        std::equal(sizes.begin() + 1, sizes.end(), operand.begin() + 1);
  if (product(windows.batch) == 1) return scatter_one(b, xs, windows, updates, valid, sizes, *body);

  // Whole axes move behind the indexed ones, unless that costs more than single updates do.
  constexpr int64_t kLeastSparseness = 8;
  int in_place = is_plain;
  if (!b.type(xs[0]).is_open() &&
      b.type(updates[0]).count() * kLeastSparseness <= b.type(xs[0]).count()) {
    for (int k = 0; k < rank; ++k) in_place = sizes[k] == operand[k] ? in_place : k + 1;
  }
  Ints axes;
  Values starts;
  for (int k = 0; k < rank; ++k) {
    if (sizes[k] == operand[k] && k >= in_place) continue;
    axes.push_back(k);
    starts.push_back(windows.start(k));
  }
  Value rows = windows.rows(axes, starts, sizes);
  if (!is_plain) {  // Otherwise scatter's own range check is the same one.
    rows = b.apply(ScalarOp::Select, {b.broadcast(valid, b.extents(rows), range(0, batch_rank)),
                                      rows, b.splat_like(rows, -1)});
  }
  Ints leading = range(0, batch_rank);
  for (const int64_t k : axes) leading.push_back(batch_rank + k);
  for (Value& x : xs) x = as_rows(b, x, axes);
  for (Value& update : updates) {
    update = is_plain ? b.reshape(update, join(windows.batch, pick(sizes, range(1, rank))))
                      : as_rows(b, b.reshape(update, join(windows.batch, sizes)), leading);
  }
  Values results =
      b.add_opaque(kScatter, join(join(xs, {b.reshape(rows, {product(b.extents(rows))})}), updates),
                   {Bodies{body}});
  const Ints order = join(axes, other_axes(rank, axes));
  for (Value& x : results) x = b.transpose(b.reshape(x, pick(operand, order)), inverse(order));
  return results;
}

}  // namespace isoform::ir
