#pragma once

// Proves that one element, as a kernel computes it or a buffer holds it, is the program's.

#include "verify/plan/check.h"
#include "verify/plan/memory.h"
#include "verify/plan/unfold.h"

namespace isoform::verify {

/// What the check of a plan carries from step to step.
struct Progress {
  const codegen::Plan& plan;
  Numerics numerics;
  Meanings meanings;
  Memory memory;
};

/// An expression, with what its sources and its dimensions stand for.
struct Element {
  ir::Expr e;
  Sources sources;
  ir::Affines dims;
};

/// For the stores of one nest, which read and write these arrays.
class ElementProver {
 public:
  ElementProver(Progress& progress, const std::vector<ArrayId>& read,
                const std::vector<ArrayId>& written);

  /// Objects, with `what` as its subject, unless the two are equal throughout the region.
  std::set<Liberty> prove(const Element& actual, const Element& wanted, const Region& region,
                          std::string_view what);

 private:
  Progress& progress_;
  std::deque<Unfolder> unfolders_;  ///< In the order in which they are tried.
};

/// Objects unless the array is the whole tensor, in row-major order.
void demand_equal(ArrayId array, int tensor, Progress& progress, std::string_view what);
void demand_held(codegen::BufferId buffer, int tensor, Progress& progress,
                 std::string_view as_what);

}  // namespace isoform::verify
