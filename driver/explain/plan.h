#pragma once

#include <string>

#include "driver/pipeline.h"

namespace isoform::driver {

/// The plan of the optimized program, for a person: the kernels of a call in order, with their
/// loops, tiles and buffers, and why each was chosen. With `stores`, what each nest computes too.
std::string plan_text(const codegen::Plan& plan, const Outcome& outcome, bool with_stores = false);

/// "proved; fused multiply-add; trusts merge sort", or why not.
std::string verdict_text(const verify::KernelProof& proof);

/// How many kernels are proved, and then each that is not, and each fault.
std::vector<std::string> kernel_proof_sentences(const Outcome& outcome);

}  // namespace isoform::driver
