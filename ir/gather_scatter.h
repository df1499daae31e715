#pragma once

// StableHLO's gather and scatter, spelled with isoform's simpler ones.

#include "ir/builder.h"

namespace isoform::ir {

/// The dimension numbers of StableHLO's gather and scatter, which mirror each other.
struct IndexLayout {
  Ints window_dims;     ///< offset_dims, or update_window_dims.
  Ints collapsed_dims;  ///< collapsed_slice_dims, or inserted_window_dims.
  Ints operand_batching_dims;
  Ints indices_batching_dims;
  Ints index_map;  ///< start_index_map, or scatter_dims_to_operand_dims.
  int64_t index_vector_dim = 0;
};

Value general_gather(Builder& b, Value x, Value indices, const IndexLayout& layout,
                     const Amounts& slice_sizes);

/// An update whose window is not wholly in range is skipped.
Values general_scatter(Builder& b, const Values& xs, Value indices, const Values& updates,
                       const IndexLayout& layout, const Body& body);

}  // namespace isoform::ir
