#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/step.h"
#include "verify/tensor/claim.h"

namespace isoform::verify {

/// Looks for arguments within `assumed` on which the interpreter gives the two results of `claim`
/// different values, and describes them. A suspect's sources are the claim's arguments, and its
/// dimensions the results'.
std::optional<std::string> find_counterexample(const ir::Program& claim,
                                               const std::vector<ir::ValueRange>& assumed,
                                               Numerics numerics,
                                               const std::vector<Suspect>& suspects);

/// Its type and elements: "f32[2] [1, 2]".
std::string tensor_text(const ir::Tensor& tensor);

/// The expression that computes `v`, with its arguments by name: "pad(x, v, [1], [0], [0])".
std::string spell(const ir::Program& program, ir::Value v);

}  // namespace isoform::verify
