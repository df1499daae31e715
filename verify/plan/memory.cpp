#include "verify/plan/memory.h"

#include <algorithm>

#include "verify/plan/objection.h"

namespace isoform::verify {

using codegen::Buffer;
using codegen::BufferId;
using Place = Buffer::Place;

Memory::Memory(const codegen::Plan& plan)
    : plan_(plan),
      routine_(&plan.setup),
      contents_(plan.buffers.size(), kNoArray),
      is_resident_(plan.buffers.size()) {
  for (BufferId buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    ring_of_.push_back(buffer);
    rings_.push_back({buffer});
  }
}

void Memory::begin(const codegen::Routine& routine) {
  for (BufferId buffer = 0; buffer < std::ssize(plan_.buffers); ++buffer) {
    if (plan_.buffers[buffer].place == Place::Workspace) vacate(ring_of_[buffer]);
  }
  routine_ = &routine;
  join_swapped(routine.steps);
}

void Memory::join_swapped(const codegen::Steps& steps) {
  for (const codegen::Step& step : steps) {
    for (const codegen::Steps& body : step.bodies) join_swapped(body);
    if (step.kind != codegen::Step::Kind::Swap) continue;
    const Buffer &a = plan_.buffers.at(step.buffers[0]), &b = plan_.buffers.at(step.buffers[1]);
    demand(a.place == Place::Workspace && b.place == Place::Workspace && a.bytes() == b.bytes(),
           "b{} and b{} cannot trade places", step.buffers[0], step.buffers[1]);
    int large = ring_of_[step.buffers[0]], small = ring_of_[step.buffers[1]];
    if (large == small) continue;
    if (rings_[large].size() < rings_[small].size()) std::swap(large, small);
    for (const BufferId buffer : std::exchange(rings_[small], {})) {
      rings_[ring_of_[buffer] = large].push_back(buffer);
    }
  }
}

ArrayId Memory::contents(BufferId buffer) const {
  const Place place = plan_.buffers.at(buffer).place;
  const bool is_absent =
      is_setup() ? place == Place::Argument || place == Place::Result : place == Place::Weight;
  return is_absent ? kNoArray : contents_[buffer];
}

Memory::Extent Memory::extent_of(BufferId id) const {
  const Buffer& buffer = plan_.buffers[id];
  demand(buffer.index >= 0 && buffer.index + buffer.bytes() <= routine_->workspace_bytes,
         "b{} lies outside the workspace", id);
  return {buffer.index, buffer.index + buffer.bytes()};
}

void Memory::occupy(int ring) {
  if (is_resident_[ring]) return;
  for (const BufferId buffer : rings_[ring]) {
    if (plan_.buffers[buffer].count == 0) continue;
    const auto [begin, end] = extent_of(buffer);
    for (auto next = occupied_.lower_bound(end); next != occupied_.begin();
         next = occupied_.lower_bound(end)) {
      const auto [other_end, other] = std::prev(next)->second;
      if (other_end <= begin) break;
      demand(other != ring, "b{} overlaps a buffer that it trades places with", buffer);
      vacate(other);
    }
    occupied_[begin] = {end, ring};
    is_resident_[ring] = true;
  }
}

void Memory::vacate(int ring) {
  for (const BufferId buffer : rings_[ring]) {
    contents_[buffer] = kNoArray;
    if (is_resident_[ring] && plan_.buffers[buffer].count > 0)
      occupied_.erase(extent_of(buffer).begin);
  }
  is_resident_[ring] = false;
}

void Memory::provide(BufferId buffer, ArrayId array) {
  if (plan_.buffers.at(buffer).place == Place::Workspace) occupy(ring_of_[buffer]);
  contents_[buffer] = array;
}

void Memory::write(BufferId buffer, ArrayId array) {
  const Buffer& to = plan_.buffers.at(buffer);
  demand(to.place == Place::Workspace ||
             (to.place == (is_setup() ? Place::Constants : Place::Result) && !to.value),
         "it writes to b{}, which is read-only", buffer);
  provide(buffer, array);
}

void Memory::swap(BufferId a, BufferId b) { std::swap(contents_[a], contents_[b]); }

}  // namespace isoform::verify
