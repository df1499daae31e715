#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace isoform::verify {

/// Remembers the results of a pure function, for any thread. Key has `hash()` and `==`.
template <class Key, class Value>
class Memo {
 public:
  template <class Compute>
  Value get(const Key& key, const Compute& compute) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto it = values_.find(key); it != values_.end()) return it->second;
    }
    Value value = compute();
    const std::lock_guard lock(mutex_);
    if (values_.size() >= kCapacity) values_.clear();
    values_.emplace(key, value);
    return value;
  }

 private:
  static constexpr size_t kCapacity = 50'000;

  struct Hash {
    size_t operator()(const Key& key) const { return key.hash(); }
  };

  std::mutex mutex_;
  std::unordered_map<Key, Value, Hash> values_;
};

}  // namespace isoform::verify
