#include "driver/noise.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "support/error.h"

namespace isoform::driver {

void Noise::seed(uint64_t value) {
  seed_ = value;
  calls_ = 0;
  is_seeded_ = true;
}

std::array<uint64_t, 2> Noise::next() {
  if (is_seeded_) return {seed_, calls_++};
  // Drawn for each call, so that the children of a fork differ.
  uint64_t fresh = 0;
  if (syscall(SYS_getrandom, &fresh, sizeof fresh, 0) != sizeof fresh)
    fail("the system gives no random numbers");
  return {fresh, calls_++};
}

}  // namespace isoform::driver
