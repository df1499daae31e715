#pragma once

// Functions of single elements that frameworks have, as formulas over the ops that isoform has.

#include <span>
#include <string_view>

#include "formats/term.h"

namespace isoform::formats {

/// A function of one float.
struct SpecialFunction {
  std::string_view name;  ///< chlo's.
  Term (*formula)(Term);
  /// The narrowest type in which the formula is accurate enough.
  ElementType working_type = ElementType::F32;

  Term operator()(Term x) const;
};

std::span<const SpecialFunction> special_functions();
const SpecialFunction& special_function(std::string_view name);

// These take floats of one type.
/// Hurwitz's zeta function: the sum of (q + k)^-s from k = 0.
Term zeta(Term s, Term q);
Term polygamma(Term n, Term x);
Term copy_sign(Term magnitude, Term sign);
Term next_after(Term x, Term toward);
/// x * y + z, rounded once.
Term fused_multiply_add(Term x, Term y, Term z);
/// The same for types narrower than f64, without the op.
Term fma_in_double(Term x, Term y, Term z);
/// Exact at the powers of `base`.
Term logarithm(Term x, double base);
/// Rounds to the nearest value of a narrower format, which has no subnormals.
Term reduce_precision(Term x, int64_t exponent_bits, int64_t mantissa_bits);
/// Integers that order as IEEE 754's totalOrder orders `x`.
Term total_order_key(Term x);

/// The upper half of the full product of integers.
Term multiply_high(Term x, Term y);

/// Returns `x`, or refuses it.
Term require_float(Term x);

}  // namespace isoform::formats
