#pragma once

// The table of readers, to which each file in this folder adds its ops.

#include <functional>
#include <string>
#include <vector>

#include "formats/mlir/dialects/site.h"

namespace isoform::formats::mlir {

/// Whose types follow the colon, in a pretty form without an arrow.
enum class StatedTypes : uint8_t { OfResults, OfOperands };

struct OpReader {
  std::string name;
  std::function<Results(Site&)> read;
  StatedTypes stated_types = StatedTypes::OfResults;
};

using OpReaders = std::vector<OpReader>;

/// Refuses an op that has no reader, with the reason.
const OpReader& reader_for(const Op& op, const Source& source);

void add_stablehlo_readers(OpReaders& readers);
void add_stablehlo_algebra_readers(OpReaders& readers);
void add_stablehlo_complex_readers(OpReaders& readers);
void add_stablehlo_matrix_readers(OpReaders& readers);
void add_stablehlo_region_readers(OpReaders& readers);
void add_stablehlo_random_readers(OpReaders& readers);
void add_chlo_readers(OpReaders& readers);
void add_arith_readers(OpReaders& readers);
void add_tensor_readers(OpReaders& readers);
void add_linalg_readers(OpReaders& readers);
void add_linalg_named_readers(OpReaders& readers);
void add_scf_readers(OpReaders& readers);

bool is_on_complex_numbers(const Site& s);
Results read_on_complex_numbers(Site& s, const OpReader& reader);

// Readers that several dialects use.
Results read_constant(Site& s);
Results read_identity(Site& s);
/// `whole` with the first operand written where an op like tensor.insert_slice says.
Value with_slice_inserted(const Site& s, Value whole);

}  // namespace isoform::formats::mlir
