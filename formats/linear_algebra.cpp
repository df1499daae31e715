#include "formats/linear_algebra.h"

#include <algorithm>

#include "formats/eliminations.h"
#include "ir/routine.h"
#include "support/error.h"

namespace isoform::formats::linear_algebra {
namespace {

using Definition = std::function<Terms(const Terms&)>;

using Kind = ir::RoutineCall::Argument::Kind;

/// Blocked routines run at full speed with this much room for each row.
constexpr int64_t kPanel = 128;
/// Up to this many rows, a factorization may be written out.
constexpr int64_t kMostUnrolledRows = 4 * kMostUnrolledColumns;

/// LAPACK's matrices lie column by column.
Complex transposed(const Complex& a) {
  return a.map([](Term part) { return part.move_axis(-1, -2); });
}
Term transposed(Term a) { return a.move_axis(-1, -2); }

/// Lists the arguments of a routine, in its own order.
class Call {
 public:
  bool is_complex;
  int64_t rows, columns;

  /// The matrix gives the type and the batch.
  explicit Call(const Complex& a) : is_complex(a.imaginary), a_(a.real) {
    if (a_.rank() < 2 || (a_.element() != ElementType::F32 && a_.element() != ElementType::F64))
      fail("expected matrices of f32 or f64, but found {}", a_.type().str());
    batch_ = a_.extents(0, a_.rank() - 2);
    rows = a_.size(-2);
    columns = a_.size(-1);
  }

  int64_t square_size() const {
    if (rows != columns) fail("expected square matrices, but found {}", a_.type().str());
    return rows;
  }
  int64_t shorter_side() const { return std::min(rows, columns); }
  bool is_small() const {
    return !is_complex && shorter_side() <= kMostUnrolledColumns &&
           std::max(rows, columns) <= kMostUnrolledRows;
  }

  Call& letter(char c) { return add(Kind::Letter, c); }
  Call& integer(int64_t n) {
    if (n > INT32_MAX) fail("{} is too large for LAPACK", a_.type().str());
    return add(Kind::Integer, n);
  }
  /// The distance between a matrix's columns.
  Call& lead(int64_t n) { return integer(std::max<int64_t>(n, 1)); }

  Call& input(const Complex& x, const Ints& shape) {
    return array(Kind::Input, like_matrix(x, shape));
  }
  Call& updated(const Complex& x, const Ints& shape) {
    return array(Kind::Updated, like_matrix(x, shape));
  }
  Call& updated_integers(Term x, const Ints& shape) {
    return array(Kind::Updated, {checked(x, ElementType::I32, shape)});
  }
  Call& matrix(const Complex& a) { return updated(transposed(a), {columns, rows}).lead(rows); }
  Call& output(const Ints& shape) { return updated(numbers(0, shape), shape); }
  Call& real_output(const Ints& shape) { return array(Kind::Updated, {numbers(0, shape).real}); }
  Call& integer_output(const Ints& shape) {
    return updated_integers(numbers(0, shape).real.to(ElementType::I32), shape);
  }
  Call& status() { return integer_output({}); }
  Call& one() { return input(numbers(1, {}), {}); }

  /// For a status or a pointer that nothing reads.
  Call& unused_integer() { return integer_room(1); }
  Call& integer_room(int64_t count) { return add(Kind::Scratch, 4 * std::max<int64_t>(count, 1)); }
  Call& real_room(int64_t count) {
    return integer_room(ir::byte_size(a_.element()) / 4 * std::max<int64_t>(count, 1));
  }
  /// Only complex routines take it.
  Call& real_room_if_complex(int64_t count) { return is_complex ? real_room(count) : *this; }
  /// Room, and its size.
  Call& work(int64_t count) {
    return real_room((count + kPanel) * (is_complex ? 2 : 1)).integer(count + kPanel);
  }

  /// Gives the updated arrays. `define` does the same from all arrays, in plain ops.
  Arrays run(std::string_view family, int64_t multiply_adds, const Definition& define = {}) const {
    constexpr int64_t kEntering = 600, kEachElement = 12, kLanes = 4;
    const char type = "sdcz"[(a_.element() == ElementType::F64) + 2 * is_complex];
    const ir::RoutineCall call{ir::RoutineCall::lapack_routine(type + std::string(family)).value(),
                               std::ssize(batch_), arguments_,
                               kEntering + kEachElement * rows * columns + multiply_adds / kLanes};
    Arrays results;
    for (const Term x : terms_of(a_.builder(), call.add_to(a_.builder(), values_of(arrays_),
                                                           define ? body_of(define) : nullptr)))
      results.push_back(gives_pairs_[results.size()] ? Complex::of_pairs(x) : Complex{x});
    return results;
  }

 private:
  Call& add(Kind kind, int64_t value) {
    arguments_.push_back({kind, value});
    return *this;
  }

  Call& array(Kind kind, const Complex& x) {
    arrays_.push_back(x.imaginary ? x.pairs() : x.real);
    if (kind == Kind::Updated) gives_pairs_.push_back(x.imaginary.has_value());
    return add(kind, std::ssize(arrays_) - 1);
  }

  Term checked(Term x, ElementType element, const Ints& shape) const {
    const Affines wanted = ir::join(batch_, ir::to_affines(shape));
    if (x.element() != element || !ir::agree(x.extents(), wanted))
      fail("{} does not go with the matrix {}", x.type().str(), a_.type().str());
    return x;
  }

  Complex like_matrix(const Complex& x, const Ints& shape) const {
    if (x.imaginary.has_value() != is_complex) fail("real and complex arrays do not go together");
    checked(x.real, a_.element(), shape);
    return x;
  }

  Complex numbers(double value, const Ints& shape) const {
    const Term real = a_.scalar(value).broadcast_to(ir::join(batch_, ir::to_affines(shape)));
    return is_complex ? Complex{real, real.like(0.0)} : Complex{real};
  }

  ir::Body body_of(const Definition& define) const {
    ir::Builder b;
    Terms arguments;
    for (const Term x : arrays_) arguments.emplace_back(b, b.argument(x.type()));
    return ir::make_body(b.finish(values_of(define(arguments))));
  }

  Term a_;
  Affines batch_;
  std::vector<ir::RoutineCall::Argument> arguments_;
  Terms arrays_;
  std::vector<bool> gives_pairs_;
};

Definition only_if(bool is_offered, const Definition& definition) {
  return is_offered ? definition : Definition();
}

Arrays with_transposed(Arrays arrays, const Ints& positions) {
  for (const int64_t k : positions) arrays[k] = transposed(arrays[k]);
  return arrays;
}

/// An iteration may never end on a matrix that is not finite. Such a one is left out, and fails.
Arrays on_finite(const Complex& a, const std::function<Arrays(const Complex&)>& iterate) {
  const Ints matrix{a.real.axis(-2), a.real.axis(-1)};
  const Term is_finite =
      (a.real.apply(ScalarOp::IsFinite) & a.imaginary_or_zero().apply(ScalarOp::IsFinite))
          .reduce(matrix, ScalarOp::And);
  Arrays results =
      iterate(a.map([&](Term part) { return select(is_finite.spread(part, matrix), part, 0); }));
  results.back() = {select(is_finite, results.back().real, -4)};
  return results;
}

/// A real routine gives two conjugate vectors as their real part and their imaginary part.
Complex unpacked(Term vectors, Term imaginary_values) {
  const Term side = imaginary_values.unsqueeze(-2), zero = vectors.scalar(0);
  return {select(side < 0, vectors.pad(-1, 1, -1, zero), vectors),
          select(side < 0, -vectors, select(side > 0, vectors.pad(-1, -1, 1, zero), 0))};
}

}  // namespace

// The rows of one triangle are the columns of the other, so here and in a solve nothing is moved.
Arrays cholesky(const Complex& a, bool is_lower) {
  Call call(a);
  const int64_t n = call.square_size();
  call.letter(is_lower ? 'U' : 'L').integer(n).updated(a, {n, n}).lead(n).status();
  return call.run("potrf", n * n * n / 6, only_if(!call.is_complex && n > 0, [&](const Terms& x) {
                    const Terms factored = cholesky_by_columns(is_lower ? x[0] : transposed(x[0]));
                    return Terms{is_lower ? factored[0] : transposed(factored[0]), factored[1]};
                  }));
}

Arrays lu(const Complex& a) {
  Call call(a);
  call.integer(call.rows)
      .integer(call.columns)
      .matrix(a)
      .integer_output({call.shorter_side()})
      .status();
  return with_transposed(call.run("getrf", call.rows * call.columns * call.shorter_side() / 3,
                                  only_if(call.is_small() && call.shorter_side() > 0,
                                          [](const Terms& x) {
                                            const Terms factored = lu_by_columns(transposed(x[0]));
                                            return Terms{transposed(factored[0]), factored[1],
                                                         factored[2]};
                                          })),
                         {0});
}

Complex solve_triangular(const Complex& a, const Complex& b, Triangle t) {
  Call call(a);
  const int64_t n = call.square_size(), count = b.real.size(t.is_left ? -1 : -2);
  const Ints shape = t.is_left ? Ints{n, count} : Ints{count, n};
  const char triangle = t.is_lower ? 'U' : 'L', diagonal = t.has_unit_diagonal ? 'U' : 'N';
  const bool is_plain = t.operation == 'N',
             is_vector = count == 1 && !(call.is_complex && t.operation == 'C');
  if (is_vector) {
    call.letter(triangle).letter(is_plain == t.is_left ? 'T' : 'N').letter(diagonal).integer(n);
    call.input(a, {n, n}).lead(n).updated(b, shape).integer(1);
  } else {
    call.letter(t.is_left ? 'R' : 'L')
        .letter(triangle)
        .letter(t.operation)
        .letter(diagonal)
        .integer(shape[1])
        .integer(shape[0]);
    call.one().input(a, {n, n}).lead(n).updated(b, shape).lead(shape[1]);
  }
  // x a = b is solved as a' x' = b'.
  const auto by_rows = [&](const Terms& x) {
    const bool turns = is_plain != t.is_left;
    const Term matrix = x[x.size() - 2], given = x.back();
    const Term solved =
        substitution(turns ? transposed(matrix) : matrix, t.is_left ? given : transposed(given),
                     t.is_lower != turns, t.has_unit_diagonal);
    return Terms{t.is_left ? solved : transposed(solved)};
  };
  return call.run(is_vector ? "trsv" : "trsm", n * n * count / 2 + 20 * n * count,
                  only_if(!call.is_complex && n * count > 0, by_rows))[0];
}

Arrays solve_tridiagonal(const Complex& below, const Complex& diagonal, const Complex& above,
                         const Complex& b) {
  Call call(b);
  const int64_t n = call.rows;
  const Complex shifted =
      below.map([&](Term part) { return n == 0 ? part : part.pad(-1, -1, 1, part.scalar(0)); });
  call.integer(n)
      .integer(call.columns)
      .updated(shifted, {n})
      .updated(diagonal, {n})
      .updated(above, {n})
      .matrix(b)
      .status();
  const Arrays results = call.run("gtsv", 100 * n * call.columns);
  return {transposed(results[3]), results[4]};
}

Arrays qr(const Complex& a) {
  Call call(a);
  call.integer(call.rows)
      .integer(call.columns)
      .matrix(a)
      .output({call.shorter_side()})
      .work(kPanel * call.columns)
      .unused_integer();
  return with_transposed(call.run("geqrf", (call.rows * call.columns + 2000) * call.shorter_side(),
                                  only_if(call.is_small() && call.shorter_side() > 0,
                                          [](const Terms& x) {
                                            const Terms factored = qr_by_columns(transposed(x[0]));
                                            return Terms{transposed(factored[0]), factored[1]};
                                          })),
                         {0});
}

Arrays pivoted_qr(const Complex& a, Term columns) {
  Call call(a);
  const int64_t n = call.columns;
  call.integer(call.rows)
      .integer(n)
      .matrix(a)
      .updated_integers(columns, {n})
      .output({call.shorter_side()});
  call.work(kPanel * n).real_room_if_complex(2 * n).unused_integer();
  return with_transposed(call.run("geqp3", 2 * call.rows * n * call.shorter_side()), {0});
}

Complex reflections_as_matrix(const Complex& vectors, const Complex& factors) {
  Call call(vectors);
  const int64_t count = factors.real.size(-1);
  if (count > call.columns || call.columns > call.rows)
    fail("{} cannot hold {} reflections", vectors.real.type().str(), count);
  call.integer(call.rows)
      .integer(call.columns)
      .integer(count)
      .matrix(vectors)
      .input(factors, {count});
  call.work(kPanel * call.columns).unused_integer();
  return transposed(
      call.run(call.is_complex ? "ungqr" : "orgqr", (call.rows * call.columns + 1000) * count,
               only_if(call.is_small() && count > 0, [](const Terms& x) {
                 return Terms{transposed(product_of_reflections(transposed(x[0]), x[1]))};
               }))[0]);
}

Complex apply_reflections(const Complex& vectors, const Complex& factors, const Complex& c,
                          bool is_left, bool is_adjoint) {
  Call call(c);
  const int64_t count = factors.real.size(-1), size = is_left ? call.rows : call.columns,
                stored = vectors.real.size(-1);
  if (count > std::min(size, stored))
    fail("{} cannot hold {} reflections", vectors.real.type().str(), count);
  call.letter(is_left ? 'L' : 'R')
      .letter(!is_adjoint       ? 'N'
              : call.is_complex ? 'C'
                                : 'T')
      .integer(call.rows)
      .integer(call.columns)
      .integer(count);
  call.updated(transposed(vectors), {stored, size}).lead(size).input(factors, {count}).matrix(c);
  call.work(kPanel * (call.rows + call.columns + kPanel)).unused_integer();
  return transposed(
      call.run(call.is_complex ? "unmqr" : "ormqr", 2 * call.rows * call.columns * count)[1]);
}

Arrays symmetric_eigen(const Complex& a, bool is_lower, bool with_vectors) {
  Call call(a);
  const int64_t n = call.square_size(), reals = 2 * n * n + 6 * n + 1;
  call.letter(with_vectors ? 'V' : 'N')
      .letter(is_lower ? 'L' : 'U')
      .integer(n)
      .matrix(a)
      .real_output({n})
      .work(reals + kPanel * n);
  if (call.is_complex) call.real_room(reals).integer(reals);
  call.integer_room(5 * n + 3).integer(5 * n + 3).status();
  return with_transposed(call.run(call.is_complex ? "heevd" : "syevd", 10 * n * n * n), {0});
}

Arrays singular_values(const Complex& a, char job, bool divides_and_conquers) {
  return on_finite(a, [&](const Complex& finite) {
    Call call(finite);
    const int64_t m = call.rows, n = call.columns, k = call.shorter_side(),
                  squares = job == 'N' ? 0 : k * k;
    const int64_t left = job == 'A' ? m : job == 'S' ? k : 0, right = job == 'A' ? n : left;
    if (!divides_and_conquers) call.letter(job);
    call.letter(job).integer(m).integer(n).matrix(finite).real_output({k});
    call.output({left, m})
        .lead(m)
        .output({n, right})
        .lead(right)
        .work(4 * squares + kPanel * (m + n));
    call.real_room_if_complex(7 * k + (job == 'N' ? 0 : 5 * squares + 2 * m * n));
    if (divides_and_conquers) call.integer_room(8 * k);
    const Arrays results =
        call.status().run(divides_and_conquers ? "gesdd" : "gesvd", 20 * m * n * k);
    return Arrays{results[1], transposed(results[2]), transposed(results[3]), results[4]};
  });
}

Arrays eigen(const Complex& a, bool with_left, bool with_right) {
  return on_finite(a, [&](const Complex& finite) {
    Call call(finite);
    const int64_t n = call.square_size();
    call.letter(with_left ? 'V' : 'N')
        .letter(with_right ? 'V' : 'N')
        .integer(n)
        .matrix(finite)
        .output({n});
    if (!call.is_complex) call.output({n});
    call.output({n, n})
        .lead(n)
        .output({n, n})
        .lead(n)
        .work(2 * kPanel * (n + kPanel))
        .real_room_if_complex(2 * n)
        .status();
    const Arrays r = call.run("geev", 100 * n * n * n);
    if (call.is_complex) return Arrays{r[1], transposed(r[2]), transposed(r[3]), r[4]};
    return Arrays{{r[1].real, r[2].real},
                  unpacked(transposed(r[3].real), r[2].real),
                  unpacked(transposed(r[4].real), r[2].real),
                  r[5]};
  });
}

Arrays schur(const Complex& a, bool with_vectors) {
  return on_finite(a, [&](const Complex& finite) {
    Call call(finite);
    const int64_t n = call.square_size();
    call.letter(with_vectors ? 'V' : 'N')
        .letter('N')
        .unused_integer()
        .integer(n)
        .matrix(finite)
        .unused_integer()
        .output({n});
    if (!call.is_complex) call.output({n});
    call.output({n, n})
        .lead(n)
        .work(kPanel * (n + kPanel))
        .real_room_if_complex(n)
        .integer_room(n)
        .status();
    const Arrays r = call.run("gees", 100 * n * n * n);
    return Arrays{transposed(r[0]), transposed(r[r.size() - 2]),
                  call.is_complex ? r[1] : Complex{r[1].real, r[2].real}, r.back()};
  });
}

Arrays hessenberg(const Complex& a, int64_t low, int64_t high) {
  Call call(a);
  const int64_t n = call.square_size();
  if (low < 1 || high > n || low > std::max<int64_t>(high, 1))
    fail("rows {} to {} are not those of {}", low, high, a.real.type().str());
  call.integer(n)
      .integer(low)
      .integer(high)
      .matrix(a)
      .output({std::max<int64_t>(n - 1, 0)})
      .work(kPanel * (n + kPanel))
      .status();
  return with_transposed(call.run("gehrd", 4 * n * n * n), {0});
}

Arrays tridiagonal(const Complex& a, bool is_lower) {
  Call call(a);
  const int64_t n = call.square_size(), beside = std::max<int64_t>(n - 1, 0);
  call.letter(is_lower ? 'L' : 'U')
      .integer(n)
      .matrix(a)
      .real_output({n})
      .real_output({beside})
      .output({beside})
      .work(kPanel * n)
      .status();
  return with_transposed(call.run(call.is_complex ? "hetrd" : "sytrd", 2 * n * n * n), {0});
}

}  // namespace isoform::formats::linear_algebra
