#pragma once

#include "runtime/abi.h"

namespace isoform::runtime {

/// A Host's parallel_for on the process's own workers: `count` threads, the caller included.
/// Workers start at first use, again after a fork, and sleep when idle. A caller that finds them
/// busy does all of its own work. `user` is ignored.
void parallel_for(void* user, Task task, void* closure, int64_t count);

}  // namespace isoform::runtime
