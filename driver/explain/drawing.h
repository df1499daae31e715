#pragma once

// A program as SVG. It is drawn as a commit log is, one op a row with its edges in a gutter, which
// stays readable and searchable at any depth.

#include <string>
#include <string_view>
#include <vector>

#include "extract/tensor/pricing.h"
#include "ir/program.h"

namespace isoform::driver {

/// One kernel call, and the ops fused into it.
struct FusedRegion {
  std::string name;
  double seconds = 0;
  ir::Values ops;
  std::vector<std::pair<std::string, double>> inner;  ///< The kernels of a loop or a branch.
};

/// Each op goes with the first call that needs it; others may compute it again.
std::vector<FusedRegion> fused_regions(const ir::Program& program, const extract::Pricing& pricing);

/// Splats, weights and what is computed from them are shown within the rows that use them.
ir::Values shown_ops(const ir::Program& program);

/// Each region becomes a coloured band.
std::string draw_program(const ir::Program& program, const std::vector<FusedRegion>& regions = {});

/// Text that stays text in HTML and SVG.
std::string escaped(std::string_view text);

}  // namespace isoform::driver
