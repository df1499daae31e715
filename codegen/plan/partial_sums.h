#pragma once

#include <optional>
#include <vector>

#include "codegen/plan/stage.h"

namespace isoform::codegen {

/// A stage that reduces blocks of the nest's terms, after which the nest, now changed, reduces the
/// blocks. It is made where the nest would walk down the columns of a large array, or has too few
/// points to divide among threads. Its buffers are appended to `buffers`.
std::optional<Stage> split_off_partial_sums(Nest& nest, std::vector<Buffer>& buffers,
                                            const ir::Target& target, Purpose purpose);

}  // namespace isoform::codegen
