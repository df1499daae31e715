#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

namespace isoform {

class ScratchMemory {
 protected:
  std::array<std::byte, 1024> first_;
  std::pmr::monotonic_buffer_resource memory_{first_.data(), first_.size()};
};

/// A container that only grows and soon goes, as the memo of a walk does. A small one allocates
/// nothing.
template <class Container>
class Scratch : ScratchMemory, public Container {
 public:
  Scratch() : Container(&memory_) {}
};

template <class Key, class Value>
using ScratchMap = Scratch<std::pmr::unordered_map<Key, Value>>;
template <class Key>
using ScratchSet = Scratch<std::pmr::unordered_set<Key>>;

}  // namespace isoform
