#pragma once

#include "codegen/plan/estimate.h"

namespace isoform::extract {

/// Who will run the extracted program.
enum class Audience : uint8_t {
  OwnKernels,     ///< isoform's code generator: what it fuses is not stored.
  OtherCompiler,  ///< Unknown, so every op is priced as stored, and fewer ops win a tie.
};

struct Pricing {
  Audience audience = Audience::OwnKernels;
  ir::Target target;
  Numerics numerics = Numerics::Relaxed;
  codegen::Rates rates;
  bool checks_premises = true;
};

/// The predicted seconds of one call.
double predict(const ir::Program& program, const Pricing& pricing);

}  // namespace isoform::extract
