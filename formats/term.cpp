#include "formats/term.h"

#include <algorithm>

#include "support/error.h"

namespace isoform::formats {
namespace {

constexpr int64_t kMaxLiteralSplat = 1 << 12;

/// Whether positions[k] is positions[0] + k / repeats * step.
bool is_progression(const Ints& positions, int64_t repeats, int64_t step) {
  for (int64_t k = 0; k < std::ssize(positions); ++k) {
    if (positions[k] != positions[0] + k / repeats * step) return false;
  }
  return positions.size() % repeats == 0;
}

/// The factored form of sqrt(1 - x * x) keeps its digits near 1.
Term cosine_from_sine(Term x) { return sqrt((1 - x) * (1 + x)); }

}  // namespace

int64_t normalize_axis(int64_t axis, int64_t count) {
  if (axis < -count || axis >= count) fail("axis {} is out of range for rank {}", axis, count);
  return axis < 0 ? axis + count : axis;
}

Affines broadcast_shapes(const Amounts& a, const Amounts& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Affines shape = a;
  for (size_t k = 0; k < b.size(); ++k) {
    Affine& size = shape[a.size() - b.size() + k];
    if (b[k] == 1 || (size != 1 && ir::agree(size, b[k]))) continue;
    if (ir::decide(equal(size, 1))) {
      size = b[k];
    } else if (!ir::decide(equal(b[k], 1))) {
      fail("shapes {} and {} do not broadcast", ir::str(a), ir::str(b));
    }
  }
  return shape;
}

int64_t Term::axis(int64_t axis) const { return normalize_axis(axis, rank()); }

Ints Term::axes(const Ints& axes) const {
  Ints normal;
  for (const int64_t given : axes) {
    if (ir::contains(normal, axis(given))) fail("axis {} is given twice", given);
    normal.push_back(axis(given));
  }
  return normal;
}

Affines Term::extents(int64_t begin, int64_t end) const {
  if (begin < 0 || begin > end || end > rank()) fail("{} has too few axes", type().str());
  return ir::pick(extents(), ir::range(begin, end));
}

std::optional<ir::Tensor> Term::literal() const {
  const ir::Node& node = (*builder_)[value_];
  if (node.is(ir::kConstant)) return node.value();
  const bool is_small_splat = node.is(ir::kBroadcastInDim) && type().count() <= kMaxLiteralSplat &&
                              (*builder_)[node.operands[0]].is(ir::kConstant);
  return is_small_splat ? builder_->evaluate(value_) : std::nullopt;
}

Term Term::scalar(double value) const {
  return sibling(builder_->scalar(ir::Scalar::of_float(element(), value)));
}

Term Term::number(const Affine& value) const {
  if (value.is_open()) return sibling(builder_->size(value, element()));
  return scalar(static_cast<double>(value.constant()));
}

Term Term::indices(const Amounts& values) const {
  if (!ir::is_open(values))
    return sibling(builder_->constant(ir::Tensor::of_ints(ElementType::I64, ir::to_ints(values))));
  Terms parts;
  for (const Affine& value : values)
    parts.push_back(sibling(builder_->size(value, ElementType::I64)).reshape({1}));
  return concatenate(parts, 0);
}

Term Term::iota(const Amounts& shape, int64_t axis) const {
  return sibling(builder_->iota(ir::Type::of(ElementType::I64, shape), axis));
}

Term Term::like(ir::Scalar number) const { return sibling(builder_->splat(number, extents())); }

Term Term::apply(ScalarOp op) const { return sibling(builder_->apply(op, {value_})); }

Term Term::apply(ScalarOp op, Operand y) const { return elementwise(op, {*this, y}); }

Term Term::as(ElementType type) const { return sibling(builder_->bitcast(value_, type)); }

Term Term::to(ElementType type) const { return sibling(builder_->convert(value_, type)); }

Term Term::reshape(Amounts shape) const {
  ir::check_limits(ir::Type::of(element(), shape));
  return sibling(builder_->reshape(value_, std::move(shape)));
}

Term Term::unsqueeze(int64_t axis) const {
  Affines shape = extents();
  shape.insert(shape.begin() + normalize_axis(axis, rank() + 1), 1);
  return reshape(shape);
}

Term Term::split(int64_t axis, const Affine& outer, const Affine& inner) const {
  axis = this->axis(axis);
  if (!ir::agree(extent(axis), outer * inner))
    fail("axis {} of {} is not {} times {}", axis, type().str(), outer.str(), inner.str());
  return reshape(ir::join(ir::join(extents(0, axis), {outer, inner}), extents(axis + 1, rank())));
}

Term Term::merge(int64_t axis) const {
  axis = this->axis(axis);
  return reshape(ir::join(ir::join(extents(0, axis), {extent(axis) * extent(axis + 1)}),
                          extents(axis + 2, rank())));
}

Term Term::transpose(Ints perm) const {
  if (perm.size() != rank() || !ir::is_permutation(perm)) {
    fail("{} is not a permutation of the axes of {}", ir::str(perm), type().str());
  }
  return sibling(builder_->transpose(value_, std::move(perm)));
}

Term Term::move_axis(int64_t from, int64_t to) const {
  Ints perm = ir::other_axes(rank(), {axis(from)});
  perm.insert(perm.begin() + axis(to), axis(from));
  return transpose(perm);
}

Term Term::broadcast_to(Amounts shape) const {
  const int64_t target_rank = std::ssize(shape);
  return broadcast(std::move(shape),
                   ir::range(std::max<int64_t>(target_rank - rank(), 0), target_rank));
}

Term Term::broadcast(Amounts shape, Ints dims) const {
  ir::check_limits(ir::Type::of(element(), shape));
  bool fits = dims.size() == rank();
  for (int k = 0; fits && k < rank(); ++k) {
    fits = dims[k] < std::ssize(shape) &&
           (extent(k) == 1 || ir::agree(extent(k), shape[dims[k]]) || ir::agree(extent(k), 1));
  }
  if (!fits) fail("{} does not broadcast to {}", type().str(), ir::str(shape));
  return sibling(builder_->broadcast(value_, std::move(shape), std::move(dims)));
}

Term Term::slice(int64_t axis, const Affine& start, const Affine& limit, int64_t stride) const {
  if (start == 0 && limit == extent(axis) && stride == 1) return *this;
  return sibling(builder_->slice_axis(value_, this->axis(axis), start, limit, stride));
}

Term Term::at(int64_t axis, const Affine& position) const {
  return slice(axis, position, position + 1)
      .reshape(ir::pick(extents(), ir::other_axes(rank(), {this->axis(axis)})));
}

Term Term::reverse(Ints axes) const { return sibling(builder_->reverse(value_, std::move(axes))); }

Term Term::pad(int64_t axis, const Affine& low, const Affine& high, Term fill) const {
  if (low == 0 && high == 0) return *this;
  Affines lows(rank()), highs(rank());
  lows[this->axis(axis)] = low;
  highs[this->axis(axis)] = high;
  return sibling(builder_->pad(value_, fill.value(), lows, highs));
}

Term Term::gather(Term indices, int64_t axis) const {
  if (extent(axis) == 0 &&
      ir::agree(ir::product(indices.extents()), 0)) {  // The op wants an element to clamp to.
    return reshape(
        ir::join(ir::join(extents(0, axis), indices.extents()), extents(axis + 1, rank())));
  }
  return sibling(builder_->gather(value_, indices.value(), axis));
}

Term Term::take(const Ints& positions, int64_t axis) const {
  if (positions.empty()) return slice(axis, 0, 0);
  const int64_t first = positions.front(), last = positions.back();
  const auto change = std::ranges::find_if(positions, [&](int64_t p) { return p != first; });
  const int64_t repeats = change - positions.begin();
  const int64_t step = change == positions.end() ? 1 : *change - first;
  if (!is_progression(positions, repeats, step)) return gather(indices(positions), axis);

  const Term once = step > 0 ? slice(axis, first, last + 1, step)
                             : slice(axis, last, first + 1, -step).reverse({axis});
  if (repeats == 1) return once;
  Affines repeated = once.extents(), merged = repeated;
  repeated.insert(repeated.begin() + axis + 1, repeats);
  merged[axis] = std::ssize(positions);
  return once.broadcast(repeated, ir::other_axes(rank() + 1, {axis + 1})).reshape(merged);
}

Term Term::reduce(Ints axes, ScalarOp combiner) const {
  if (axes.empty()) return *this;
  std::ranges::sort(axes);
  return sibling(builder_->reduce(value_, std::move(axes), combiner));
}

Term Term::spread(const Term& original, const Ints& axes) const {
  return broadcast(original.extents(), ir::other_axes(original.rank(), axes));
}

ir::Values values_of(const Terms& terms) {
  ir::Values values;
  for (const Term& term : terms) values.push_back(term.value());
  return values;
}

Terms terms_of(ir::Builder& builder, const ir::Values& values) {
  Terms terms;
  for (const ir::Value value : values) terms.emplace_back(builder, value);
  return terms;
}

Term elementwise(ScalarOp op, std::initializer_list<Operand> operands) {
  Affines shape;
  std::optional<Term> last;  // The last, because a select's first operand is its predicate.
  for (const Operand& operand : operands) {
    if (!operand.term) continue;
    last = operand.term;
    shape = broadcast_shapes(shape, last->extents());
  }
  expect(last.has_value(), "an operand is a Term");
  ir::Values values;
  for (const Operand& operand : operands) {
    const Term term = operand.term ? *operand.term : last->scalar(operand.number);
    values.push_back(term.broadcast_to(shape).value());
  }
  return last->sibling(last->builder().apply(op, values));
}

Term concatenate(const Terms& parts, int64_t axis) {
  Terms filled;
  std::ranges::copy_if(parts, std::back_inserter(filled), [&](const Term& part) {
    return !part.is_empty() || (axis < part.rank() && part.extent(axis) != 0);
  });
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  return parts[0].sibling(parts[0].builder().concatenate(values_of(filled), axis));
}

Term stack(const Terms& parts, int64_t axis) {
  Terms columns;
  for (const Term part : parts) columns.push_back(part.unsqueeze(axis));
  return concatenate(columns, columns.at(0).axis(axis));
}

Term dot(Term a, Ints a_labels, Term b, Ints b_labels) {
  if (a.element() != b.element()) {
    fail("{} and {} have different element types", a.type().str(), b.type().str());
  }
  return a.sibling(
      a.builder().dot(a.value(), b.value(), std::move(a_labels), std::move(b_labels), a.element()));
}

Term softmax(Term x, const Ints& axes) {
  const Term weights = exp(x - x.reduce(axes, ScalarOp::Maximum).spread(x, axes));
  return weights / weights.reduce(axes, ScalarOp::Add).spread(x, axes);
}

Term asin(Term x) { return x.apply(ScalarOp::Atan2, cosine_from_sine(x)); }
Term acos(Term x) { return cosine_from_sine(x).apply(ScalarOp::Atan2, x); }
Term atan(Term x) { return x.apply(ScalarOp::Atan2, 1); }

Term signed_bits(Term x) { return x.as(ir::integer_type(ir::bit_width(x.element()), true)); }
Term unsigned_bits(Term x) { return x.as(ir::integer_type(ir::bit_width(x.element()), false)); }

}  // namespace isoform::formats
