#pragma once

// Factorizations of real matrices, a column a step, with LAPACK's conventions. The last two axes
// are a matrix. Small ones are written out, and each step then works on the whole batch at once.

#include "formats/term.h"

namespace isoform::formats {

inline constexpr int64_t kMostUnrolledColumns = 16;

/// The lower triangle becomes the factor. Then an i32 status: the first column, from 1, that has no
/// positive pivot.
Terms cholesky_by_columns(Term a);
/// L and U in one matrix, the i32 rows that were swapped in, and the first column with a zero
/// pivot.
Terms lu_by_columns(Term a);
/// The x for which a x = b, reading one triangle of `a`.
Term substitution(Term a, Term b, bool is_lower, bool has_unit_diagonal);
/// R above Householder's vectors, and their factors.
Terms qr_by_columns(Term a);
/// The first columns of the product of those reflections.
Term product_of_reflections(Term vectors, Term factors);

}  // namespace isoform::formats
