#include "formats/fourier.h"

#include <bit>
#include <numbers>

#include "support/error.h"

namespace isoform::formats {
namespace {

/// A factor of the length up to this is one product with a matrix.
constexpr int64_t kLongestRadix = 32;
/// Bluestein's three longer transforms cost more than the matrix of a prime up to this.
constexpr int64_t kLongestPrime = 256;
constexpr int64_t kLongestTransform = 1 << 26;

Complex conjugate(const Complex& x) {
  return {x.real, x.imaginary ? std::optional(-*x.imaginary) : std::nullopt};
}

/// `times` multiplies two real parts.
Complex product(const Complex& x, const Complex& y, const auto& times) {
  const Term real = times(x.real, y.real), imaginary = times(x.real, y.imaginary.value());
  if (!x.imaginary) return {real, imaginary};
  return {real - times(*x.imaginary, *y.imaginary), imaginary + times(*x.imaginary, y.real)};
}

Complex operator*(const Complex& x, const Complex& y) {
  return product(x, y, [](Term a, Term b) { return a * b; });
}

/// exp(-2 pi i k / n) for each i64 k, in f64. Quarter turns come off first, so that they are exact.
Complex roots_of_unity(Term k, int64_t n) {
  k = k % n;
  const Term quarters = (k * 8 + n) / (2 * n);
  const Term angle = (k * 4 - quarters * n).to(ElementType::F64) * (std::numbers::pi / 2 / n);
  const Term cosine = angle.apply(ScalarOp::Cosine), sine = angle.apply(ScalarOp::Sine);
  const Term is_odd = (quarters & 1) == 1, is_opposite = (quarters & 2) == 2;
  return Complex{select(is_odd, 0 - sine, cosine), 0 - select(is_odd, cosine, sine)}.map(
      [&](Term part) { return select(is_opposite, 0 - part, part); });
}

Complex in_type_of(const Complex& x, const Complex& table) {
  return table.map([&](Term part) { return part.to(x.real.element()); });
}

/// The root to the power of the row times the column.
Complex table_for(const Complex& x, int64_t rows, int64_t columns, int64_t n) {
  return in_type_of(
      x, roots_of_unity(x.real.iota({rows, columns}, 0) * x.real.iota({rows, columns}, 1), n));
}

Complex by_matrix(const Complex& x, int64_t axis) {
  const int64_t n = x.real.size(axis);
  Ints labels = ir::range(0, x.real.rank());
  labels[axis] = -1;
  return product(x, table_for(x, n, n, n),
                 [&](Term a, Term matrix) { return dot(a, labels, matrix, {-1, axis}); });
}

/// The factor of n to take first, or 1 if it is a prime. Two that suffice are made alike.
int64_t radix_of(int64_t n) {
  for (int64_t radix = kLongestRadix; radix > 1; --radix) {
    if (n % radix == 0 && radix * radix <= n) return radix;
  }
  for (int64_t radix = kLongestRadix; radix * radix <= n; ++radix) {
    if (n % radix == 0) return radix;
  }
  return 1;
}

Complex swapped(const Complex& x) {
  return x.map([](Term part) { return part.move_axis(-1, -2); });
}

Complex cooley_tukey(const Complex& x, int64_t rows, int64_t columns) {
  const Complex matrix = x.map([&](Term part) { return part.split(-1, rows, columns); });
  const Complex along_rows = rows <= kLongestPrime ? by_matrix(matrix, x.real.rank() - 1)
                                                   : swapped(fourier(swapped(matrix)));
  const Complex both = fourier(along_rows * table_for(x, rows, columns, rows * columns));
  return swapped(both).map([](Term part) { return part.merge(-2); });
}

/// A convolution with a chirp, by transforms whose length is a power of two.
Complex bluestein(const Complex& x, int64_t n) {
  const auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
  const auto chirp_at = [&](Term k) { return roots_of_unity(k * k, 2 * n); };
  const Term k = x.real.iota({length}, 0);
  const Complex chirp = in_type_of(x, chirp_at(k.slice(0, 0, n)));
  const Complex filter = fourier(conjugate(chirp_at(minimum(k, length - k))));
  return with_length(
             inverse_fourier(fourier(with_length(x * chirp, length)) * in_type_of(x, filter)), n) *
         chirp;
}

}  // namespace

Complex with_length(const Complex& x, int64_t length) {
  return x.map([&](Term part) {
    const Affine own = part.extent(-1);
    return ir::decide(at_least(own, length)) ? part.slice(-1, 0, length)
                                             : part.pad(-1, 0, length - own, part.scalar(0));
  });
}

Complex fourier(const Complex& x) {
  const int64_t n = x.real.size(-1);
  if (n > kLongestTransform)
    fail("a transform has at most {} points, not {}", kLongestTransform, n);
  if (n <= 1) return x;
  const int64_t radix = n <= kLongestRadix ? 1 : radix_of(n);
  if (radix > 1) return cooley_tukey(x, radix, n / radix);
  return n <= kLongestPrime ? by_matrix(x, x.real.rank() - 1) : bluestein(x, n);
}

Complex inverse_fourier(const Complex& x) {
  return conjugate(fourier(conjugate(x))).map([&](Term part) { return part / x.real.size(-1); });
}

Term inverse_real_fourier(const Complex& half, int64_t length) {
  const Complex first = with_length(half, length / 2 + 1);
  const Complex mirrored = conjugate(first).map(
      [&](Term part) { return part.slice(-1, 1, (length + 1) / 2).reverse({part.axis(-1)}); });
  const auto joined = [](Term a, Term b) { return concatenate({a, b}, a.axis(-1)); };
  return inverse_fourier({joined(first.real, mirrored.real),
                          joined(first.imaginary_or_zero(), mirrored.imaginary_or_zero())})
      .real;
}

}  // namespace isoform::formats
