#pragma once

// Cuts and splits a nest's loops until its guards are decided and its indices are linear: a stencil
// becomes an interior and borders, a concatenation its parts, a reshape the loops of both shapes.

#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Whether the nest sums products of two arrays' elements, and uses some of them more than once.
bool has_contraction(const Nest& nest);

/// One nest with the same stores: without loops of one point, and split where a whole number of
/// tiles removes a division. The loops of its reductions are treated likewise.
Nest straighten(Nest nest, const ir::Bounds& grid);

/// Nests that make the same stores between them. Guards and divisions stay where removing them
/// would take more code than it is worth. With `keep_contraction`, nothing is unrolled. Divisions
/// are then left alone, as are guards that depend on a reduction's index or are in a piece with no
/// contraction.
std::vector<Nest> cut_into_pieces(const Nest& nest, const ir::Bounds& grid, bool keep_contraction);

/// Cuts the loops that a contraction's factors divide unevenly, as where a last panel is not full.
std::vector<Nest> cut_off_remainders(const Nest& nest, const ir::Bounds& grid);

/// Joins neighbouring loops that every index walks as one, in reductions too. The batch loops of
/// a product may be kept apart, since a group needs its stages' leading loops to be alike.
Nest merge_loops(Nest nest, const ir::Bounds& grid, bool keep_batches = false);
/// Joins and splits leading loops toward these sizes, for as long as it can.
Nest with_leading_loops_like(Nest nest, const ir::Ints& sizes);

/// Writes out the reductions over small windows.
Nest unroll_windows(Nest nest, const ir::Bounds& grid, bool has_fma);

}  // namespace isoform::codegen
