#pragma once

// Finds the outputs of a linalg region that are plain reductions, whatever the others do.

#include <optional>
#include <vector>

#include "formats/mlir/dialects/arith.h"
#include "formats/mlir/dialects/linalg.h"

namespace isoform::formats::mlir {

/// An output that is yielded combined with a term, or perhaps left as it is under a select. Neither
/// the term nor the select's condition depends on any output.
struct Accumulator {
  const ArithOp* combiner;
  const Op* combining_op;
  std::vector<Token> operands;  ///< Of that op, but for the output.
  std::optional<Token> condition;
  bool combines_if = true;  ///< The condition's value.
};

struct Accumulation {
  std::vector<std::optional<Accumulator>> outputs;
  std::vector<const Op*> dependent_ops;  ///< Those that read an output, directly or not.
  bool is_all = false;                   ///< They do nothing but accumulate.
};

/// The op of this name, if it can reduce such elements.
const ArithOp* find_combiner(std::string_view name, ElementType element);

Accumulation find_accumulation(const ir::Builder& b, const LoopNest& nest, const Region& region);

}  // namespace isoform::formats::mlir
