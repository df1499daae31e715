#include "formats/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "support/error.h"

namespace isoform::formats {
namespace {

/// A length up to this is one product with a matrix.
constexpr int64_t kLongestMatrix = 16;
/// A stage's arithmetic grows with its radix, and the passes over memory fall.
constexpr int64_t kRadix = 8;
/// So many signals side by side fill vectors, and their stages stay in the cache.
constexpr int64_t kNarrowest = 8, kWidest = 32;
/// Beyond this, the matrices of a last stage would crowd the signals out of the cache.
constexpr int64_t kLongestInStages = 1024;
/// Bluestein's three longer transforms cost more than the matrix of a prime up to this.
constexpr int64_t kLongestPrime = 256;
/// From here on a real signal is transformed as a complex one of half its length.
constexpr int64_t kLeastHalved = 64;
constexpr int64_t kLongestTransform = 1 << 26;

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

Complex in_type_of(const Complex& x, const Complex& table) { return table.to(x.real.element()); }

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

/// The factors of n, in descending order: its primes, the small ones joined up to kRadix.
Ints radices_of(int64_t n) {
  Ints radices;
  while (n > 1) {
    int64_t radix = n == 2 * kRadix ? kRadix / 2 : kRadix;
    while (radix > 1 && n % radix != 0) --radix;
    if (radix == 1) {
      for (radix = kRadix; n % radix != 0;) radix = radix * radix > n ? n : radix + 1;
    }
    radices.push_back(radix);
    n /= radix;
  }
  std::ranges::sort(radices, std::greater());
  return radices;
}

/// The greatest divisor of n up to a limit.
int64_t divisor_up_to(int64_t n, int64_t limit) {
  while (n % limit != 0) --limit;
  return limit;
}

/// Stockham's stages on [..., n, width]. Each is one real product for each frequency so far, whose
/// matrix holds the twiddles too.
Complex in_stages(const Complex& x) {
  const int64_t batch = x.real.rank() - 2, n = x.real.size(-2), width = x.real.size(-1);
  const Affines outer = x.real.extents(0, batch);
  Term state = x.imaginary ? stack({x.real, *x.imaginary}, batch) : x.real.unsqueeze(batch);
  int64_t done = 1, parts = state.size(batch);
  for (const int64_t radix : radices_of(n)) {
    const auto index = [&](int64_t axis) { return x.real.iota({done, radix, radix}, axis); };
    const Complex roots =
        in_type_of(x, roots_of_unity((index(0) + index(1) * done) * index(2), done * radix));
    const Term real = roots.real, imaginary = roots.imaginary_or_zero();
    const Term matrices =
        stack({concatenate({real, 0 - imaginary}, 2), concatenate({imaginary, real}, 2)}, 2)
            .slice(3, 0, parts * radix);
    state = state.reshape(ir::join(outer, {done, parts * radix, n / done / radix * width}));
    state = dot(matrices, {batch + 1, batch, batch + 2, -1}, state,
                ir::join(ir::range(0, batch), {batch + 1, -1, batch + 3}));
    done *= radix;
    parts = 2;
  }
  state = state.reshape(ir::join(outer, {n, 2, width}));
  return {state.at(-2, 0), state.at(-2, 1)};
}

Complex moved(const Complex& x, int64_t from, int64_t to) {
  return x.map([&](Term part) { return part.move_axis(from, to); });
}

/// Transforms many signals side by side: along the axes after this one, or else before it. Nothing
/// if there are too few.
std::optional<Complex> side_by_side(const Complex& x, int64_t axis) {
  const Affines shape = x.real.extents();
  const Affine after = ir::product(x.real.extents(axis + 1, x.real.rank()));
  int64_t first = axis;
  while (first > 0 && shape[first - 1].is_constant()) --first;
  const int64_t before = ir::product(x.real.sizes(first, axis));
  if (after.is_open() || before * after.constant() < kNarrowest) return std::nullopt;
  const auto reshaped = [](const Complex& z, const Affines& to) {
    return z.map([&](Term part) { return part.reshape(to); });
  };
  if (after.constant() >= kNarrowest)
    return reshaped(in_stages(reshaped(x, ir::join(x.real.extents(0, axis + 1), {after}))), shape);
  const int64_t few = divisor_up_to(before, kWidest), width = few < kNarrowest ? before : few;
  const Affines outer = ir::join(x.real.extents(0, first), {before / width});
  const Complex turned = moved(reshaped(x, ir::join(outer, {width, shape[axis], after})), -3, -1);
  const Complex columns = in_stages(turned.map([](Term part) { return part.merge(-2); }));
  return reshaped(moved(reshaped(columns, turned.real.extents()), -1, -3), shape);
}

Complex cooley_tukey(const Complex& x, int64_t axis, int64_t rows, int64_t columns) {
  const Complex matrix =
      fourier(x.map([&](Term part) { return part.split(axis, rows, columns); }), axis);
  const Complex twiddles = table_for(x, rows, columns, rows * columns).map([&](Term part) {
    return part.broadcast(matrix.real.extents(), {axis, axis + 1});
  });
  return moved(fourier(matrix * twiddles, axis + 1), axis + 1, axis).map([&](Term part) {
    return part.merge(axis);
  });
}

/// The roots that join the transforms of a real signal's even and odd samples.
Complex half_turns(const Complex& x, int64_t count, int64_t length) {
  return in_type_of(x, roots_of_unity(x.real.iota({count}, 0), length));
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

/// The first term of a real signal's spectrum is real, and so is the middle one.
Complex with_real_ends(const Complex& half, int64_t length) {
  if (!half.imaginary) return half;
  const int64_t last = half.real.rank() - 1, end = std::max<int64_t>((length + 1) / 2, 1);
  return {
      half.real,
      half.imaginary->slice(last, 1, end).pad(last, 1, length / 2 + 1 - end, half.real.scalar(0))};
}

/// Undoes real_fourier.
Term inverse_by_halves(const Complex& whole, int64_t length) {
  const int64_t half = length / 2, last = whole.real.rank() - 1;
  const Complex x = with_length(whole, half);
  const Complex mirror = conjugate(
      whole.map([&](Term part) { return part.slice(last, 1, half + 1).reverse({last}); }));
  const Complex odd = (x - mirror) * conjugate(half_turns(x, half, length));
  const Complex z =
      conjugate(fourier(conjugate(x + mirror + Complex{-odd.imaginary_or_zero(), odd.real})));
  return z.map([&](Term part) { return part / static_cast<double>(length); }).pairs().merge(last);
}

}  // namespace

Complex with_length(const Complex& x, int64_t length) {
  return x.map([&](Term part) {
    const Affine own = part.extent(-1);
    return ir::decide(at_least(own, length)) ? part.slice(-1, 0, length)
                                             : part.pad(-1, 0, length - own, part.scalar(0));
  });
}

Complex fourier(const Complex& x, int64_t axis) {
  axis = x.real.axis(axis);
  const int64_t n = x.real.size(axis);
  if (n > kLongestTransform)
    fail("a transform has at most {} points, not {}", kLongestTransform, n);
  if (n <= 1 || x.real.is_empty()) return x;
  if (n <= kLongestMatrix) return by_matrix(x, axis);
  const int64_t rows = divisor_up_to(n, static_cast<int64_t>(std::sqrt(n)));
  if (n <= kLongestInStages && rows > 1 && radices_of(n)[0] <= kLongestPrime) {
    if (const std::optional<Complex> result = side_by_side(x, axis)) return *result;
  }
  if (rows > 1) return cooley_tukey(x, axis, rows, n / rows);
  return n <= kLongestPrime ? by_matrix(x, axis)
                            : moved(bluestein(moved(x, axis, -1), n), -1, axis);
}

// Conjugates would serve too, but would leave -0 as the imaginary part of a real signal.
Complex inverse_fourier(const Complex& x, int64_t axis) {
  return exchanged(fourier(exchanged(x), axis)).map([&](Term part) {
    return part / x.real.size(axis);
  });
}

// The even and the odd samples are the parts of one complex signal of half the length.
Complex real_fourier(Term x) {
  const int64_t n = x.size(-1), half = n / 2, last = x.rank() - 1;
  if (n % 2 == 1 || n < kLeastHalved) return with_real_ends(with_length(fourier({x}), half + 1), n);
  const Complex z = fourier(Complex::of_pairs(x.split(last, half, 2))).map([&](Term part) {
    return concatenate({part, part.slice(last, 0, 1)}, last);
  });
  const Complex mirror = conjugate(z.map([&](Term part) { return part.reverse({last}); }));
  const Complex odd = (z - mirror) * half_turns(z, half + 1, n);
  return (z + mirror + Complex{odd.imaginary_or_zero(), -odd.real}).map([](Term part) {
    return part * 0.5;
  });
}

Term inverse_real_fourier(const Complex& half, int64_t length) {
  const Complex first = with_real_ends(with_length(half, length / 2 + 1), length);
  if (length % 2 == 0 && length >= kLeastHalved) return inverse_by_halves(first, length);
  const Complex mirrored = conjugate(first).map(
      [&](Term part) { return part.slice(-1, 1, (length + 1) / 2).reverse({part.axis(-1)}); });
  const auto joined = [](Term a, Term b) { return concatenate({a, b}, a.axis(-1)); };
  return inverse_fourier({joined(first.real, mirrored.real),
                          joined(first.imaginary_or_zero(), mirrored.imaginary_or_zero())})
      .real;
}

}  // namespace isoform::formats
