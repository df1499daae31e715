#include "formats/mlir/expand.h"

#include <algorithm>

#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

using ir::Affine;
using ir::Ints;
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
      return x.apply(atom.kind == Min ? Term::Op::Minimum : Term::Op::Maximum, y);
  }
}

}  // namespace

Value copy_literal(const ir::Builder& from, Value v, ir::Builder& to) {
  const auto splat = splat_value(from, v);
  return splat ? to.splat(*splat, from.shape(v)) : to.copy(from[v], {});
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
    limit.push_back(index.offset() + 1);
    stride.push_back(1);
    if (index.is_constant()) continue;
    const ir::AffineTerm& term = index.terms()[0];
    if (index.terms().size() > 1 || term.atom->kind != ir::AffineAtom::Kind::Dim ||
        term.coefficient < 0 || ir::contains(dims, term.atom->index)) {
      return b.reindex(x, shape, map);
    }
    dims.push_back(term.atom->index);
    stride.back() = term.coefficient;
    limit.back() += (shape[dims.back()] - 1) * term.coefficient;
  }
  const bool takes_all =
      limit == b.shape(x) && ir::product(ir::pick(shape, dims)) == b.type(x).count();
  if (!takes_all) x = b.slice(x, start, limit, stride);
  x = b.reshape(x, ir::pick(shape, dims));
  return dims.size() == shape.size() ? b.transpose(x, ir::inverse(dims))
                                     : b.broadcast(x, shape, dims);
}

Value permute(ir::Builder& b, Value x, const Ints& perm) {
  if (!b[x].is(ir::kTranspose)) return b.transpose(x, perm);
  return b.transpose(b[x].operands[0], ir::pick(b[x].ints("perm"), perm));
}

}  // namespace isoform::formats::mlir
