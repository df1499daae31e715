#pragma once

#include <cfenv>

namespace isoform {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing, whatever
/// its caller had chosen. XLA, for one, runs callbacks with subnormals flushed.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    fegetmode(&callers_);
    fesetmode(FE_DFL_MODE);  // NOLINT(performance-no-int-to-ptr)
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { fesetmode(&callers_); }

 private:
  femode_t callers_{};
};

}  // namespace isoform
