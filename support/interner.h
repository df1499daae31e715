#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace isoform {

/// The one live object equal to `value`, so that equality becomes a pointer comparison. T has a
/// `hash` member and `==`. An entry goes with its last reference. Safe from any thread.
template <class T>
std::shared_ptr<const T> intern(T&& value) {
  struct Entry {
    const T* object;
    std::weak_ptr<const T> handle;
  };
  struct Table {
    std::mutex mutex;
    std::unordered_multimap<uint64_t, Entry> entries;
  };
  static Table& table = *new Table;  // Outlives every static that holds an entry.

  const std::lock_guard lock(table.mutex);
  for (auto [it, end] = table.entries.equal_range(value.hash); it != end; ++it) {
    if (*it->second.object == value) {
      if (auto live = it->second.handle.lock()) return live;
    }
  }
  std::shared_ptr<const T> fresh(new T(std::forward<T>(value)), [](const T* object) {
    {
      const std::lock_guard erasing(table.mutex);
      auto [it, end] = table.entries.equal_range(object->hash);
      while (it != end && it->second.object != object) ++it;
      if (it != end) table.entries.erase(it);
    }
    delete object;
  });
  table.entries.emplace(fresh->hash, Entry{fresh.get(), fresh});
  return fresh;
}

}  // namespace isoform
