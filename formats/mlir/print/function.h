#pragma once

#include <set>
#include <string>

#include "formats/mlir/print/heading.h"
#include "formats/mlir/print/writer.h"

namespace isoform::formats::mlir {

/// Writes a function, with the statements that are still in it as they were written. A private
/// function follows for each declared op, under a name that is added to `symbols`.
void write_function(Writer& w, const Heading& heading, const ir::Program& program,
                    Statements statements, std::set<std::string>& symbols);

// These take a program without declared ops.
/// `truths` has one for each of the program's assertions.
void write_assertions(Writer& w, const ir::Program& program, std::span<const std::string> truths);

void write_stablehlo(Writer& w, const Heading& heading, const ir::Program& program,
                     const Statements& statements = {});
void write_linalg(Writer& w, const Heading& heading, const ir::Program& program,
                  const Statements& statements = {});

}  // namespace isoform::formats::mlir
