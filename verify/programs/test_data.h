#pragma once
// Arguments on which to try programs. The same trial always gives the same ones.

#include <vector>

#include "ir/step.h"

namespace isoform::verify {

using Tensors = std::vector<ir::Tensor>;
/// Elements that some arguments are to hold, by the argument's position.
using Hint = std::vector<std::pair<int, ir::Scalar>>;

/// The nearest value within the range.
ir::Scalar confined(ir::Scalar value, const ir::ValueRange& range);

class TestData {
 public:
  /// The first plain trials.
  enum Trial : uint8_t { kWhole, kNormal, kPositive };

  /// For programs with the same arguments. Their constants and sizes are among the data.
  explicit TestData(std::initializer_list<const ir::Program*> programs,
                    std::vector<ir::ValueRange> assumed = {});

  /// Finite, and of moderate size.
  Tensors plain(uint32_t trial) const;
  /// With infinities, NaN and the ends of each type.
  Tensors special(uint32_t trial) const;
  /// Such as loses digits: see HardData.
  Tensors hard(uint32_t recipe, uint32_t noise) const;
  Tensors hinted(const Hint& hint) const;

 private:
  std::vector<ir::Scalar> landmarks(ElementType type, bool only_moderate) const;
  Tensors within_ranges(Tensors arguments) const;

  std::vector<ir::Type> types_;
  std::vector<ir::ValueRange> assumed_;
  std::vector<ir::Scalar> constants_;
  int64_t longest_axis_ = 1;
};

}  // namespace isoform::verify
