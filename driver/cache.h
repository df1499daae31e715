#pragma once

// Compiled kernels and the proofs of rules, on disk. Nothing that goes wrong here is an error: a
// miss costs only time.

#include <optional>
#include <string>

#include "driver/kernel.h"
#include "extract/tensor/pricing.h"

namespace isoform::driver {

/// Names everything that decides the kernel: the program with all its constants, the rules and
/// options, the target and its rates, and this build of isoform.
std::string cache_key(const ir::Program& program, const Options& options,
                      const extract::Pricing& pricing);

/// Nothing if the entry is missing or damaged.
std::optional<KernelImage> find_cached(const std::string& key);

/// Stores the entry atomically, then drops the least recently used until the cache fits its limit.
void store_cached(const std::string& key, const KernelImage& image);

/// Likewise for a proof, which these texts and this build decide.
std::string proof_key(const std::vector<std::string>& texts);
std::optional<std::string> find_cached_proof(const std::string& key);
void store_cached_proof(const std::string& key, const std::string& bytes);

}  // namespace isoform::driver
