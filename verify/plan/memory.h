#pragma once

#include <map>
#include <vector>

#include "codegen/plan/plan.h"
#include "verify/plan/meanings.h"

namespace isoform::verify {

/// Follows which array each buffer holds. Writing to one wipes out all that share its bytes.
class Memory {
 public:
  explicit Memory(const codegen::Plan& plan);

  /// The workspace starts empty. Only the setup may write to the constants.
  void begin(const codegen::Routine& routine);

  /// kNoArray if it was never written, was overwritten since, or is not there in this routine.
  ArrayId contents(codegen::BufferId buffer) const;
  /// For what is there before any step runs.
  void provide(codegen::BufferId buffer, ArrayId array);
  /// For what a step writes. kNoArray says that it may or may not have.
  void write(codegen::BufferId buffer, ArrayId array);
  void swap(codegen::BufferId a, codegen::BufferId b);

 private:
  /// Bytes of the workspace.
  struct Extent {
    int64_t begin, end;
  };

  bool is_setup() const { return routine_ == &plan_.setup; }
  Extent extent_of(codegen::BufferId buffer) const;
  void join_swapped(const codegen::Steps& steps);
  void occupy(int ring);
  void vacate(int ring);

  const codegen::Plan& plan_;
  const codegen::Routine* routine_;
  std::vector<ArrayId> contents_;
  /// Buffers that are swapped form a ring, and each may have the bytes of any other in it.
  std::vector<int> ring_of_;
  std::vector<std::vector<codegen::BufferId>> rings_;
  std::vector<bool> is_resident_;
  std::map<int64_t, std::pair<int64_t, int>> occupied_;  ///< From a begin, to its end and ring.
};

}  // namespace isoform::verify
