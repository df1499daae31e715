#pragma once

#include <functional>

#include "ir/program.h"
#include "ir/target.h"

namespace isoform::extract {

/// Who will run the extracted program.
enum class Audience : uint8_t {
  OwnKernels,  ///< isoform's code generator: what it fuses is not stored.
  StableHlo,   ///< Every op is priced as stored. Arithmetic on weights is left to be folded.
  Linalg,      ///< Likewise, but for what shares a generic. Nothing is folded.
};

/// One op, as it is put to a price of the user's own.
struct Quote {
  const ir::Node& node;
  std::vector<ir::Type> operands;
  bool depends_only_on_weights;
  double seconds;  ///< The built-in price.
};

struct Pricing {
  Audience audience = Audience::OwnKernels;
  ir::Target target;
  Numerics numerics = Numerics::Relaxed;
  bool checks_premises = true;
  /// If set, a program costs the sum of this over its ops.
  std::function<double(const Quote&)> own_price;
};

/// The predicted seconds of one call, or its own price.
double predict(const ir::Program& program, const Pricing& pricing);

}  // namespace isoform::extract
