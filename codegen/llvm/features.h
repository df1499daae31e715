#pragma once
// The extensions of an instruction set that a kernel can use. LLVM is given its baseline and these
// alone, so a check of them is a check of every instruction.

#include <string>
#include <string_view>
#include <vector>

#include "ir/target.h"

namespace isoform::codegen {

/// A word in which the CPU or the system reports features, as the IR call that gives it.
using FeatureWord = std::string_view;

struct FeatureBit {
  std::string_view feature;  ///< LLVM's name.
  FeatureWord word;
  int bit;
  /// False if it would gain little, and keep a kernel from other CPUs. Only stored code has it.
  bool is_used = true;
};

/// Those that the target lists.
std::vector<FeatureBit> feature_bits(const ir::Target& target);

/// Of all the features that the target lists, those to compile with.
std::string used_features(const ir::Target& target);

std::string baseline_cpu(const ir::Target& target);

/// Whether x86 code holds the bytes of one of AMD's own SSE4a instructions.
bool may_use_sse4a(std::string_view code);

/// By LLVM's name for it.
bool has_feature(const ir::Target& target, std::string_view feature);

}  // namespace isoform::codegen
