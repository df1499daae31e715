#include "formats/eliminations.h"

#include "formats/formulas.h"
#include "formats/indexing.h"
#include "formats/loop_builder.h"

namespace isoform::formats {
namespace {

// Within a step the batch comes last, so that it is what vectors run along.
constexpr int64_t kRows = 0, kColumns = 1;

Term batch_last(Term x, int64_t own_axes = 2) {
  const int64_t batch = x.rank() - own_axes;
  return x.transpose(ir::join(ir::range(batch, x.rank()), ir::range(0, batch)));
}

Term batch_first(Term x, int64_t own_axes = 2) { return batch_last(x, x.rank() - own_axes); }

/// A row or a column, or an entry of one. It keeps that axis, so that it broadcasts.
Term line(Term x, int64_t axis, Term position) {
  const std::optional<ir::Tensor> known = position.builder().evaluate(position.value());
  if (known) return x.slice(axis, known->at(0).to_int(), known->at(0).to_int() + 1);
  return x.gather(position.reshape({1}), axis);
}

/// The number of each row or column.
Term numbers(Term x, int64_t axis) {
  Affines shape(x.rank(), 1);
  shape[axis] = x.extent(axis);
  return x.iota(shape, axis);
}

Term down_rows(Term x, ScalarOp combiner) { return x.reduce({kRows}, combiner).unsqueeze(kRows); }

Term no_failure(Term a) {
  return a.sibling(
      a.builder().splat({ElementType::I32, 0}, ir::join({1, 1}, a.extents(2, a.rank()))));
}

Term first_failure(Term status, Term fails, Term step) {
  return select((status == 0) & fails, step.to(ElementType::I32) + 1, status);
}

Terms by_steps(int64_t count, Terms state, const LoopStep& step) {
  return repeat(count, std::move(state), step, kMostUnrolledColumns);
}

/// (1 - factor v v') a, for a vector that is zero above row k.
Term reflected(Term a, Term v, Term factor, Term k) {
  const Term is_touched = numbers(a, kRows) >= k;
  return select(is_touched,
                a - v * (factor * down_rows(select(is_touched, v * a, 0), ScalarOp::Add)), a);
}

}  // namespace

Terms cholesky_by_columns(Term a) {
  const Term start = batch_last(a);
  const Terms end =
      by_steps(a.size(-1), {start, no_failure(start)}, [](Term k, Terms state, const Bring&) {
        const Term rest = state[0], column = line(rest, kColumns, k),
                   pivot = line(column, kRows, k);
        const Term down = select(numbers(rest, kRows) == k, sqrt(pivot), column / sqrt(pivot));
        const Term across = down.move_axis(kRows, kColumns), at = numbers(rest, kColumns);
        return Terms{select(at > k, rest - down * across, select(at == k, down, rest)),
                     first_failure(state[1], pivot <= 0, k)};
      });
  return {batch_first(select(numbers(start, kRows) >= numbers(start, kColumns), end[0], start)),
          end[1].at(0, 0).at(0, 0)};
}

Terms lu_by_columns(Term a) {
  const Term start = batch_last(a), status = no_failure(start);
  const int64_t steps = std::min(a.size(-2), a.size(-1));
  const Term swaps = status.broadcast_to(ir::join({steps}, status.extents(1, status.rank())));
  const Terms end = by_steps(steps, {start, swaps, status}, [](Term k, Terms state, const Bring&) {
    const Term old = state[0], row = numbers(old, kRows), at = numbers(old, kColumns);
    const Term sizes = select(row >= k, abs(line(old, kColumns, k)), -1);
    const Term best = first_extreme(sizes, kRows, ScalarOp::Maximum).unsqueeze(kRows);
    const Term top =
        down_rows(select(row == best, signed_bits(old), 0), ScalarOp::Or).as(old.element());
    const Term rest = select(row == k, top, select(row == best, line(old, kRows, k), old));
    const Term column = line(rest, kColumns, k), pivot = line(top, kColumns, k);
    const Term factors = select(pivot == 0, column, column / pivot);
    return Terms{
        select((row > k) & (at >= k), select(at == k, factors, rest - factors * top), rest),
        select(numbers(state[1], kRows) == k, best.to(ElementType::I32) + 1, state[1]),
        first_failure(state[2], pivot == 0, k)};
  });
  return {batch_first(end[0]), batch_first(end[1].at(1, 0), 1), end[2].at(0, 0).at(0, 0)};
}

Term substitution(Term a, Term b, bool is_lower, bool has_unit_diagonal) {
  const Term matrix = batch_last(a);
  const int64_t size = a.size(-1);
  return batch_first(
      by_steps(size, {batch_last(b)}, [&](Term step, Terms state, const Bring& bring) {
        const Term k = is_lower ? step : static_cast<double>(size - 1) - step, rest = state[0];
        const Term column = line(bring(matrix), kColumns, k), row = numbers(rest, kRows);
        const Term solved = has_unit_diagonal ? line(rest, kRows, k)
                                              : line(rest, kRows, k) / line(column, kRows, k);
        return Terms{select(is_lower ? row > k : row < k, rest - column * solved,
                            select(row == k, solved, rest))};
      })[0]);
}

Terms qr_by_columns(Term a) {
  const Term start = batch_last(a);
  const int64_t steps = std::min(a.size(-2), a.size(-1));
  const Term none =
      start.scalar(0).broadcast_to(ir::join({steps, 1}, start.extents(2, start.rank())));
  const Terms end = by_steps(steps, {start, none}, [](Term k, Terms state, const Bring&) {
    const Term rest = state[0], row = numbers(rest, kRows), at = numbers(rest, kColumns);
    const Term column = line(rest, kColumns, k), first = line(column, kRows, k);
    const Term below = down_rows(select(row > k, abs(column), 0), ScalarOp::Maximum),
               scale = maximum(below, abs(first));
    const Term length =
        scale * sqrt(down_rows(select(row >= k, square(column / scale), 0), ScalarOp::Add));
    const Term beta = -copy_sign(length, first),
               factor = select(below == 0, 0.0, (beta - first) / beta);
    const Term v = select(row > k, column / (first - beta), 1);
    const Term next = select(at > k, reflected(rest, v, factor, k),
                             select((at == k) & (row >= k), select(row == k, beta, v), rest));
    return Terms{select(below == 0, rest, next),
                 select(numbers(state[1], kRows) == k, factor, state[1])};
  });
  return {batch_first(end[0]), batch_first(end[1].at(1, 0), 1)};
}

Term product_of_reflections(Term vectors, Term factors) {
  const Term packed = batch_last(vectors), scales = batch_last(factors, 1).unsqueeze(kColumns);
  const Term identity = (numbers(packed, kRows) == numbers(packed, kColumns)).to(packed.element());
  const int64_t steps = factors.size(-1);
  return batch_first(by_steps(
      steps, {identity.broadcast_to(packed.extents())},
      [&](Term step, Terms state, const Bring& bring) {
        const Term k = static_cast<double>(steps - 1) - step;
        const Term v = select(numbers(state[0], kRows) > k, line(bring(packed), kColumns, k), 1);
        return Terms{select(numbers(state[0], kColumns) >= k,
                            reflected(state[0], v, line(bring(scales), kRows, k), k), state[0])};
      })[0]);
}

}  // namespace isoform::formats
