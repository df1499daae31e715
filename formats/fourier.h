#pragma once

// Discrete Fourier transforms, as small products and twiddles that the optimizer sees through.

#include "formats/complex.h"

namespace isoform::formats {

// These work along an axis, by default the last, in f32 or f64, and take O(n log n) steps at every
// length.

Complex fourier(const Complex& x, int64_t axis = -1);
/// Divides by the length.
Complex inverse_fourier(const Complex& x, int64_t axis = -1);
/// The first n / 2 + 1 terms, from which the others follow.
Complex real_fourier(Term x);
/// The real signal of this length whose spectrum starts with `half`.
Term inverse_real_fourier(const Complex& half, int64_t length);

/// Cut, or filled up with zeros.
Complex with_length(const Complex& x, int64_t length);

}  // namespace isoform::formats
