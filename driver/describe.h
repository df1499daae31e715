#pragma once

// Ops and regions as the public interface shows them to a back end.

#include <optional>

#include "ir/program.h"
#include "isoform/backend.h"

namespace isoform::driver {

/// Those that the public interface can hold: no maps, tensors or bodies.
std::map<std::string, OpAttribute> plain_attributes(const ir::Node& node);

/// Nothing for an op with an attribute that the public interface cannot show.
std::optional<Operation> describe_op(const ir::Program& program, ir::Value v);

/// A splat is filled in, since the back end may have no broadcast.
Region describe_region(const ir::Program& outlined, int threads);

}  // namespace isoform::driver
