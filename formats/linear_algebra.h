#pragma once

// Dense linear algebra, by LAPACK's routines and with their results. The last two axes are a
// matrix, and those before them a batch. A matrix is real if it has no imaginary part. A status is
// an i32 for each matrix.

#include "formats/complex.h"

namespace isoform::formats::linear_algebra {

using Arrays = std::vector<Complex>;

struct Triangle {
  bool is_left = true, is_lower = true, has_unit_diagonal = false;
  char operation = 'N';  ///< Or T to transpose it, or C to conjugate it too.
};

Arrays cholesky(const Complex& a, bool is_lower);  ///< The factor in that triangle, and a status.
Arrays lu(const Complex& a);                       ///< The factors, the swaps, and a status.
Complex solve_triangular(const Complex& a, const Complex& b, Triangle triangle);
Arrays solve_tridiagonal(const Complex& below, const Complex& diagonal, const Complex& above,
                         const Complex& b);  ///< x, and a status.

Arrays qr(const Complex& a);                        ///< R with the reflections, and their factors.
Arrays pivoted_qr(const Complex& a, Term columns);  ///< The same, with the columns in between.
Complex reflections_as_matrix(const Complex& vectors, const Complex& factors);
Complex apply_reflections(const Complex& vectors, const Complex& factors, const Complex& c,
                          bool is_left, bool is_adjoint);

Arrays symmetric_eigen(const Complex& a, bool is_lower,
                       bool with_vectors);  ///< Vectors, values, status.
/// Values, U, V' and a status. The job is A for whole matrices, S for thin ones and N for none.
Arrays singular_values(const Complex& a, char job, bool divides_and_conquers);
Arrays eigen(const Complex& a, bool with_left,
             bool with_right);                      ///< Values, left and right vectors, status.
Arrays schur(const Complex& a, bool with_vectors);  ///< The form, vectors, values, status.
Arrays hessenberg(const Complex& a, int64_t low, int64_t high);  ///< The form, factors, status.
Arrays tridiagonal(const Complex& a,
                   bool is_lower);  ///< Reflections, two diagonals, factors, status.

}  // namespace isoform::formats::linear_algebra
