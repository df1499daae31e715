#pragma once

// What the signature of a program's function says, before any op of it is read.

#include "formats/declared.h"
#include "formats/mlir/parsed.h"

namespace isoform::formats::mlir {

/// For each parameter. Empty where the text gives none.
std::vector<std::string> argument_names(const Op& entry);

/// The attributes of a function's parameter, in either form of the text.
std::span<const Attr> attributes_of(const Op& function, size_t parameter);

/// One for each argument of the program. A `?` has the name that JAX gave it, if any.
std::vector<DeclaredInput> declared_inputs(const Parsed& parsed, const Op& entry);

/// What `tf.aliasing_output` and `jax.buffer_donor` permit. The latter leaves the result at -1.
std::vector<ir::Donation> donations_of(const Source& source, const Op& entry,
                                       const ir::Program& program);

}  // namespace isoform::formats::mlir
