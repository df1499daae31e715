#pragma once

// Discrete Fourier transforms, as small products and twiddles that the optimizer sees through.

#include "formats/term.h"

namespace isoform::formats {

struct Complex {
  Term real;
  std::optional<Term> imaginary;  ///< Nothing if it is zero.

  Term imaginary_or_zero() const { return imaginary ? *imaginary : real.like(0.0); }
  /// The same linear function of both parts.
  Complex map(const auto& function) const {
    return {function(real), imaginary ? std::optional(function(*imaginary)) : std::nullopt};
  }
};

// These work along the last axis, in f32 or f64, and take O(n log n) steps at every length.

Complex fourier(const Complex& x);
/// Divides by the length.
Complex inverse_fourier(const Complex& x);
/// The real signal of this length whose spectrum starts with `half`.
Term inverse_real_fourier(const Complex& half, int64_t length);

/// Cut, or filled up with zeros.
Complex with_length(const Complex& x, int64_t length);

}  // namespace isoform::formats
