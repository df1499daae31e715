#pragma once

// How a standalone kernel is called: the C++ view of what its generated header declares.

#include "runtime/abi.h"

namespace isoform::runtime {

inline constexpr int kInterfaceVersion = 1;
inline constexpr const char* kDescriptionSymbol = "isoform_kernel_description";

/// After the name of a kernel with random ops: a call that is given the noise as a last argument.
inline constexpr const char* kCallWithNoise = "call_with_noise";

enum Status : int {
  kOk,
  kUnsupportedCpu,
  kOutOfMemory,
  kMisalignedWorkspace,
  kNoNoise,              ///< The system gave no seed.
  kFirstAssertion = 64,  ///< Failed. The others follow.
};

struct Context {
  void* workspace = nullptr;
  void (*parallel_for)(void* user, Task task, void* closure, int64_t count) = nullptr;
  void* user = nullptr;
};

using Call = Status (*)(const void* const* arguments, void* const* results, const Context* context);
/// That of a kernel with open dimensions.
using SizedCall = Status (*)(const void* const* arguments, void* const* results,
                             const int64_t* sizes, const Context* context);

}  // namespace isoform::runtime
