#pragma once

#include <cstdint>
#include <string>

namespace isoform::ir {

/// The machine that code is planned for. The defaults describe AVX2.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features;  ///< LLVM's list: "+avx2,+fma".
  int vector_bytes = 32;
  int vector_registers = 16;
  bool has_fma = true;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 16 << 20;
  int threads = 1;
};

}  // namespace isoform::ir
