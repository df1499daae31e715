#pragma once

// Interval analysis. Proofs assume what it says, so it is kept small and errs on the wide side.

#include <functional>
#include <optional>
#include <span>

#include "ir/control/loop.h"
#include "ir/step.h"
#include "ir/surroundings.h"

namespace isoform::rules {

struct RangedOperand {
  const ir::Type* type;
  ir::ValueRange range;
};

ir::ValueRange range_of(const ir::Tensor& constant);

/// Holds every element of the op's result. Narrower operands never give a wider result.
ir::ValueRange result_range(const ir::OpDef& op, const ir::Attributes& attrs, const ir::Type& type,
                            std::span<const RangedOperand> operands);

/// Works ranges out on demand, since that means reading the weights.
class ProgramRanges {
 public:
  using Reader = std::function<ir::ValueRange(const ir::Tensor&)>;

  ProgramRanges(const ir::Program& program, const ir::Surroundings& surroundings,
                Reader range_of_constant = range_of);
  ir::ValueRange of(ir::Value wanted);

  /// What a loop or a branch of the program tells its bodies; a loop's condition aside.
  ir::Surroundings inside(const ir::Node& control);

 private:
  const ir::Program& program_;
  Reader range_of_constant_;
  std::vector<std::optional<ir::ValueRange>> ranges_;
};

/// Its low end, if it has no more than 16 whole numbers, which all fit a byte.
std::optional<int64_t> least_nibble(const ir::ValueRange& range);

/// The levels of a weight that was quantized to seven bits.
ir::ValueRange seven_bits(ElementType type);

bool range_contains(const ir::ValueRange& outer, const ir::ValueRange& inner);

/// The values that compare as lying between two bounds, so both zeros or neither. Nothing if there
/// are none.
std::optional<ir::ValueRange> range_between(ir::Scalar low, ir::Scalar high, bool may_be_nan);
/// What is left of `known` where `required` holds too. Nothing if no number is.
std::optional<ir::ValueRange> intersection(const ir::ValueRange& known,
                                           const ir::ValueRange& required);

}  // namespace isoform::rules
