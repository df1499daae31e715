#include "codegen/plan/overlap.h"

#include <algorithm>

#include "codegen/plan/cost.h"
#include "codegen/plan/estimate.h"
#include "codegen/plan/exprs.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

/// The interior and each border are more code, and must each gain this share.
constexpr double kWorthKernel = 0.025;
constexpr Work kRowStart{.operations = 10};
/// What it costs to begin a run through memory, in bytes that a prefetcher brings.
constexpr double kRunStartBytes = 1024;
/// Tiles start at multiples of one of these, at which the changes of resolution come out even.
constexpr int64_t kUnits[] = {1, 2, 4, 8, 16, 32, 64, 3, 6, 12, 24, 48};

int64_t points_in(const Box& box) {
  int64_t points = 1;
  for (const Span& span : box) points *= span.size;
  return points;
}

/// The nest's loops, from the one with the shortest stride in what it stores.
ir::Ints inside_out(const Nest& nest) {
  ir::Ints loops = ir::range(0, std::ssize(nest.shape));
  std::ranges::sort(loops, {}, [&](int64_t k) { return nest.stores[0].position.stride(k); });
  return loops;
}

/// How many of a box's points lie together in what the nest stores.
int64_t run_length(const Nest& nest, const Box& box) {
  int64_t length = 1;
  for (const int64_t loop : inside_out(nest)) {
    length *= box[loop].size;
    if (box[loop].size < nest.shape[loop]) break;
  }
  return length;
}

/// A box of an array, with no gaps between its rows.
struct Patch {
  Patch(const Nest& writer, const Box& box) : shrinkage(box.size()), count(1) {
    int64_t reached = 1;
    for (const int64_t loop : inside_out(writer)) {
      const int64_t stride = *writer.stores[0].position.stride(loop);
      shrinkage[loop] = stride - count;
      origin = origin + box[loop].first * count;
      whole = whole + box[loop].first * stride +
              floordiv(Affine::symbol(0), count) * (stride - reached);
      count *= box[loop].size;
      reached = stride * box[loop].size;
    }
  }

  /// With its origin still to be taken off.
  Affine position(Affine in_whole, const ir::Affines& index) const {
    for (size_t k = 0; k < index.size(); ++k) in_whole = in_whole - index[k] * shrinkage[k];
    return in_whole;
  }

  ir::Ints shrinkage;  ///< Of each stride.
  int64_t count;
  Affine origin;
  Affine whole = Affine::symbol(0);  ///< As Parameter::whole.
};

/// The tiles of one kernel.
struct Cover {
  std::vector<GridLoop> grid;
  Box box;  ///< Of the sinks.
};

/// Tiles walk an axis from `begin` to `end`.
struct Stretch {
  int64_t unit, begin, end;
};

class Overlapper {
 public:
  Overlapper(std::span<const Link> links, const std::vector<Buffer>& buffers,
             const ir::Target& target)
      : links_(links), buffers_(buffers), target_(target), shape_(links[0].stage->nest.shape) {
    for (const Link& link : links) {
      for (const Store& store : link.stage->nest.stores) {
        if (!link.is_sink) inner_.push_back(store.target);
      }
    }
    for (const Link& link : links) loads_.push_back(load_of(link.stage->nest));
  }

  std::vector<Group> groups() const {
    std::vector<bool> may_cut(shape_.size(), true);
    while (true) {
      const ir::Ints sizes = best_sizes(may_cut);
      const double apart = price(shape_);
      if (price(sizes) >= apart) return {};
      std::vector<Cover> covers;
      if (const std::optional<size_t> axis = add_covers(sizes, covers)) {
        may_cut[*axis] = false;
        continue;
      }
      double together = 0;
      for (const Cover& cover : covers) together += price(cover);
      if ((1 + kWorthKernel * std::ssize(covers)) * together > apart || !overlaps(covers.back()))
        return {};
      std::vector<Group> groups;
      for (const Cover& cover : covers) groups.push_back(group_of(cover));
      groups.back().reason = {"keeps each stage's part of a tile in the cache for the next",
                              apart - together};
      return groups;
    }
  }

 private:
  /// Of a link, for each point of its loops.
  struct Load {
    double seconds = 0;       ///< With its data at hand.
    double inner_bytes = 0;   ///< That it writes for other links.
    double outer_bytes = 0;   ///< That it reads and writes of whole arrays.
    double common_bytes = 0;  ///< Of constants, which each tile reads again. Not for each point.
    int lanes = 1;
  };

  struct Placed {
    std::vector<std::optional<Box>> boxes;  ///< Of the links.
    bool is_regular;
  };

  bool is_inner(BufferId buffer) const { return std::ranges::count(inner_, buffer) > 0; }

  Load load_of(const Nest& nest) const {
    const double points = ir::product(nest.shape);
    Load load{.seconds = least_seconds(nest, target_) / points,
              .lanes = target_.lanes(nest.stores[0].value->type)};
    for (const Store& store : nest.stores) {
      const double bytes = ir::byte_size(store.value->type);
      if (is_inner(store.target)) load.inner_bytes += bytes;
      if (!is_inner(store.target)) load.outer_bytes += kWrittenByte * bytes;
    }
    for (const BufferId source : sources_of(nest)) {
      const Buffer& buffer = buffers_[source];
      if (buffer.place == Buffer::Place::Constants && buffer.count < points) {
        load.common_bytes += buffer.bytes();
      } else if (!is_inner(source)) {
        load.outer_bytes += buffer.bytes() / points;
      }
    }
    return load;
  }

  Placed place(const Cover& cover) const {
    Needs needs{bounds_of(cover.grid), inner_};
    std::vector<std::optional<Box>> boxes;
    for (const Link& link : links_) {
      boxes.push_back(link.is_sink ? cover.box : box_of(*link.stage, needs));
      if (boxes.back()) link.windows->add_needs(*boxes.back(), needs);
    }
    return {std::move(boxes), needs.is_regular};
  }

  /// Of all tiles with these sizes, as if none were at a border.
  double price(const ir::Ints& sizes) const {
    return price(Cover{{}, inner_box(shape_, sizes)}) * ir::product(shape_) / ir::product(sizes);
  }

  double price(const Cover& cover) const {
    const Placed placed = place(cover);
    double held = 0, passing = 0, all = 0;
    for (size_t k = 0; k < links_.size(); ++k) {
      const Load& load = loads_[k];
      const double points = placed.boxes[k] ? points_in(*placed.boxes[k]) : 0;
      held += points * load.inner_bytes + load.common_bytes;
      passing += points * load.outer_bytes;
      all += ir::product(links_[k].stage->nest.shape) * load.outer_bytes;
    }
    const double near = seconds_a_byte(held + passing, target_);
    const double far = std::max(seconds_a_byte(all, target_), near);
    double total = 0;
    for (size_t k = 0; k < links_.size(); ++k) {
      if (!placed.boxes[k]) continue;
      const Load& load = loads_[k];
      const double points = points_in(*placed.boxes[k]);
      const int64_t run = run_length(links_[k].stage->nest, *placed.boxes[k]);
      const double compute = blocks_of(run, load.lanes) * load.lanes * load.seconds +
                             seconds(kRowStart, target_.rates);
      const double outer = load.outer_bytes == 0 ? 0 : run * load.outer_bytes + kRunStartBytes;
      const double traffic = outer * far + (1 + kWrittenByte) * run * load.inner_bytes * near;
      total +=
          overlapped(points / run * compute, points / run * traffic + load.common_bytes * near);
    }
    for (const GridLoop& loop : cover.grid) total *= loop.trips();
    return total;
  }

  /// Halves one axis after another, and keeps the smallest tile that is about the best.
  ir::Ints best_sizes(const std::vector<bool>& may_cut) const {
    constexpr double kAsGood = 1.03;
    std::pair<double, ir::Ints> now{price(shape_), shape_};
    auto [least, best] = now;
    while (now.first < 2 * least) {
      const ir::Ints from = now.second;
      now.first = std::numeric_limits<double>::infinity();
      for (size_t axis = 0; axis < from.size(); ++axis) {
        if (!may_cut[axis] || from[axis] == 1) continue;
        ir::Ints sizes = from;
        sizes[axis] = blocks_of(from[axis], 2);
        now = std::min(now, std::pair(price(sizes), sizes));
      }
      least = std::min(least, now.first);
      if (now.first <= kAsGood * least) best = now.second;
    }
    return best;
  }

  /// With a further grid loop, whose tiles have about so many points.
  static Cover walking(Cover cover, size_t axis, const Stretch& stretch, int64_t size) {
    const auto& [unit, begin, end] = stretch;
    const int64_t extent = (end - begin) / unit;
    const int64_t step = blocks_of(extent, blocks_of(extent, blocks_of(size, unit)));
    cover.box[axis] = {Affine::dim(static_cast<int>(cover.grid.size())) * unit + begin,
                       step * unit};
    cover.grid.push_back({extent, step});
    return cover;
  }

  /// The longest part of an axis in which all tiles are alike.
  std::optional<Stretch> regular_stretch(const Cover& cover, size_t axis) const {
    const int64_t extent = shape_[axis];
    for (const int64_t unit : kUnits) {
      const int64_t units = extent / unit, widest = units / 4;
      const auto stretch = [&](int64_t before, int64_t after) {
        return Stretch{unit, before * unit, (units - after) * unit};
      };
      const auto is_regular = [&](int64_t before, int64_t after) {
        return place(walking(cover, axis, stretch(before, after), 1)).is_regular;
      };
      if (units < 2 || !is_regular(widest, widest)) continue;
      const auto narrowest = [&](const auto& suffices) {
        int64_t border = 0;
        while (border < widest && !suffices(border)) border = std::max<int64_t>(2 * border, 1);
        return std::min(border, widest);
      };
      const int64_t before = narrowest([&](int64_t border) { return is_regular(border, widest); });
      return stretch(before, narrowest([&](int64_t border) { return is_regular(before, border); }));
    }
    return std::nullopt;
  }

  /// The borders, and last the interior. Gives an axis along which that failed.
  std::optional<size_t> add_covers(const ir::Ints& sizes, std::vector<Cover>& covers) const {
    Cover interior{{}, inner_box(shape_, shape_)};
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (sizes[axis] == shape_[axis]) continue;
      const std::optional<Stretch> stretch = regular_stretch(interior, axis);
      // Borders along a second axis would be more code than they are worth.
      if (!stretch || (!covers.empty() && stretch->end - stretch->begin < shape_[axis]))
        return axis;
      for (const auto& [begin, end] :
           {std::pair(int64_t{0}, stretch->begin), std::pair(stretch->end, shape_[axis])}) {
        if (begin < end) covers.emplace_back(interior).box[axis] = {begin, end - begin};
      }
      interior = walking(interior, axis, *stretch, sizes[axis]);
    }
    covers.push_back(interior);
    return std::nullopt;
  }

  /// If not, the stages can share a loop over rows, and need no pipeline.
  bool overlaps(const Cover& cover) const {
    for (const std::optional<Box>& box : place(cover).boxes) {
      for (const auto& [first, size] : box.value_or(Box())) {
        for (int dim = 0; dim < std::ssize(cover.grid); ++dim) {
          const int64_t step = std::abs(first.stride(dim).value_or(0)) * cover.grid[dim].step;
          if (step != 0 && step < size) return true;
        }
      }
    }
    return false;
  }

  Nest tile_nest(const Link& link, const Box& box, const std::vector<GridLoop>& grid,
                 const std::map<BufferId, Patch>& patches) const {
    const auto relocate = [&](Nest& nest, const auto& moved) {
      rewrite(nest, [&](const Expr& e) {
        if (e->kind != Expr::Kind::Read || !is_inner(e->source)) return e;
        // Without a patch, its guard never holds in these tiles.
        if (!patches.contains(e->source)) return Expr::constant({e->type, 0});
        return Expr::read(e->source, e->type, {moved(patches.at(e->source), e->index[0], e)});
      });
      for (Store& store : nest.stores) {
        if (!link.is_sink) store.position = moved(patches.at(store.target), store.position, Expr());
      }
    };
    Nest nest = link.stage->nest;
    const int loops = static_cast<int>(nest.shape.size());
    relocate(nest, [&](const Patch& patch, const Affine& position, const Expr& read) {
      return patch.position(position, read ? link.windows->index(read) : ir::dims(loops));
    });
    ir::Ints shape;
    ir::Affines dims = ir::dims(loops, static_cast<int>(grid.size()));
    for (int loop = 0; loop < loops; ++loop) {
      shape.push_back(box[loop].size);
      dims[loop] = dims[loop] + box[loop].first;
    }
    nest = reindex(nest, bounds_of(grid), shape, dims);
    relocate(nest, [](const Patch& patch, const Affine& position, const Expr&) {
      return position - patch.origin;
    });
    return nest;
  }

  Group group_of(Cover cover) const {
    if (cover.grid.empty()) cover.grid.emplace_back();  // A tile lasts for one point of a grid.
    const Placed placed = place(cover);
    Group group{.grid = cover.grid, .reason = {"is a border of the overlapped tiles"}};
    std::map<BufferId, Patch> patches;
    for (size_t k = links_.size(); k-- > 0;) {
      if (!placed.boxes[k]) continue;
      const Stage& stage = *links_[k].stage;
      for (const Store& store : links_[k].is_sink ? std::vector<Store>() : stage.nest.stores) {
        const Patch& patch =
            patches.emplace(store.target, Patch(stage.nest, *placed.boxes[k])).first->second;
        group.tiles.push_back({store.target, patch.count, patch.whole});
      }
      group.add(stage);
      group.nests.push_back(tile_nest(links_[k], *placed.boxes[k], cover.grid, patches));
    }
    return group;
  }

  std::span<const Link> links_;
  const std::vector<Buffer>& buffers_;
  const ir::Target& target_;
  const ir::Ints& shape_;        ///< Of the sinks.
  std::vector<BufferId> inner_;  ///< What links write for each other.
  std::vector<Load> loads_;
};

}  // namespace

Box inner_box(const ir::Ints& shape, const ir::Ints& sizes) {
  Box box;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    box.push_back(
        {(shape[axis] - sizes[axis]) * (axis + 2) / (2 * std::ssize(shape) + 2), sizes[axis]});
  }
  return box;
}

std::optional<Box> box_of(const Stage& stage, Needs& needs) {
  std::optional<Box> box;
  for (const Store& store : stage.nest.stores) {
    const auto needed = needs.boxes.find(store.target);
    if (needed != needs.boxes.end()) box = box ? hull(*box, needed->second, needs) : needed->second;
  }
  return box;
}

std::vector<Group> in_overlapped_tiles(std::span<const Link> links,
                                       const std::vector<Buffer>& buffers,
                                       const ir::Target& target) {
  return Overlapper(links, buffers, target).groups();
}

}  // namespace isoform::codegen
