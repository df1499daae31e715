#pragma once

#include <functional>

#include "ir/builder.h"
#include "ir/narrowing.h"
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
  /// Lays out the operands of a program's contractions, as they would be before it is planned.
  std::function<ir::Program(const ir::Program&)> lay_out;
  std::shared_ptr<ir::Narrowing> narrowing = std::make_shared<ir::Narrowing>();
};

/// Stands for any weight of this type whose elements fit `narrowest`, and takes no memory.
ir::Value some_weight(ir::Builder& b, const ir::Type& type, ElementType narrowest);

/// The predicted seconds of one call, or its own price.
double predict(const ir::Program& program, const Pricing& pricing);

/// The program as our own kernels would run it.
ir::Program laid_out(const ir::Program& program, const Pricing& pricing);

}  // namespace isoform::extract
