#pragma once

// The stored form of a kernel, for the cache and for pickling.

#include <string>

#include "codegen/llvm/compile.h"
#include "driver/signature.h"
#include "isoform/isoform.h"
#include "support/output_files.h"

namespace isoform::driver {

/// All that a kernel is made of, as a value that can be stored.
struct KernelImage {
  Signature signature;
  std::string report;
  codegen::Compiled compiled;
  /// If there are any, the code has one more result: the status of ir::with_status.
  std::vector<ir::Assertion> assertions;
};

/// Hands over the stored form piece by piece, without a copy of the constants.
void write_image(const KernelImage& image, const Sink& sink);
std::string encode_image(const KernelImage& image);

/// Bytes that are damaged, or from a later release, are an Error.
KernelImage decode_image(const Bytes& bytes);

}  // namespace isoform::driver
