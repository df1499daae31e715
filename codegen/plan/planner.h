#pragma once

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Takes time linear in the program, and reads no large constant.
Plan make_plan(const ir::Program& program, const ir::Target& target, Numerics numerics,
               Purpose purpose = Purpose::Compile);

}  // namespace isoform::codegen
