#pragma once

// The cost model. Every choice of the planner and of extraction is priced in these terms.

#include <optional>
#include <span>

#include "ir/expr.h"
#include "ir/target.h"

namespace isoform::codegen {

/// What a stretch of code asks of one core.
struct Work {
  double fmas = 0;
  double operations = 0;
  double accesses = 0;
  double waits = 0;     ///< For the result of the instruction before.
  double l2_bytes = 0;  ///< That it reads again and again, from beyond the first level.

  double instructions() const { return fmas + operations + accesses; }
  Work& operator+=(const Work& more);
  friend Work operator+(Work a, const Work& b) { return a += b; }
  friend Work operator*(double times, const Work& work);
};

/// The kinds of work overlap, so this is a little more than the slowest takes.
double seconds(const Work& work, const ir::Rates& rates);

/// Computing and the traffic of whole arrays overlap too, but less.
double overlapped(double compute_seconds, double traffic_seconds);

/// To read a byte, if so many others are touched between two reads of it.
double seconds_a_byte(double working_set, const ir::Target& target);
/// A line that is written is fetched first and written back later.
inline constexpr double kWrittenByte = 1.5;
/// An array was written this many of a kernel's own footprints before the kernel reads it.
inline constexpr double kNeighbours = 4;

/// The longest stride at which the caches and their prefetchers still serve a loop well.
inline constexpr int64_t kCloseBytes = 512;

/// To write elements to memory and read as many.
double copy_seconds(ElementType type, double count, bool transposes, const ir::Target& target);

/// The instructions that one application takes, on a vector of the target's width.
double instructions(ir::ScalarOp op, ElementType type);
/// Likewise to load or store `width` lanes, `stride` elements apart; or anywhere, without a stride.
double access_instructions(std::optional<int64_t> stride, int width);
/// Likewise for each vector of a block that is transposed in registers.
inline constexpr double kTransposedAccess = 3;
/// Of one vector of a subexpression along `dim`, its arguments aside.
Work vector_work(const ir::Expr& e, int dim, int width);
/// Of a Reduce, for each vector of terms that it takes in.
Work term_work(const ir::Expr& reduction);

/// For each point of a box, before its loops are chosen: with full vectors along `dim`, and without
/// the plain loads and stores that fusion may spare.
Work least_work(std::span<const ir::Expr> elements, int dim, const ir::Target& target);

}  // namespace isoform::codegen
