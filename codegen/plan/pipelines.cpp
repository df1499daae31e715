#include "codegen/plan/pipelines.h"

#include <algorithm>

#include "codegen/plan/exprs.h"
#include "codegen/plan/live.h"
#include "codegen/plan/overlap.h"

namespace isoform::codegen {
namespace {

constexpr size_t kMostLinks = 32;  ///< A budget for the time to plan and to compile.
/// A trial tile has this share of each long axis. A stage joins if that needs little more of it.
constexpr int64_t kTrialParts = 8, kLongAxis = 32;
constexpr double kMostRepeats = 3;

double share_of(const Box& box, const ir::Ints& shape) {
  double share = 1;
  for (size_t axis = 0; axis < box.size(); ++axis) share *= 1.0 * box[axis].size / shape[axis];
  return share;
}

class PipelineFinder {
 public:
  PipelineFinder(std::span<const Stage> stages, const std::vector<Buffer>& buffers,
                 const std::vector<Usage>& usage, const ir::Target& target)
      : stages_(stages),
        buffers_(buffers),
        usage_(usage),
        target_(target),
        is_free_(stages.size()),
        windows_(stages.size()) {
    for (size_t k = 0; k < stages.size(); ++k) {
      const Nest& nest = stages[k].nest;
      sources_.push_back(sources_of(nest));
      is_free_[k] = !stages[k].is_barrier() && !is_open(nest) && stores_evenly(nest);
      for (const Store& store : nest.stores) {
        if (is_free_[k]) writers_[store.target] = &nest;
      }
    }
  }

  std::vector<Pipeline> find() && {
    std::vector<Pipeline> found;
    for (size_t last = stages_.size(); last-- > 0;) {
      if (!is_free_[last] || !reads_large_array(last)) continue;
      std::optional<Pipeline> pipeline = ending_at(last);
      if (!pipeline) continue;
      for (const size_t k : pipeline->stages) is_free_[k] = false;
      found.push_back(std::move(*pipeline));
    }
    return found;
  }

 private:
  bool stores_evenly(const Nest& nest) const {
    return std::ranges::all_of(nest.stores, [&](const Store& store) {
      return usage_[store.target].writers == 1 && store.position == nest.stores[0].position &&
             buffers_[store.target].count == ir::product(nest.shape) &&
             store.position.size() == std::ssize(nest.shape) && store.position.offset() == 0;
    });
  }

  bool reads_large_array(size_t k) const {
    return std::ranges::any_of(sources_[k], [&](BufferId source) {
      return writers_.contains(source) && buffers_[source].bytes() > target_.l2_bytes / 4;
    });
  }

  const Windows& windows(size_t k) {
    if (!windows_[k]) windows_[k].emplace(stages_[k].nest, writers_);
    return *windows_[k];
  }

  /// Whether stage `k` can wait until `last`, and has a large array in common with the pipeline.
  bool is_sibling(size_t k, size_t last, const std::map<BufferId, int>& readers) const {
    const auto is_read_before = [&](const Store& store) {
      return std::any_of(sources_.begin() + k, sources_.begin() + last + 1, [&](const auto& read) {
        return std::ranges::count(read, store.target) > 0;
      });
    };
    const auto is_shared = [&](BufferId source) {
      return readers.contains(source) && writers_.contains(source);
    };
    return stages_[k].nest.shape == stages_[last].nest.shape &&
           std::ranges::any_of(sources_[k], is_shared) &&
           std::ranges::none_of(stages_[k].nest.stores, is_read_before);
  }

  std::optional<Pipeline> ending_at(size_t last) {
    const ir::Ints& shape = stages_[last].nest.shape;
    ir::Ints sizes = shape;
    for (int64_t& size : sizes) size = size < kLongAxis ? size : size / kTrialParts;
    const Box trial = inner_box(shape, sizes);
    const double share = share_of(trial, shape);
    if (share == 1) return std::nullopt;

    Pipeline pipeline;
    std::vector<Link> links;
    std::map<BufferId, int> readers;
    Needs needs;
    bool repeats = false;
    const auto stays_inside = [&](const Store& store) {
      return buffers_[store.target].place == Buffer::Place::Workspace &&
             readers.contains(store.target) &&
             readers[store.target] == usage_[store.target].readers;
    };
    for (size_t k = last + 1; k-- > 0 && !stages_[k].is_barrier() && links.size() < kMostLinks;) {
      if (!is_free_[k]) continue;
      const Nest& nest = stages_[k].nest;
      const bool is_sink = !std::ranges::all_of(nest.stores, stays_inside);
      if (is_sink && k != last && !is_sibling(k, last, readers)) continue;
      if (const std::optional<Box> box = is_sink ? trial : box_of(stages_[k], needs)) {
        if (share_of(*box, nest.shape) > std::min(kMostRepeats * share, 0.5)) continue;
        repeats |= share_of(*box, nest.shape) > share * (1 + 1e-9);
        needs.arrays = sources_[k];
        windows(k).add_needs(*box, needs);
      }
      for (const BufferId source : sources_[k]) ++readers[source];
      links.push_back({&stages_[k], &windows(k), is_sink});
      pipeline.stages.insert(pipeline.stages.begin(), k);
    }
    if (repeats) pipeline.groups = in_overlapped_tiles(links, buffers_, target_);
    return pipeline.groups.empty() ? std::nullopt : std::optional(std::move(pipeline));
  }

  std::span<const Stage> stages_;
  const std::vector<Buffer>& buffers_;
  const std::vector<Usage>& usage_;
  const ir::Target& target_;
  std::vector<std::vector<BufferId>> sources_;
  std::vector<bool> is_free_;  ///< It may join a pipeline.
  std::vector<std::optional<Windows>> windows_;
  Windows::Writers writers_;
};

}  // namespace

std::vector<Pipeline> find_pipelines(std::span<const Stage> stages,
                                     const std::vector<Buffer>& buffers,
                                     const std::vector<Usage>& usage, const ir::Target& target) {
  if (stages.size() < 2) return {};
  return PipelineFinder(stages, buffers, usage, target).find();
}

}  // namespace isoform::codegen
