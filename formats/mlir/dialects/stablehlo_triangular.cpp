// cholesky and triangular_solve. Both treat the last two axes as a matrix, and eliminate a column a
// step.

#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/expand.h"

namespace isoform::formats::mlir {
namespace {

constexpr int kRows = -2, kColumns = -1;  ///< As axes.

Term matrix_transpose(Term x) { return x.move_axis(kRows, kColumns); }

/// Row or column `position` of `x`, without that axis.
Term line_of(Term x, Term position, int axis) { return x.gather(position, x.axis(axis)); }

/// `line`, repeated along an axis of `whole`.
Term repeated(Term line, Term whole, int axis) {
  return line.broadcast(whole.shape(), ir::other_axes(whole.rank(), {whole.axis(axis)}));
}

/// The entry of `column` at `row`, repeated along the last axis of `whole`.
Term pivot_of(Term column, Term row, Term whole) {
  return repeated(line_of(column, row, kColumns), whole, kColumns);
}

Term positions_along(Term x, int axis) { return x.iota(x.shape(), x.axis(axis)); }

/// The number of rows, as a value.
Value square_size(Site& s, Term a) {
  if (a.rank() < 2 || a.size(kRows) != a.size(kColumns) || !ir::is_float(a.element())) {
    fail("{} takes square matrices of floats, not {}", s.op.name, a.type().str());
  }
  return index_constant(s.b, a.size(kRows));
}

/// Finishes column `step` of the lower factor, and takes its share from the columns after it.
Term cholesky_step(Term step, Term rest) {
  const Term column = line_of(rest, step, kColumns);
  const Term scaled = column / sqrt(pivot_of(column, step, column));
  const Term down = repeated(scaled, rest, kColumns), across = repeated(scaled, rest, kRows);
  const Term at = positions_along(rest, kColumns);
  return select(at > step, rest - down * across, select(at == step, down, rest));
}

Results read_cholesky(Site& s) {
  const Term a = s.only_operand();
  const Value steps = square_size(s, a);
  if (a.count() == 0) return a;
  const bool is_lower = s.number_or({"lower"}, 0);
  const Term start = is_lower ? a : matrix_transpose(a);
  const Values factored = s.in.add_counted_loop(steps, {start.value()}, [&](const Values& values) {
    const Terms state = terms_of(s.in.builder(), values);
    return Values{cholesky_step(state[0], state[1]).value()};
  });
  const Term in_triangle = positions_along(a, kRows) >= positions_along(a, kColumns);
  const Term lower = select(in_triangle, a.sibling(factored[0]), 0.0);
  return is_lower ? lower : matrix_transpose(lower);
}

struct Triangle {
  bool is_lower, has_unit_diagonal;
};

/// Solves one row, and takes its share from those that are left. A lower triangle starts at the
/// top.
Term substitution_step(Term step, Term rest, Term matrix, Triangle triangle) {
  const Term i = triangle.is_lower ? step : step.like_integer(rest.size(kRows) - 1) - step;
  const Term column = line_of(matrix, i, kColumns);
  Term row = line_of(rest, i, kRows);
  if (!triangle.has_unit_diagonal) row = row / pivot_of(column, i, row);
  const Term solved = repeated(row, rest, kRows), at = positions_along(rest, kRows);
  const Term updated = rest - repeated(column, rest, kColumns) * solved;
  return select(triangle.is_lower ? at > i : at < i, updated, select(at == i, solved, rest));
}

Results read_triangular_solve(Site& s) {
  auto [a, rhs] = s.terms<2>();
  const Value steps = square_size(s, a);
  if (rhs.rank() != a.rank()) fail("the operands need one rank");
  if (rhs.count() == 0) return rhs;
  // x a = b is solved as a' x' = b'.
  const bool is_left = s.number({"left_side"});
  const bool is_transposed =
      (s.choice(s.attr({"transpose_a"}), {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}) != 0) == is_left;
  const Triangle triangle{.is_lower = (s.number({"lower"}) != 0) != is_transposed,
                          .has_unit_diagonal = s.number({"unit_diagonal"}) != 0};
  const Binding matrix = s.in.bind((is_transposed ? matrix_transpose(a) : a).value());
  if (!is_left) rhs = matrix_transpose(rhs);
  if (rhs.sizes(0, a.rank() - 1) != a.sizes(0, a.rank() - 1)) {
    fail("the right-hand side does not match the matrix {}", a.type().str());
  }

  const Values solved = s.in.add_counted_loop(steps, {rhs.value()}, [&](const Values& values) {
    const Terms state = terms_of(s.in.builder(), ir::join(values, {s.in.value(matrix)}));
    return Values{substitution_step(state[0], state[1], state[2], triangle).value()};
  });
  const Term x = a.sibling(solved[0]);
  return is_left ? x : matrix_transpose(x);
}

}  // namespace

void add_stablehlo_triangular_readers(OpReaders& readers) {
  readers.push_back({"stablehlo.cholesky", read_cholesky});
  readers.push_back({"stablehlo.triangular_solve", read_triangular_solve});
}

}  // namespace isoform::formats::mlir
