#pragma once

#include <fpu_control.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace isoform {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing, whatever
/// its caller had chosen. XLA, for one, runs callbacks with subnormals flushed.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    _FPU_GETCW(callers_);
    set(_FPU_DEFAULT);
    swap_vector_mode();
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    set(callers_);
    swap_vector_mode();
  }

 private:
  // fesetmode() would do all this, but older glibcs lack it.
  static void set(fpu_control_t mode) { _FPU_SETCW(mode); }
  void swap_vector_mode() {
#ifdef __SSE__
    const unsigned now = _mm_getcsr();
    _mm_setcsr(vector_mode_);
    vector_mode_ = now;
#endif
  }

  fpu_control_t callers_ = 0;
  unsigned vector_mode_ = 0x1F80;  ///< MXCSR as a process starts with it.
};

}  // namespace isoform
