#pragma once

#include <unordered_map>

#include "extract/tensor/pricing.h"
#include "ir/alternatives.h"

namespace isoform::extract {

/// The predicted seconds of single ops, such that they can be added up.
class Prices {
 public:
  Prices(const ir::Alternatives& alternatives, const Pricing& pricing);

  /// Of a node of class `c`, where each op is taken on its own. It obeys a price of the user's.
  double alone(ir::Value c, const ir::Node& node);
  /// Of a node that shares a linalg.generic with those that `is_fused` marks, by class.
  double in_generic(ir::Value c, const ir::Node& node, const std::vector<bool>& is_fused);
  /// Of an op that reads its operands from memory and writes its result there.
  double stored(const ir::Node& node);
  /// Of an op in its user's loops. It pays for reading weights, but not its other operands.
  double fused(const ir::Node& node);
  /// Of measuring the operands and the result of a sum, to check that it is stable.
  double measured(const ir::Node& node) const;
  /// Of an op on weights alone. It runs at compile time, so its price only breaks ties.
  double folded(const ir::Node& node) const;
  /// Of a kernel that writes the class to memory.
  double store(ir::Value c) const;

  /// Whether the op needs this operand in memory, as when it reads each element many times.
  bool needs_stored(const ir::Node& node, int operand) const;

 private:
  /// What an op's definition asks for.
  struct Demand {
    double seconds = 0;         ///< Of its arithmetic, and of reading out of order.
    std::vector<double> reads;  ///< How many elements of each operand, over the number that it has.
  };

  const ir::Type& type(ir::Value c) const { return alternatives_.classes[c].type; }
  bool is_weight(ir::Value c) const { return alternatives_.classes[c].depends_only_on_weights; }

  void measure_weights();
  std::optional<int64_t> least_nibble(ir::Value c) const;  ///< Only blocks are kept so.
  /// An operand that is planned as the values of this class would be.
  ir::Value stand_in(ir::Builder& b, ir::Value c) const;
  double transfer(double bytes) const;
  double read(ir::Value c) const;
  uint64_t key_of(const ir::Node& node) const;
  const Demand& demand(const ir::Node& node) const;
  double planned(const ir::Node& node);
  double as_one_op(const ir::Node& node) const;
  double printed_ops(const ir::Node& node) const;
  double built_in(ir::Value c, const ir::Node& node);

  const ir::Alternatives& alternatives_;
  Pricing pricing_;  ///< Without its own price, which is here.
  std::function<double(const Quote&)> own_price_;
  std::vector<ElementType> held_as_;    ///< Of each class, in memory.
  std::vector<double> distinct_bytes_;  ///< Of each class; fewer for a broadcast weight.
  double weight_bytes_ = 0;             ///< That the input reads in a call.
  std::unordered_map<uint64_t, double> planned_;
  mutable std::unordered_map<uint64_t, Demand> demands_;
};

}  // namespace isoform::extract
