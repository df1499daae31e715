#pragma once

#include <span>
#include <vector>

#include "ir/program.h"

namespace isoform::ir {

/// The reference: evaluates each op's definition as written, with sums in row-major order.
std::vector<Tensor> interpret(const Program& program, std::span<const Tensor> arguments);

/// Every element of a definition whose Reads name `sources`.
Tensor interpret(const Expr& definition, const Ints& shape, std::span<const Tensor> sources);

}  // namespace isoform::ir
