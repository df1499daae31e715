#pragma once
// A few numbers for each value of a program, which agree where the values do.

#include <array>
#include <vector>

#include "ir/program.h"

namespace isoform::verify {

/// Sums of the elements with random weights, on random arguments.
class Fingerprint {
 public:
  void add(const ir::Tensor& value);
  /// Up to rounding. It decides only which proofs are tried.
  bool resembles(const Fingerprint& other) const;

 private:
  std::array<double, 4> sums_{};
  double squares_ = 0, tolerance_ = 0;
  uint64_t places_not_finite_ = 0;
  uint64_t runs_ = 0;
};

std::vector<Fingerprint> fingerprints(const ir::Program& program);

}  // namespace isoform::verify
