#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/element_type.h"

namespace isoform::ir {

/// One core's speeds. Instructions work on whole vectors, or on scalars at the same rate.
struct Rates {
  double operations = 8e9;           ///< Arithmetic instructions a second.
  double fmas = 6e9;                 ///< Multiply-adds a second, in a register tile.
  double accesses = 6e9;             ///< Loads and stores a second.
  double latency_seconds = 1.33e-9;  ///< Until the result of a multiply-add can be used.
  double l2_bytes = 96e9;            ///< Bytes a second, read or written.
  double l3_bytes = 64e9;
  double memory_bytes = 20e9;
  double kernel_seconds = 5e-9;  ///< To enter a kernel.
  double fork_seconds = 8e-6;    ///< To hand a kernel to other threads and wait for them.
};

/// The values that a factor of a DotInstruction may have.
struct DotOperand {
  int64_t low = 0, high = 0;

  /// Of an integer type. One of 64 bits counts as 32, which no instruction takes either.
  static DotOperand any(ElementType type);
  bool fits(ElementType type) const;
  int64_t magnitude() const { return std::max(-low, high); }
};

/// An instruction that adds to each i32 lane the products of as many narrow elements as fill it.
struct DotInstruction {
  ElementType a, b;
  double cost = 1;         ///< In multiply-adds.
  bool saturates = false;  ///< Where two neighbouring products add up to more than an i16.

  int terms() const { return byte_size(ElementType::I32) / byte_size(a); }
  bool takes(DotOperand first, DotOperand second) const;
};

/// The machine that code is planned for. The defaults describe a typical one with AVX2.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features;  ///< LLVM's list: "+avx2,+fma".
  int vector_bytes = 32;
  int vector_registers = 16;
  bool has_fma = true;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 16 << 20;
  int threads = 1;
  Rates rates;
  std::vector<DotInstruction> dots;

  int lanes(ElementType type) const { return std::max(vector_bytes / byte_size(type), 1); }
  /// One that takes so many terms of these types, in either order. Null if there is none.
  const DotInstruction* dot_for(DotOperand x, DotOperand y, int64_t terms) const;
  /// The widths of the two register tiles that suit so many columns, the better one first.
  std::array<int64_t, 2> panel_widths(ElementType sum, int64_t columns) const;
};

}  // namespace isoform::ir
