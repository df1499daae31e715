#pragma once
// How far a form of a program is from the truth. Proofs hold over the reals and cannot tell.

#include <span>
#include <vector>

#include "ir/program.h"

namespace isoform::verify {

/// The results with every float held in f64. A conversion that the program asks for still rounds.
std::vector<ir::Tensor> true_results(const ir::Program& program,
                                     std::span<const ir::Tensor> arguments);

/// The largest error beside the largest magnitude of the truth, over any number of tensors.
class Deviation {
 public:
  /// An infinity must be matched, and where the truth is NaN anything will do.
  void add(const ir::Tensor& got, const ir::Tensor& truth);

  double relative() const { return error_ == 0 ? 0 : error_ / magnitude_; }
  /// Whether this is over 16 times as large, beyond a few units in the last place.
  bool is_far_above(const Deviation& other) const;

 private:
  double error_ = 0, magnitude_ = 0;
  double last_place_ = 0;  ///< Relative, in the coarsest type that was added.
};

}  // namespace isoform::verify
