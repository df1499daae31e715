#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace isoform {

/// Holds the live objects of one type. Each lies in one allocation with its count of references and
/// its link in a bucket, since a compile makes millions.
template <class T>
class Interner {
 public:
  std::shared_ptr<const T> operator()(T&& value) {
    const std::lock_guard lock(mutex_);
    for (Entry* entry = bucket(value.hash); entry != nullptr; entry = entry->next) {
      if (entry->value.hash != value.hash || !(entry->value == value)) continue;
      if (auto live = entry->weak_from_this().lock()) return {std::move(live), &entry->value};
    }
    if (count_ == buckets_.size()) grow();
    auto fresh = std::make_shared<Entry>(*this, std::move(value));
    link(*fresh);
    ++count_;
    const T* const object = &fresh->value;
    return {std::move(fresh), object};
  }

 private:
  struct Entry : std::enable_shared_from_this<Entry> {
    Entry(Interner& table, T&& value) : table(table), value(std::move(value)) {}
    ~Entry() { table.unlink(*this); }

    Entry* next = nullptr;
    Interner& table;
    const T value;
  };

  Entry*& bucket(uint64_t hash) { return buckets_[(hash ^ hash >> 32) & (buckets_.size() - 1)]; }
  void link(Entry& entry) { entry.next = std::exchange(bucket(entry.value.hash), &entry); }

  void unlink(const Entry& entry) {
    const std::lock_guard lock(mutex_);
    Entry** link = &bucket(entry.value.hash);
    while (*link != &entry) link = &(*link)->next;
    *link = entry.next;
    --count_;
  }

  void grow() {
    for (Entry* entry : std::exchange(buckets_, std::vector<Entry*>(2 * buckets_.size()))) {
      while (entry != nullptr) link(*std::exchange(entry, entry->next));
    }
  }

  std::mutex mutex_;
  std::vector<Entry*> buckets_ = std::vector<Entry*>(1024);
  size_t count_ = 0;
};

/// The one live object equal to `value`, so that equality becomes a pointer comparison. T has a
/// `hash` member and `==`. An entry goes with its last reference. Safe from any thread.
template <class T>
std::shared_ptr<const T> intern(T&& value) {
  static Interner<T>& table = *new Interner<T>;  // Outlives every static that holds an entry.
  return table(std::forward<T>(value));
}

}  // namespace isoform
