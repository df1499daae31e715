#pragma once

// What an explanation begins with, as a page and as text.

#include "driver/explain/changes.h"
#include "driver/explain/drawing.h"

namespace isoform::driver {

/// Kernels that are alike, and their predicted seconds together.
struct KernelGroup {
  std::string name, detail, source;
  double seconds = 0;
  int count = 0;
};

struct Answer {
  std::vector<Change> changes;       ///< The few that matter.
  std::vector<std::string> notes;    ///< Sentences on moves, on the other changes and on checks.
  std::vector<KernelGroup> kernels;  ///< The slowest few.
  double kernel_seconds = 0;         ///< Of them all.
};

Answer answer_of(const Outcome& outcome, const std::vector<FusedRegion>& regions);

/// "Saves 3 ms at model.py:12", and the like.
std::string headline_of(const Change& change, const Outcome& outcome);
/// Its types and its rules.
std::string footnote_of(const Change& change);

}  // namespace isoform::driver
