#pragma once

// What holds of a kernel whatever its arguments are: it stays in bounds, its threads take each
// point once, and no point reads what another may be writing.

#include <functional>
#include <set>
#include <span>
#include <vector>

#include "codegen/plan/plan.h"
#include "verify/plan/footprint.h"
#include "verify/plan/region.h"

namespace isoform::verify {

enum class Use : uint8_t {
  Read,
  Written,  ///< What is read of it was written earlier, at the same point of the grid.
  InPlace,  ///< An element is read only at the point that writes it.
};

/// How the kernel uses each parameter.
std::vector<Use> uses_in(const codegen::Kernel& kernel);

void prove_safe(const codegen::Kernel& kernel, const std::vector<Use>& uses);

/// Visits each distinct subexpression of some stores.
void for_each_part(std::span<const codegen::Store> stores,
                   const std::function<void(const ir::Expr&)>& visit);
/// The parameters that some stores read.
std::set<int> sources_in(std::span<const codegen::Store> stores);

/// The grid's dimensions, and then loops of this shape.
Region region_of(const codegen::Kernel& kernel, const ir::Ints& shape);

/// Holds at each live point of a nest, and at each that is run besides, over the grid's dimensions
/// and then its own.
ir::Guard points_run(const codegen::Kernel& kernel, const codegen::Nest& nest);

/// Adds each value that `position` takes in all the grid's points and the nest's.
void add_positions(Footprint& footprint, const ir::Affine& position, const codegen::Kernel& kernel,
                   const ir::Ints& shape);

/// Objects unless the shares take each of so many rounds once. If only a call knows
/// how many of them are live, it must be so for any number.
void demand_partition(const codegen::Division& division, int shares, int64_t rounds, bool is_open);

}  // namespace isoform::verify
