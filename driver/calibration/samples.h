#pragma once

// Small programs of many kinds and sizes, to fit the cost model to and to test it on.

#include <string>
#include <vector>

#include "ir/builder.h"

namespace isoform::driver {

/// A Builder that also draws sizes. The same seed gives the same draws everywhere.
class SampleBuilder : public ir::Builder {
 public:
  explicit SampleBuilder(uint64_t seed) : state_(seed) {}

  /// From 0 to count - 1.
  int64_t below(int64_t count);
  /// Each order of magnitude is as likely as another. Half are multiples of 8, as real sizes are.
  int64_t extent(int64_t least, int64_t most);

  ir::Value input(ir::Ints shape, ElementType element = ElementType::F32);
  ir::Value weight(ir::Ints shape);
  ir::Value matmul(ir::Value a, ir::Value b);
  /// The other operand is broadcast along the last axes, as in NumPy.
  ir::Value combine(ir::ScalarOp op, ir::Value x, ir::Value other);

 private:
  uint64_t state_;
};

struct Sample {
  std::string kind;
  ir::Program program;
};

/// The kinds take turns.
std::vector<Sample> sample_programs(uint64_t seed, int count);

}  // namespace isoform::driver
