#pragma once

#include <cstdint>

namespace isoform {

/// An I1 takes one byte, which holds 0 or 1. C64 and C128 are complex: pairs of F32 and of F64.
/// Only the arguments and results of a program that was read have those.
enum class ElementType : uint8_t {
  I1,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128
};

/// What rewriting may change about floats: docs/numerics.md.
enum class Numerics : uint8_t { Strict, Relaxed };

/// The MLIR in which a program is printed. Linalg includes tensor, arith, math and scf.
enum class Dialect : uint8_t { StableHlo, Linalg };

/// What became of a claim: docs/proofs.md.
enum class Verdict : uint8_t { Proved, Refuted, Unknown };

}  // namespace isoform
