#include "formats/mlir/expand.h"

#include <algorithm>

#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;
using ir::Value;

Term atom_value(ir::Builder& b, const ir::AffineAtom& atom, const Ints& shape,
                const std::function<Value(int)>& dimension) {
  using enum ir::AffineAtom::Kind;
  expect(atom.kind != Symbol, "symbols are bound before an expression is computed");
  if (atom.kind == Dim) return {b, dimension(atom.index)};
  const Term x(b, affine_value(b, atom.lhs, shape, dimension));
  const Term y(b, affine_value(b, atom.rhs, shape, dimension));
  switch (atom.kind) {
    case Product:
      return x * y;
    case FloorDiv:
      return floor_divide(x, y);
    case Mod:
      return select(x % y < 0, x % y + y, x % y);
    default:
      return x.apply(atom.kind == Min ? ScalarOp::Minimum : ScalarOp::Maximum, y);
  }
}

/// Leaves the axes that the map ignores to a broadcast, which a contraction can absorb.
Value reindex_used_axes(ir::Builder& b, Value x, const Ints& shape, ir::Affines map) {
  Ints used;
  ir::Affines renamed;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    renamed.push_back(Affine::dim(static_cast<int>(used.size())));
    if (std::ranges::any_of(map, [&](const Affine& e) { return e.uses_dim(dim); })) {
      used.push_back(dim);
    }
  }
  for (Affine& index : map) index = index.substitute(renamed);
  return b.broadcast(b.reindex(x, ir::pick(shape, used), map), shape, used);
}

}  // namespace

Value copy_literal(const ir::Builder& from, Value v, ir::Builder& to) {
  const auto splat = splat_value(from, v);
  return splat ? to.splat(*splat, from.extents(v)) : to.copy(from[v], {});
}

Term floor_divide(Term x, Term y) {
  const Term rest = x % y;
  return select((rest != 0) & ((rest ^ y) < 0), x / y - 1, x / y);
}

Value affine_value(ir::Builder& b, const Affine& e, const Ints& shape,
                   const std::function<Value(int)>& dimension) {
  std::optional<Term> sum;
  for (const ir::AffineTerm& term : e.terms()) {
    Term part = atom_value(b, *term.atom, shape, dimension);
    if (term.coefficient != 1) part = part * part.like_integer(term.coefficient);
    sum = sum ? *sum + part : part;
  }
  if (!sum) return b.splat(ir::Scalar::of_int(ElementType::I64, e.offset()), shape);
  return (e.offset() == 0 ? *sum : *sum + sum->like_integer(e.offset())).value();
}

Value read_through(ir::Builder& b, Value x, const Ints& shape, const ir::Affines& map) {
  if (ir::product(shape) == 0) return b.splat({b.element(x), 0}, shape);
  Ints start, limit, stride, dims;
  for (const Affine& index : map) {
    start.push_back(index.offset());
    limit.push_back((Affine(index.offset()) + 1).constant());
    stride.push_back(1);
    if (index.is_constant()) continue;
    const ir::AffineTerm& term = index.terms()[0];
    if (index.terms().size() > 1 || term.atom->kind != ir::AffineAtom::Kind::Dim ||
        term.coefficient < 0 || ir::contains(dims, term.atom->index)) {
      return reindex_used_axes(b, x, shape, map);
    }
    dims.push_back(term.atom->index);
    stride.back() = term.coefficient;
    limit.back() = (Affine(shape[dims.back()] - 1) * term.coefficient + limit.back()).constant();
  }
  const Ints taken = ir::pick(shape, dims);
  if (limit != b.shape(x) || ir::product(taken) != b.type(x).count()) {
    x = b.slice(x, start, limit, stride);
  }
  x = b.reshape(x, taken);
  return dims.size() == shape.size() ? b.transpose(x, ir::inverse(dims))
                                     : b.broadcast(x, shape, dims);
}

Value insert_slice(ir::Builder& b, Value destination, Value part, const Ints& offsets,
                   const Ints& strides) {
  const Ints& shape = b.shape(destination);
  if (b.type(part).count() == 0) return destination;
  if (b.shape(part) == shape) return part;
  Ints high, gaps;
  ir::Values starts;
  for (size_t k = 0; k < shape.size(); ++k) {
    high.push_back(shape[k] - offsets[k] - (b.shape(part)[k] - 1) * strides[k] - 1);
    gaps.push_back(b.shape(part)[k] > 1 ? strides[k] - 1 : 0);
    starts.push_back(index_constant(b, offsets[k]));
  }
  const auto placed = [&](Value x, Value fill) { return b.pad(x, fill, offsets, high, gaps); };
  if (const auto fill = uniform_value(b, destination)) return placed(part, *fill);
  if (gaps == Ints(shape.size(), 0)) {
    return b.add(ir::kDynamicUpdateSlice, ir::join({destination, part}, starts));
  }
  const Value mask =
      placed(b.splat({ElementType::I1, 1}, b.shape(part)), b.scalar({ElementType::I1, 0}));
  return b.apply(ScalarOp::Select,
                 {mask, placed(part, b.scalar({b.element(part), 0})), destination});
}

Value widening_dot(ir::Builder& b, Value x, Value y, Ints x_labels, Ints y_labels) {
  const ElementType element = b.element(x);
  const auto narrow = [&](Value v) { return b[v].is(ir::kConvert) ? b[v].operands[0] : v; };
  const ElementType from = b.element(narrow(x));
  const bool widens = from == b.element(narrow(y)) && !ir::is_unsigned(from) &&
                      ir::type_class(from) == ir::type_class(element) &&
                      ir::bit_width(from) < ir::bit_width(element);
  return b.dot(widens ? narrow(x) : x, widens ? narrow(y) : y, std::move(x_labels),
               std::move(y_labels), element);
}

std::optional<Value> uniform_value(const ir::Builder& b, Value v) {
  const Value source = b[v].is(ir::kBroadcastInDim) ? b[v].operands[0] : v;
  return b.rank(source) == 0 ? std::optional(source) : std::nullopt;
}

}  // namespace isoform::formats::mlir
