#include "codegen/plan/groups.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include "codegen/plan/cost.h"
#include "codegen/plan/estimate.h"
#include "codegen/plan/exprs.h"
#include "codegen/plan/live.h"
#include "codegen/plan/pieces.h"
#include "codegen/plan/pipelines.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

// Budgets for the time to plan and to compile.
constexpr size_t kMostMembers = 12;
constexpr size_t kMostSiblingStores = 8;
/// Threads divide a grid, where a contraction could divide its own tiles far more evenly.
constexpr int64_t kFewestContractedTiles = 12;
/// Not to need a byte beyond the caches is worth so many reads of it, even where those would hide
/// behind arithmetic.
constexpr double kPassesWorthMemory = 8;
/// The share of that for a buffer that is so large only in some calls.
constexpr double kAtLargeSizes = 0.125;

/// A Read or Store, with the ranges of the dimensions in its scope.
struct Access {
  BufferId buffer;
  Affine position;
  ir::Bounds bounds;
  bool writes = false;
};

std::vector<Access> accesses_of(const Nest& nest) {
  std::vector<Access> accesses;
  const ir::Bounds outer = ir::bounds_of(nest.shape);
  for (const Store& store : nest.stores) {
    accesses.push_back({store.target, store.position, outer, true});
  }
  std::set<std::pair<const ir::ExprNode*, const ir::ExprNode*>> seen;
  const auto visit = [&](const auto& self, const Expr& e, const ir::ExprNode* scope,
                         const ir::Bounds& bounds) -> void {
    if (!seen.emplace(e.get(), scope).second) return;
    if (e->kind == Expr::Kind::Read) accesses.push_back({e->source, e->index[0], bounds});
    if (binds_dims(e)) {
      self(self, e->args[0], scope, bounds);
      self(self, e->args[1], e.get(), bounds_inside(e, bounds));
    } else {
      for (const Expr& argument : e->args) self(self, argument, scope, bounds);
    }
  };
  for (const Expr& root : exprs_of(nest.stores)) visit(visit, root, nullptr, outer);
  return accesses;
}

struct Member {
  Stage stage;
  std::vector<Access> accesses;
  bool contracts;
  ir::Ints loops;  ///< Its loop along each of the group's axes.

  explicit Member(Stage given)
      : stage(std::move(given)),
        accesses(accesses_of(stage.nest)),
        contracts(has_contraction(stage.nest)) {}

  /// The positions that an access reaches while the first `axes` axes stay at zero.
  ir::Interval reach_in_row(const Access& access, size_t axes) const {
    ir::Bounds bounds = access.bounds;
    for (size_t axis = 0; axis < axes; ++axis) bounds[loops[axis]] = {0, 0};
    return ir::range_of(access.position, bounds);
  }
};

/// Stages that no other stage reads yet, so that they may still be put off until a reader joins.
struct OpenGroup {
  std::vector<Member> members;
  ir::Ints axes;  ///< The sizes of the leading axes of what its members pass to each other.
  std::optional<double> seconds;
  double saving = 0;  ///< Over a kernel for each member.
};

class Grouper {
 public:
  Grouper(const std::vector<Buffer>& buffers, const std::vector<Usage>& usage,
          const ir::Target& target)
      : buffers_(buffers), usage_(usage), target_(target) {}

  void add(Stage stage) {
    if (stage.is_barrier()) return add_barrier(std::move(stage));
    Member member(std::move(stage));
    const auto is_sole_writer = [&](const Store& store) {
      return usage_[store.target].writers == 1;
    };
    const bool is_whole = std::ranges::all_of(member.stage.nest.stores, is_sole_writer);
    const std::vector<Store> stores = member.stage.nest.stores;

    std::optional<int> home;
    for (const int producer : producers_of(member)) {
      OpenGroup& group = open_.at(producer);
      if (!home && is_whole && (join_reshaped(group, member) || join(group, member))) {
        home = producer;
      } else {
        close(producer);
      }
    }
    if (!home && is_whole && !open_.empty() && adopt(open_.rbegin()->second, member)) {
      home = open_.rbegin()->first;
    }
    if (!home) {
      home = next_id_++;
      OpenGroup& group = open_[*home];
      group.axes = member.stage.nest.shape;
      member.loops = ir::range(0, std::ssize(group.axes));
      group.members.push_back(std::move(member));
    }
    for (const Store& store : stores) writer_[store.target] = *home;
    if (!is_whole) close(*home);
  }

  void add(std::vector<Group> groups) {
    close_all();
    groups_ = ir::join(std::move(groups_), groups);
  }

  std::vector<Group> finish() && {
    close_all();
    return std::move(groups_);
  }

 private:
  /// The open groups that it reads: first the one that passes it the largest array, or the latest.
  std::vector<int> producers_of(const Member& member) const {
    std::map<int, int64_t> passed;
    for (const Access& access : member.accesses) {
      const auto found = writer_.find(access.buffer);
      if (access.writes || found == writer_.end() || !open_.contains(found->second)) continue;
      int64_t& bytes = passed[found->second];
      bytes = std::max(bytes, buffers_[access.buffer].typical_bytes());
    }
    const auto ids = std::views::keys(passed);
    std::vector<int> producers(ids.begin(), ids.end());
    std::ranges::sort(producers, std::greater(), [&](int id) { return std::pair(passed[id], id); });
    return producers;
  }

  void add_barrier(Stage stage) {
    close_all();
    Group group{.ops = stage.ops,
                .values = stage.values,
                .sort = stage.sort,
                .call = stage.call,
                .is_ordered = !stage.ordered.empty(),
                .claims = stage.claims};
    for (const int64_t extent : stage.sort || stage.call ? stage.nest.shape : stage.ordered) {
      const Affine limit =
          limit_of(stage.nest.live, static_cast<int>(group.grid.size()), extent, 0);
      group.grid.push_back({extent, 1, limit == extent ? std::nullopt : std::optional(limit)});
    }
    if (stage.sort) {
      group.tiles = {{stage.sort->scratch, stage.sort->length}};
    } else if (stage.call) {
      for (const auto& [kind, id] : stage.call->arguments) {
        if (kind == ir::RoutineCall::Argument::Kind::Scratch)
          group.tiles.push_back({static_cast<BufferId>(id), buffers_[id].count});
      }
    } else {
      group.nests = {std::move(stage.nest)};
    }
    groups_.push_back(std::move(group));
  }

  int64_t element_bytes(BufferId buffer) const { return ir::byte_size(buffers_[buffer].element); }

  /// Makes one nest of two that have the same loops and read the same large array.
  bool adopt(OpenGroup& group, const Member& member) const {
    Member& sibling = group.members.front();
    const Nest& nest = member.stage.nest;
    if (group.members.size() > 1 || sibling.contracts || member.contracts ||
        sibling.stage.nest.shape != nest.shape || sibling.stage.nest.live != nest.live ||
        sibling.stage.nest.stores.size() + nest.stores.size() > kMostSiblingStores) {
      return false;
    }
    const auto is_shared = [&](const Access& a) {
      return !a.writes && buffers_[a.buffer].count >= ir::product(nest.shape) &&
             std::ranges::any_of(sibling.accesses, [&](const Access& b) {
               return a.buffer == b.buffer && a.position == b.position;
             });
    };
    if (std::ranges::none_of(member.accesses, is_shared)) return false;
    sibling.stage.nest.stores = ir::join(sibling.stage.nest.stores, nest.stores);
    sibling.stage.ops = ir::join(sibling.stage.ops, member.stage.ops);
    sibling.stage.values = ir::join(sibling.stage.values, member.stage.values);
    sibling.stage.claims = ir::join(sibling.stage.claims, member.stage.claims);
    sibling.accesses = ir::join(sibling.accesses, member.accesses);
    group.seconds.reset();
    return true;
  }

  /// Whether an access stays in the row that the member's loops are at, of a buffer whose leading
  /// axes are `axes`.
  bool stays_in_row(const Member& member, const Access& access, const ir::Ints& axes) const {
    const int64_t count = buffers_[access.buffer].count;
    const int64_t row = count / ir::product(axes);
    if (row * ir::product(axes) != count) return false;
    const ir::Ints strides = ir::strides(axes);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (access.position.stride(member.loops[axis]) != strides[axis] * row) return false;
    }
    const ir::Interval reach = member.reach_in_row(access, axes.size());
    return reach.low >= 0 && reach.high < row;
  }

  /// Whether the tiles of the last axis have cache lines of their own.
  bool suits_tiles(const Member& member, size_t axes) const {
    const int last = static_cast<int>(member.loops[axes - 1]);
    return std::ranges::all_of(member.accesses, [&](const Access& access) {
      const int64_t step = std::abs(access.position.stride(last).value_or(0));
      return !access.position.uses_dim(last) ||
             step * element_bytes(access.buffer) >=
                 std::min(span_bytes(member, access, axes) - element_bytes(access.buffer),
                          kCacheLine);
    });
  }

  /// Of what an access reaches in one row.
  int64_t span_bytes(const Member& member, const Access& access, size_t axes) const {
    const ir::Interval reach = member.reach_in_row(access, axes);
    return std::min(reach.high - reach.low + 1, buffers_[access.buffer].count) *
           element_bytes(access.buffer);
  }

  /// Likewise, without the room that open sizes typically leave unused.
  int64_t live_span_bytes(const Member& member, const Access& access, size_t axes) const {
    if (!buffers_[access.buffer].fill) return span_bytes(member, access, axes);
    const ir::Ints shape = typical_shape(member.stage.nest, 0);
    int64_t bytes = buffers_[access.buffer].typical_bytes();
    for (const int64_t loop : std::span(member.loops).first(axes)) {
      if (access.position.uses_dim(static_cast<int>(loop))) bytes /= shape[loop];
    }
    return std::min(bytes, span_bytes(member, access, axes));
  }

  /// The seconds of the members as one kernel, with a grid over `axes`, if there are any.
  double price(std::span<const Member> members, const ir::Ints& axes) const {
    ir::Ints used = typical_shape(members.front().stage.nest, 0);
    used.resize(axes.size());
    const int64_t rows = axes.empty() ? 1 : std::min(tile_rows(members, axes), used.back());
    const int64_t tiles =
        axes.empty() ? 1 : ir::product(used) / used.back() * blocks_of(used.back(), rows);
    if (!axes.empty() && tiles < kFewestContractedTiles &&
        std::ranges::any_of(members, &Member::contracts)) {
      return std::numeric_limits<double>::infinity();
    }
    const std::vector<BufferId> unseen =
        axes.empty() ? std::vector<BufferId>() : unseen_outside(members);
    const double common = axes.empty() ? 0 : common_bytes(members, axes.size());
    const double tile =
        axes.empty() ? 0 : rows * row_bytes(members, axes.size(), &Grouper::live_span_bytes);
    const double near = seconds_a_byte(tile + common, target_);
    // No prefetch spans two tiles, so each waits for what the second level did not keep.
    double total =
        target_.rates.kernel_seconds +
        tiles * common *
            std::max(seconds_a_byte(tile + 2 * common, target_) - 1 / target_.rates.l2_bytes, 0.0);
    if (!axes.empty())
      total -= kPassesWorthMemory * spared_bytes(members) / target_.rates.memory_bytes;
    std::set<BufferId> in_tile(unseen.begin(), unseen.end());
    for (const Member& member : members) {
      ir::Ints shape = typical_shape(member.stage.nest, 0);
      for (size_t k = 0; k < axes.size(); ++k)
        shape[member.loops[k]] = k + 1 < axes.size() ? 1 : rows;
      std::map<BufferId, double> touched;
      for (const Access& access : member.accesses) {
        touched[access.buffer] =
            (access.writes ? kWrittenByte : 1) *
            std::min(span_bytes(member, access, 0), buffers_[access.buffer].typical_bytes());
      }
      double near_bytes = 0, far_bytes = 0;
      for (const auto& [buffer, bytes] : touched)
        (in_tile.insert(buffer).second ? far_bytes : near_bytes) += bytes;
      const double far = seconds_a_byte(kNeighbours * (near_bytes + far_bytes), target_);
      total += overlapped(tiles * least_seconds({shape, member.stage.nest.stores}, target_),
                          near_bytes * std::min(near, far) + far_bytes * far);
    }
    return total;
  }

  /// The most leading axes along which the last member reads only its own rows of the others'.
  size_t common_axes(OpenGroup& group) const {
    Member& member = group.members.back();
    std::vector<std::pair<const Member*, const Access*>> passed;
    for (const Member& writer : std::span(group.members).first(group.members.size() - 1)) {
      for (const Access& write : writer.accesses) {
        for (const Access& read : member.accesses) {
          if (!write.writes || read.writes || read.buffer != write.buffer) continue;
          passed.insert(passed.end(), {{&member, &read}, {&writer, &write}});
        }
      }
    }
    if (passed.empty()) return 0;  // With other loops, it was found to read none of them.
    member.loops = matching_loops(member, *passed.front().second, group.axes);
    for (size_t count = member.loops.size(); count > 0; --count) {
      const ir::Ints axes(group.axes.begin(), group.axes.begin() + count);
      const auto keeps_row = [&](const auto& use) {
        return stays_in_row(*use.first, *use.second, axes);
      };
      const auto suits = [&](const Member& other) { return suits_tiles(other, count); };
      if (std::ranges::all_of(passed, keeps_row) && std::ranges::all_of(group.members, suits))
        return count;
    }
    return 0;
  }

  /// Adds the member to the group, if they share some axes and are cheaper together.
  bool join(OpenGroup& group, Member& member) const {
    if (group.members.size() >= kMostMembers) return false;
    group.members.push_back(std::move(member));
    const std::span<const Member> all = group.members;
    if (const size_t count = common_axes(group); count > 0) {
      const ir::Ints axes(group.axes.begin(), group.axes.begin() + count);
      const double together = price(all, axes);
      if (!group.seconds && std::isfinite(together)) group.seconds = price(all.first(1), {});
      const double saving = group.seconds ? *group.seconds + price(all.last(1), {}) - together : 0;
      if (saving > 0) {
        group.axes = axes;
        group.seconds = together;
        group.saving += saving;
        return true;
      }
    }
    member = std::move(group.members.back());
    group.members.pop_back();
    return false;
  }

  /// Products and reshapes walk several axes as one, so a reader may first need the group's loops.
  bool join_reshaped(OpenGroup& group, const Member& member) const {
    Stage stage = member.stage;
    stage.nest = with_leading_loops_like(std::move(stage.nest), group.axes);
    if (stage.nest.shape == member.stage.nest.shape) return false;
    Member reshaped(std::move(stage));
    return join(group, reshaped);
  }

  /// The member's loops that walk the leading axes of what it reads, for as many as have one.
  ir::Ints matching_loops(const Member& member, const Access& read, const ir::Ints& axes) const {
    ir::Ints loops;
    int64_t stride = buffers_[read.buffer].count;
    for (const int64_t extent : axes) {
      stride /= extent;
      const ir::Ints& shape = member.stage.nest.shape;
      int loop = 0;
      while (loop < std::ssize(shape) &&
             (shape[loop] != extent || read.position.stride(loop) != stride)) {
        ++loop;
      }
      if (loop == std::ssize(shape) || ir::contains(loops, loop)) break;
      loops.push_back(loop);
    }
    return loops;
  }

  /// What the members touch for each point of the last axis.
  int64_t row_bytes(std::span<const Member> members, size_t axes,
                    decltype(&Grouper::span_bytes) span = &Grouper::span_bytes) const {
    std::map<BufferId, int64_t> touched;
    for (const Member& member : members) {
      const int last = static_cast<int>(member.loops[axes - 1]);
      for (const Access& access : member.accesses) {
        if (!access.position.uses_dim(last)) continue;
        const int64_t step = std::abs(access.position.stride(last).value_or(1));
        touched[access.buffer] =
            std::min((this->*span)(member, access, axes), step * element_bytes(access.buffer));
      }
    }
    int64_t bytes = 0;
    for (const auto& [buffer, part] : touched) bytes += part;
    return std::max<int64_t>(bytes, 1);
  }

  /// What the members' contractions read again for each tile.
  double common_bytes(std::span<const Member> members, size_t axes) const {
    double bytes = 0;
    for (const Member& member : members) {
      for (const Access& access : member.accesses) {
        const bool is_common = !access.position.uses_dim(static_cast<int>(member.loops[axes - 1]));
        if (member.contracts && is_common) bytes += live_span_bytes(member, access, axes);
      }
    }
    return bytes;
  }

  /// As many as the first level holds, or the second if a contraction is to have rows enough.
  int64_t tile_rows(std::span<const Member> members, const ir::Ints& axes) const {
    constexpr int64_t kTileHeight = 6, kMostContractedRows = 16 * kTileHeight;
    const int64_t extent = axes.back();
    const bool contracts = std::ranges::any_of(members, &Member::contracts);
    const int64_t room = contracts ? target_.l2_bytes / 2 : target_.l1_bytes * 3 / 4;
    int64_t most = std::max<int64_t>(room / row_bytes(members, axes.size()), 1);
    if (contracts) {
      // What all rows read is then fetched from afar for each tile, so a tile needs rows enough.
      const double common = common_bytes(members, axes.size());
      const int64_t least = 4 * common > target_.l3_bytes ? kMostContractedRows
                            : common > room               ? kMostContractedRows / 2
                                                          : 1;
      most = std::clamp(most, least, kMostContractedRows);
    }
    if (most >= extent || (!contracts && 2 * most >= extent)) return extent;
    int64_t unit = contracts ? kTileHeight : extent >= 8 * most ? 8 : 1;
    if (unit > most) unit = 1;
    // The last tile repeats some rows: take the size that repeats fewest.
    int64_t best = most / unit * unit;
    const auto rows_done = [&](int64_t rows) { return blocks_of(extent, rows) * rows; };
    for (int64_t rows = best; 2 * rows >= most; rows -= unit) {
      if (rows_done(rows) + extent / 200 < rows_done(best)) best = rows;
    }
    return best;
  }

  /// The member's nest for one tile, at the grid's point.
  static Nest tile_nest(const Member& member, const std::vector<GridLoop>& grid) {
    const Nest& nest = member.stage.nest;
    const auto first_axis = member.loops.begin(), end_axis = first_axis + grid.size();
    ir::Ints shape;
    ir::Affines dims;
    for (int loop = 0; loop < std::ssize(nest.shape); ++loop) {
      const size_t axis = std::find(first_axis, end_axis, loop) - first_axis;
      const Affine inner = Affine::dim(static_cast<int>(grid.size() + shape.size()));
      shape.push_back(axis < grid.size() ? grid[axis].step : nest.shape[loop]);
      dims.push_back(axis < grid.size() ? Affine::dim(static_cast<int>(axis)) + inner : inner);
    }
    return reindex(nest, bounds_of(grid), shape, dims);
  }

  void close(int id) {
    const OpenGroup open = std::move(open_.extract(id).mapped());
    Group& group = groups_.emplace_back();
    for (const Member& member : open.members) group.add(member.stage);
    if (open.members.size() == 1) {
      group.nests = {open.members.front().stage.nest};
      return;
    }
    for (const int64_t extent : open.axes) {
      const size_t axis = group.grid.size();
      Affine limit = 0;
      for (const Member& member : open.members) {
        const Affine own =
            limit_of(member.stage.nest.live, static_cast<int>(member.loops[axis]), extent, 0);
        limit = &member == open.members.data() ? own : ir::simplify(max(limit, own));
      }
      group.grid.push_back({extent, 1, limit == extent ? std::nullopt : std::optional(limit)});
    }
    group.grid.back().step = tile_rows(open.members, open.axes);
    group.reason = {"keeps what one nest writes in the cache for the next", open.saving};
    for (const Member& member : open.members) group.nests.push_back(tile_nest(member, group.grid));
    shrink_to_one_tile(group, unseen_outside(open.members), open.axes);
  }

  /// For each workspace buffer that the members write, the share of its readers that is among them.
  std::map<BufferId, double> shares_read(std::span<const Member> members) const {
    std::map<BufferId, int> readers;
    for (const Member& member : members) {
      for (const BufferId source : sources_of(member.stage.nest)) ++readers[source];
    }
    std::map<BufferId, double> shares;
    for (const Member& member : members) {
      for (const Store& store : member.stage.nest.stores) {
        if (buffers_[store.target].place == Buffer::Place::Workspace && readers[store.target] > 0)
          shares[store.target] = 1.0 * readers[store.target] / usage_[store.target].readers;
      }
    }
    return shares;
  }

  std::vector<BufferId> unseen_outside(std::span<const Member> members) const {
    std::vector<BufferId> unseen;
    for (const auto& [buffer, share] : shares_read(members)) {
      if (share == 1) unseen.push_back(buffer);
    }
    return unseen;
  }

  /// Beyond the caches. Each reader that joins is a step toward sparing a buffer.
  double spared_bytes(std::span<const Member> members) const {
    double bytes = 0;
    for (const auto& [id, share] : shares_read(members)) {
      const double typical = buffers_[id].typical_bytes();
      const bool may_outgrow = buffers_[id].fill && buffers_[id].bytes() > target_.l3_bytes;
      bytes +=
          share * std::max(typical - target_.l3_bytes, may_outgrow ? kAtLargeSizes * typical : 0);
    }
    return bytes;
  }

  /// Makes every tile use the place of the first, in buffers whose leading axes were `axes`.
  void shrink_to_one_tile(Group& group, const std::vector<BufferId>& shrunk,
                          const ir::Ints& axes) const {
    const Affine first_row =
        ir::linearize(ir::dims(static_cast<int>(axes.size())), ir::to_affines(axes));
    for (const BufferId buffer : shrunk) {
      const int64_t row = buffers_[buffer].count / ir::product(axes);
      group.tiles.push_back(
          {buffer, row * group.grid.back().step, first_row * row + Affine::symbol(0)});
    }
    const auto is_shrunk = [&](BufferId buffer) { return std::ranges::count(shrunk, buffer) > 0; };
    const ir::Affines first_tile(group.grid.size(), 0);
    for (Nest& nest : group.nests) {
      rewrite(nest, [&](const Expr& e) {
        if (e->kind != Expr::Kind::Read || !is_shrunk(e->source)) return e;
        return Expr::read(e->source, e->type, {e->index[0].substitute(first_tile)});
      });
      for (Store& store : nest.stores) {
        if (is_shrunk(store.target)) store.position = store.position.substitute(first_tile);
      }
    }
  }

  void close_all() {
    while (!open_.empty()) close(open_.begin()->first);
  }

  const std::vector<Buffer>& buffers_;
  const std::vector<Usage>& usage_;
  const ir::Target& target_;
  std::map<int, OpenGroup> open_;
  std::unordered_map<BufferId, int> writer_;
  int next_id_ = 0;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Group> group_stages(std::vector<Stage> stages, const std::vector<Buffer>& buffers,
                                const std::vector<Usage>& usage, const ir::Target& target) {
  Grouper grouper(buffers, usage, target);
  std::map<size_t, std::vector<Group>> piped;
  for (Pipeline& pipeline : find_pipelines(stages, buffers, usage, target)) {
    for (const size_t k : pipeline.stages) piped[k] = {};
    piped[pipeline.stages.back()] = std::move(pipeline.groups);
  }
  for (size_t k = 0; k < stages.size(); ++k) {
    if (!piped.contains(k)) {
      grouper.add(std::move(stages[k]));
    } else if (!piped[k].empty()) {
      grouper.add(std::move(piped[k]));
    }
  }
  return std::move(grouper).finish();
}

}  // namespace isoform::codegen
