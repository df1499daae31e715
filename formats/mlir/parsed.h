#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "formats/mlir/importer.h"

namespace isoform::formats::mlir {

/// A file's tree, and the functions in it that have a body. It points into the source.
struct Parsed {
  explicit Parsed(const Source& text);
  Parsed(const Parsed&) = delete;

  /// In the order of the text. A file's only function counts as public.
  std::vector<std::string> public_functions() const;
  ir::Program read(const std::string& function, Keeper* keeper = nullptr,
                   std::span<const ir::Type> arguments = {});

  const Source& source;
  File file;
  std::unordered_map<std::string, const Op*> functions;
};

std::string name_of(const Op& function);
bool is_public(const Op& function);

}  // namespace isoform::formats::mlir
