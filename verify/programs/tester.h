#pragma once
// Looks for arguments on which the interpreter tells two programs apart.

#include <array>
#include <optional>
#include <string>

#include "verify/programs/test_data.h"

namespace isoform::verify {

struct Difference {
  Tensors arguments;
  size_t result;
  ir::Ints index;
  ir::Scalar first, second;
};

/// Arguments on which one program is far less accurate than the other.
struct LostDigits {
  Tensors arguments;
  bool is_first;  ///< The one that loses them.
  double error, other_error;
};

/// Under relaxed numerics, a difference counts only if rounding cannot explain it: it stays when
/// both programs run in f64, and is well above what noise in the last places does to either.
class Tester {
 public:
  /// The programs have one signature, and must outlive it. Each search takes about `work`.
  Tester(const ir::Program& first, const ir::Program& second, int64_t work,
         std::vector<ir::ValueRange> assumed = {});

  std::optional<Difference> on_plain_data(Numerics numerics);
  std::optional<Difference> on_special_data(Numerics numerics, const std::vector<Hint>& hints = {});
  /// For programs that are equal over the reals.
  std::optional<LostDigits> find_lost_digits() const;

  /// Those in which both programs gave results.
  int trials() const { return trials_; }

 private:
  uint32_t affordable(uint32_t least, uint32_t most) const;
  std::optional<Difference> attempt(Tensors arguments, Numerics numerics);

  std::array<const ir::Program*, 2> programs_;
  TestData data_;
  int64_t budget_, work_;  ///< For a search, and of one trial.
  int trials_ = 0;
  int stalls_ = 0;  ///< Trials in which a loop may not have ended, which take longest.
};

}  // namespace isoform::verify
