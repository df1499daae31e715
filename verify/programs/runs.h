#pragma once
// The interpreter on made-up arguments, where a loop may never end and an assertion may fail.

#include <functional>
#include <optional>

#include "ir/interpreter.h"
#include "verify/programs/test_data.h"

namespace isoform::verify {

/// About how many operations on elements one run takes, with each loop's body counted a few times.
int64_t work_of(const ir::Program& program);

/// The visible results that `run` gives for `program`. Nothing if an assertion fails, or if it
/// takes far more steps than the program's size explains.
std::optional<Tensors> bounded_run(const ir::Program& program, const std::function<Tensors()>& run);

/// Moves each element that may have been rounded by up to `places` units in the last place. How
/// far the results then move tells how much of them is rounding.
ir::Observer rounding_noise(const ir::Program& program, uint32_t seed,
                            const std::function<int(ElementType)>& places);

}  // namespace isoform::verify
