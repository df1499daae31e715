#pragma once
// No attribute is passed over in silence, so that a later version of a dialect cannot change a
// result unnoticed.

#include "formats/mlir/dialects/site.h"

namespace isoform::formats::mlir {

/// For an op that has been read. Refuses, by name, each attribute or field of one that its reader
/// did not take, unless it is known to change no result or is another dialect's annotation.
void refuse_unread_attributes(const Site& s);

}  // namespace isoform::formats::mlir
