#pragma once

namespace isoform::runtime {

/// The number of CPUs that this process may run on, or fewer if its container has time for fewer.
int available_threads();

}  // namespace isoform::runtime
