#pragma once

// The folded and packed weights of one kernel. They start with a table that gives the distance to
// each large one, so that it can be read wherever another kernel of this process already holds it.

#include <memory>
#include <vector>

#include "support/bytes.h"

namespace isoform::codegen {

/// Copies share the memory: fill it, and share each large weight, before handing it on.
class Constants {
 public:
  struct Range {
    int64_t offset, bytes;
  };

  Constants() = default;
  /// Zeros, which take memory only once they are written. `large` ascends.
  Constants(int64_t bytes, std::vector<Range> large);
  /// From what write() gave.
  Constants(const Bytes& stored, std::vector<Range> large);

  const std::byte* data() const { return memory_.get(); }
  int64_t size() const { return size_; }
  const std::vector<Range>& large() const { return large_; }

  void fill(int64_t offset, const Bytes& bytes);
  /// Large weight `k` is complete. If an equal one is alive, it gives up its own memory.
  void share(size_t k);

  /// The bytes as they would be if nothing were shared.
  void write(const Sink& sink) const;

 private:
  struct Weight;

  int64_t size_ = 0;
  std::shared_ptr<std::byte> memory_;
  std::vector<Range> large_;
  std::vector<std::shared_ptr<const Weight>> weights_;
};

}  // namespace isoform::codegen
