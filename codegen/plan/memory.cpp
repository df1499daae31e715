#include "codegen/plan/memory.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <queue>
#include <set>

namespace isoform::codegen {
namespace {

using Place = Buffer::Place;

/// Memory is given back in whole pages.
constexpr int64_t kLeastSharedBytes = 64 << 10;

/// From the first step that names a buffer to the last, both included.
struct Lifetime {
  int64_t first = -1;
  int64_t last = -1;

  bool is_used() const { return first >= 0; }
};

class Liveness {
 public:
  Liveness(const Steps& steps, size_t buffers) : lifetimes_(buffers), traded_(buffers) {
    visit(steps);
    // Buffers that trade their memory hold all of it for as long as any of them lives.
    for (size_t buffer = 0; buffer < buffers; ++buffer) {
      Lifetime& all = lifetimes_[traded_.find_set(buffer)];
      all = {std::min(all.first, lifetimes_[buffer].first),
             std::max(all.last, lifetimes_[buffer].last)};
    }
    for (size_t buffer = 0; buffer < buffers; ++buffer) {
      lifetimes_[buffer] = lifetimes_[traded_.find_set(buffer)];
    }
  }

  const Lifetime& operator[](BufferId buffer) const { return lifetimes_[buffer]; }

 private:
  void visit(const Steps& steps) {
    for (const Step& step : steps) {
      const int64_t start = now_++;
      const size_t first_use = uses_.size();
      if (step.kind != Step::Kind::While) use(step.buffers);
      if (step.kind == Step::Kind::Swap) {
        traded_.union_set<size_t>(step.buffers[0], step.buffers[1]);
      }
      for (const Steps& body : step.bodies) visit(body);
      // The proof asks for every result, also one that is only handed on and never read.
      if (step.kind == Step::Kind::Case) use(step.results);
      if (step.kind != Step::Kind::While) continue;
      use(step.buffers);
      // The next round needs again what came from before the loop.
      for (size_t k = first_use; k < uses_.size(); ++k) {
        if (lifetimes_[uses_[k]].first <= start) lifetimes_[uses_[k]].last = now_;
      }
    }
  }

  void use(const std::vector<BufferId>& buffers) {
    for (const BufferId buffer : buffers) {
      Lifetime& lifetime = lifetimes_[buffer];
      lifetime = {lifetime.is_used() ? lifetime.first : now_, now_};
      uses_.push_back(buffer);
    }
  }

  std::vector<Lifetime> lifetimes_;
  boost::disjoint_sets_with_storage<> traded_;
  std::vector<BufferId> uses_;
  int64_t now_ = 0;
};

/// Hands out the smallest gap that fits.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const bool ends_free =
          !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_;
      const int64_t offset = ends_free ? gaps_.rbegin()->first : size_;
      if (ends_free) remove_gap(offset);
      size_ = offset + bytes;
      return offset;
    }
    const int64_t offset = fit->second;
    add_gap(offset + bytes, remove_gap(offset) - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (gaps_.contains(offset + bytes)) bytes += remove_gap(offset + bytes);
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += remove_gap(offset);
      }
    }
    add_gap(offset, bytes);
  }

 private:
  void add_gap(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    gaps_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t remove_gap(int64_t offset) {
    const int64_t bytes = gaps_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

int64_t place_workspace(std::vector<Buffer>& buffers, const Liveness& live, bool reuses = true) {
  std::vector<BufferId> order;
  for (BufferId id = 0; id < std::ssize(buffers); ++id) {
    const Buffer& buffer = buffers[id];
    if (buffer.place == Place::Workspace && buffer.count > 0 && live[id].is_used()) {
      order.push_back(id);
    }
  }
  std::ranges::stable_sort(order, {}, [&](BufferId id) { return live[id].first; });
  Arena arena;
  using Lease = std::pair<int64_t, BufferId>;
  std::priority_queue<Lease, std::vector<Lease>, std::greater<>> leases;
  for (const BufferId id : order) {
    for (; !leases.empty() && leases.top().first < live[id].first; leases.pop()) {
      const Buffer& dead = buffers[leases.top().second];
      arena.give_back(dead.index, whole_lines(dead.bytes()));
    }
    buffers[id].index = arena.take(whole_lines(buffers[id].bytes()));
    if (reuses) leases.emplace(live[id].last, id);
  }
  return arena.size();
}

Steps without_fallbacks(Steps steps) {
  for (Step& step : steps) {
    if (step.kind == Step::Kind::Fallback) step.bodies.clear();
    for (Steps& body : step.bodies) body = without_fallbacks(std::move(body));
  }
  return steps;
}

void count_spare_bytes(Plan& plan) {
  const Liveness usual(without_fallbacks(plan.call.steps), plan.buffers.size());
  std::vector<Buffer> buffers = plan.buffers;
  plan.spare_workspace_bytes =
      std::max<int64_t>(plan.call.workspace_bytes - place_workspace(buffers, usual), 0);
  for (BufferId id = 0; id < std::ssize(buffers); ++id) {
    if (buffers[id].place != Place::Constants || usual[id].is_used()) continue;
    plan.spare_constant_bytes += whole_lines(buffers[id].bytes());
  }
}

}  // namespace

void place_buffers(Plan& plan, bool reuses_memory) {
  const Liveness in_call(plan.call.steps, plan.buffers.size());
  const Liveness in_setup(plan.setup.steps, plan.buffers.size());
  int slots = 0;
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    Buffer& buffer = plan.buffers[id];
    const bool is_kept = buffer.place == Place::Constants && in_call[id].is_used();
    if (is_kept && buffer.bytes() >= kLeastSharedBytes) buffer.slot = slots++;
  }
  plan.constant_bytes = whole_lines(slots * int64_t{sizeof(int64_t)});
  int64_t weights = 0;
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    Buffer& buffer = plan.buffers[id];
    if (buffer.place != Place::Constants) continue;
    if (in_call[id].is_used()) {
      buffer.index = plan.constant_bytes;
      plan.constant_bytes += whole_lines(buffer.bytes());
    } else if (buffer.value && in_setup[id].is_used()) {
      buffer.place = Place::Weight;
      buffer.index = weights++;
    } else {
      buffer.place = Place::Workspace;
    }
  }
  plan.call.workspace_bytes = place_workspace(plan.buffers, in_call, reuses_memory);
  plan.setup.workspace_bytes = place_workspace(plan.buffers, in_setup, reuses_memory);
  count_spare_bytes(plan);
}

}  // namespace isoform::codegen
