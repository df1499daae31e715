#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace isoform::driver {

/// Gives the calls of a program with random ops their last argument: see Boundary::draws_noise.
class Noise {
 public:
  void seed(uint64_t value);
  std::array<uint64_t, 2> next();

 private:
  std::atomic<uint64_t> seed_ = 0, calls_ = 0;
  std::atomic<bool> is_seeded_ = false;
};

}  // namespace isoform::driver
