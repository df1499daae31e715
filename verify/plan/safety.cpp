#include "verify/plan/safety.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "codegen/plan/contraction.h"
#include "verify/plan/objection.h"
#include "verify/plan/tiles.h"
#include "verify/scalar/fold.h"

namespace isoform::verify {
namespace {

using codegen::Kernel;
using codegen::Nest;
using codegen::Store;
using ir::Affine;
using ir::Expr;

/// The region inside a Reduce or a Bind.
Region inside_of(const Expr& binder, const Region& region) {
  demand(binder->first_dim >= region.depth(), "an inner loop hides an outer one");
  ir::Affines sizes(binder->first_dim - region.depth(), 1);
  for (const Affine& size : binder->index) {
    const bool is_clamp = binder->kind == Expr::Kind::Bind;
    sizes.push_back(is_clamp ? size + 1 : size);
    demand(
        size.is_symbolic() &&
            (size.is_open() && !is_clamp ? true : region.proves(holds(at_least(sizes.back(), 1)))),
        "a loop has no points");
  }
  return region.extended(sizes);
}

/// The part of a position which depends on data, over a further dimension for each clamped index.
Affine shift_of(const Expr& e, ir::Affines dims, Region& region) {
  if (e->kind == Expr::Kind::Constant) return e->value.to_int();
  if (e->kind == Expr::Kind::Index) return e->index[0].substitute(dims);
  if (e->kind == Expr::Kind::Bind) {
    demand(e->first_dim >= std::ssize(dims), "an inner loop hides an outer one");
    dims.resize(e->first_dim, 0);
    dims.push_back(Affine::dim(region.depth()));
    region = region.extended({e->index[0] + 1});
    return shift_of(e->args[1], dims, region);
  }
  demand(applies(e, ir::ScalarOp::Add), "a store is at a position from data, which is not clamped");
  const Affine first = shift_of(e->args[0], dims, region);
  return first + shift_of(e->args[1], dims, region);
}

/// The expression that reads the element which a store writes.
Expr read_back(const Store& store, const Region& region) {
  const auto at = [&](const Affine& position) {
    return Expr::read(store.target, store.value->type, {position});
  };
  if (!store.shift) return at(store.position);
  ir::ExprNode bound = *store.shift;
  if (bound.kind != Expr::Kind::Bind) return {};
  const bool is_fixed = bound.args[1]->kind == Expr::Kind::Constant;
  if (!is_fixed && bound.args[1]->kind != Expr::Kind::Index) return {};
  const Affine shift = is_fixed ? bound.args[1]->value.to_int() : bound.args[1]->index[0];
  bound.args[1] = at(inside_of(store.shift, region).simplify(store.position + shift));
  bound.type = store.value->type;
  return Expr::of(std::move(bound));
}

class SafetyProver {
 public:
  SafetyProver(const Kernel& kernel, const std::vector<Use>& uses)
      : kernel_(kernel),
        first_(static_cast<int>(kernel.grid.size())),
        uses_(uses),
        tiles_(kernel.parameters.size()) {}

  void prove() {
    check_grid();
    if (kernel_.sort) check_sort(*kernel_.sort);
    for (const Nest& nest : kernel_.nests) check_nest(nest);
  }

 private:
  /// What the nests so far wrote to a parameter, at one point of the grid.
  struct Tile {
    std::optional<Affine> origin;
    std::vector<std::pair<Affine, const Nest*>> stores;
    Footprint written;
    int64_t prefix = 0;  ///< So many elements from the origin on are all written.
  };
  using Seen = std::unordered_set<Expr>;

  void check_grid() const {
    int64_t points = 1;
    for (const auto& [extent, step, limit] : kernel_.grid) {
      demand(!limit || (limit->is_symbolic() &&
                        region_of(kernel_, {}).proves(holds(at_least(extent, *limit)))),
             "a grid goes past its end");
      demand(step > 0 && step <= extent, "a tile of {} does not fit a loop of {}", step, extent);
      points *= codegen::blocks_of(extent, step);
    }
    demand(kernel_.shares > 0, "no thread runs it");
    if (first_ > 0 && kernel_.shares > 1)
      demand_partition(kernel_.division, kernel_.shares, points, kernel_.has_open_grid());
  }

  void check_sort(const codegen::RowSort& sort) {
    int64_t elements = sort.length;
    for (const codegen::GridLoop& loop : kernel_.grid) elements *= loop.extent;
    const auto &order = kernel_.parameters.at(sort.order),
               &scratch = kernel_.parameters.at(sort.scratch);
    demand(order.count == elements && scratch.count >= sort.length && !order.is_private &&
               scratch.is_private && order.element == ElementType::I64 &&
               scratch.element == order.element,
           "a sort has no room for its positions");
    demand(kernel_.nests.empty() && (first_ > 0 || kernel_.shares == 1), "a sort is not alone");
    Seen seen;
    check_reads(sort.before,
                region_of(kernel_, {sort.length, sort.length}).where(points_run(kernel_, {}), true),
                seen);
  }

  void check_nest(const Nest& nest) {
    demand(ir::product(nest.shape) > 0 &&
               std::ranges::all_of(nest.shape, [](int64_t size) { return size > 0; }),
           "a loop has no points");
    for (const ir::Constraint& c : nest.live) {
      for (int dim = first_; dim < first_ + std::ssize(nest.shape); ++dim) {
        const std::optional<int64_t> stride = c.value.stride(dim);
        demand(!c.is_equality && stride && (nest.contraction ? *stride == 0 : *stride <= 0),
               "its live points do not begin at its corner");
      }
      demand(!uses_dims(c.value, first_ + static_cast<int>(nest.shape.size())),
             "its live points depend on no loop of its own");
    }
    const Region region = region_of(kernel_, nest.shape).where(points_run(kernel_, nest), true);
    own_elements_.clear();
    for (const Store& store : nest.stores) {
      if (uses_[store.target] != Use::InPlace) continue;
      demand(!nest.overlaps && !nest.overruns && !nest.contraction,
             "it updates an element of x{} twice", store.target);
      own_elements_.insert(read_back(store, region));
    }
    Seen seen;
    if (nest.contraction) {
      // These are evaluated whatever guards the stores put around them.
      check_reads(prove_tiles(nest, kernel_), region, seen);
      if (nest.contraction->is_needed) check_reads(nest.contraction->is_needed, region, seen);
    } else {
      check_loops(nest);
    }
    for (const Store& store : nest.stores) check_store(store, region, seen);
    for (const Store& store : nest.stores) {
      if (!store.shift) tiles_[store.target].stores.emplace_back(store.position, &nest);
    }
  }

  void check_loops(const Nest& nest) const {
    const int loops = static_cast<int>(nest.shape.size());
    demand(nest.lanes > 0 && std::has_single_bit<unsigned>(nest.lanes), "a vector has {} lanes",
           nest.lanes);
    demand(!nest.overlaps || (loops > 0 && nest.shape.back() >= nest.lanes),
           "a last vector is pulled back to before its row");
    if (nest.parallel_loop < 0) return;
    demand(first_ == 0 && nest.parallel_loop < loops,
           "threads divide both the grid and a loop in it");
    const auto bounds_it = [&](const ir::Constraint& c) {
      return c.value.uses_dim(nest.parallel_loop);
    };
    demand_partition(nest.division, kernel_.shares, nest.rounds(nest.parallel_loop),
                     std::ranges::any_of(nest.live, bounds_it));
  }

  void check_store(const Store& store, const Region& region, Seen& seen) {
    const codegen::Parameter& array = kernel_.parameters[store.target];
    demand(store.value->type == array.element, "a store to x{} is of another type", store.target);
    check_reads(store.value, region, seen);
    if (store.shift) check_reads(store.shift, region, seen);
    Region shifted = region;
    const Affine shift = store.shift ? shift_of(store.shift, ir::dims(region.depth()), shifted) : 0;
    shifted.demand_within(store.position + shift, array.end(),
                          fmt::format("a store to x{}", store.target));
  }

  void check_reads(const Expr& e, const Region& region, Seen& seen, bool is_own_element = false) {
    if (e->kind == Expr::Kind::Constant) return;
    is_own_element |= own_elements_.contains(e);
    if (!is_own_element && !seen.insert(e).second) return;
    if (e->kind == Expr::Kind::Read) return check_read(e, region, is_own_element);
    for (size_t k = 0; k < e->args.size(); ++k) {
      const bool is_body = k == 1 && (e->kind == Expr::Kind::Reduce || e->kind == Expr::Kind::Bind);
      if (!is_body && e->kind != Expr::Kind::If) {
        check_reads(e->args[k], region, seen);
      } else if (e->args[k]->kind != Expr::Kind::Constant) {
        Seen seen_inside;
        check_reads(e->args[k], is_body ? inside_of(e, region) : region.where(e->guard, k == 0),
                    seen_inside, is_own_element);
      }
    }
  }

  void check_read(const Expr& read, const Region& region, bool is_own_element) {
    const codegen::Parameter& array = kernel_.parameters.at(read->source);
    const Affine& position = read->index.at(0);
    demand(read->type == array.element, "a read of x{} is of another type", read->source);
    const auto [low, high] = ir::range_of(position, region.bounds());
    if (low < 0 || high >= array.count || array.end().is_open()) {
      region.demand_within(position, array.end(), fmt::format("a read of x{}", read->source));
    }
    const Use use = uses_[read->source];
    demand(use != Use::InPlace || is_own_element, "it reads x{} where another point writes",
           read->source);
    demand(use != Use::Read || !array.is_private, "it reads x{}, a tile that nothing wrote",
           read->source);
    if (use != Use::Written) return;
    demand(first_ > 0, "it reads x{}, which another thread may not have written yet", read->source);
    const Tile& tile = tile_so_far(read->source);
    region.demand_within(region.simplify(position - tile.origin.value_or(0)), tile.prefix,
                         fmt::format("a read of what this tile wrote to x{}", read->source));
  }

  const Tile& tile_so_far(int parameter) {
    Tile& tile = tiles_[parameter];
    if (tile.stores.empty()) return tile;
    for (const auto& [position, nest] : std::exchange(tile.stores, {})) {
      const ir::Affines zeros(nest->shape.size(), 0);
      const Affine corner = position.substitute(ir::join(ir::dims(first_), zeros));
      if (!tile.origin) tile.origin = corner - corner.offset();
      const Affine local = position - *tile.origin;
      if (uses_dims(local, 0, first_)) give_up("the tiles of an array have different shapes");
      tile.written.add(local, ir::join(ir::Ints(first_, 1), nest->shape));
    }
    tile.prefix = tile.written.first_gap(kernel_.parameters[parameter].count);
    return tile;
  }

  const Kernel& kernel_;
  int first_;  ///< The dimension of a nest's first loop.
  const std::vector<Use>& uses_;
  std::vector<Tile> tiles_;
  Seen own_elements_;  ///< The reads of what the nest's stores update in place.
};

}  // namespace

void for_each_part(std::span<const Store> stores, const std::function<void(const Expr&)>& visit) {
  std::unordered_set<const ir::ExprNode*> seen;
  const auto walk = [&](const auto& self, const Expr& e) -> void {
    if (!e || !seen.insert(e.get()).second) return;
    visit(e);
    for (const Expr& argument : e->args) self(self, argument);
  };
  for (const Store& store : stores) {
    for (const Expr& e : {store.value, store.shift}) walk(walk, e);
  }
}

std::set<int> sources_in(std::span<const Store> stores) {
  std::set<int> sources;
  for_each_part(stores, [&](const Expr& e) {
    if (e->kind == Expr::Kind::Read) sources.insert(e->source);
  });
  return sources;
}

std::vector<Use> uses_in(const Kernel& kernel) {
  std::vector<Use> uses(kernel.parameters.size(), Use::Read);
  if (kernel.sort) uses.at(kernel.sort->order) = uses.at(kernel.sort->scratch) = Use::Written;
  for (const auto& [kind, value] :
       kernel.call ? kernel.call->arguments : std::vector<ir::RoutineCall::Argument>()) {
    if (kind == ir::RoutineCall::Argument::Kind::Updated) uses.at(value) = Use::InPlace;
    if (kind == ir::RoutineCall::Argument::Kind::Scratch) uses.at(value) = Use::Written;
  }
  for (const Nest& nest : kernel.nests) {
    const std::set<int> sources = sources_in(nest.stores);
    for (const Store& store : nest.stores) {
      Use& use = uses.at(store.target);
      use = std::max(use, sources.contains(store.target) ? Use::InPlace : Use::Written);
    }
  }
  return uses;
}

void prove_safe(const Kernel& kernel, const std::vector<Use>& uses) {
  SafetyProver(kernel, uses).prove();
}

Region region_of(const Kernel& kernel, const ir::Ints& shape) {
  ir::Bounds grid;
  for (const auto& [extent, step, limit] : kernel.grid) grid.push_back({0, extent - step});
  return Region(std::move(grid)).extended(shape);
}

ir::Guard points_run(const Kernel& kernel, const Nest& nest) {
  const int first = static_cast<int>(kernel.grid.size()),
            last = first + static_cast<int>(nest.shape.size()) - 1;
  ir::Guard run = nest.live;
  for (ir::Constraint& c : run) {
    if (nest.overruns) c.value = c.value - c.value.stride(last).value_or(0) * (nest.lanes - 1);
  }
  for (int dim = 0; dim < first; ++dim) {
    if (const auto& limit = kernel.grid[dim].limit) run.push_back(below(Affine::dim(dim), *limit));
  }
  for (int loop = 0; nest.contraction && loop < 3; ++loop) {
    const auto& [bounds, limits] = nest.contraction->counters[loop];
    const ir::Affines digits = ir::delinearize(Affine::dim(first + loop), ir::to_affines(bounds));
    for (size_t k = 0; k < digits.size(); ++k) {
      if (limits.at(k) != bounds[k]) run.push_back(below(digits[k], limits[k]));
    }
  }
  return run;
}

void add_positions(Footprint& footprint, const Affine& position, const Kernel& kernel,
                   const ir::Ints& shape) {
  ir::Ints trips;
  ir::Affines starts;
  for (const auto& [extent, step, limit] : kernel.grid) {
    starts.push_back(ir::min(Affine::dim(static_cast<int>(trips.size())) * step, extent - step));
    trips.push_back(codegen::blocks_of(extent, step));
  }
  footprint.add(position.substitute(starts), ir::join(trips, shape));
}

void demand_partition(const codegen::Division& division, int shares, int64_t rounds, bool is_open) {
  demand(!uses_dims(division.begin, 1) && !uses_dims(division.end, 1), "a share depends on a loop");
  const Affine all = is_open ? Affine::dim(0) : rounds;
  const Region any_number({{0, rounds}});
  Affine done = 0;
  for (int share = 0; share < shares; ++share) {
    const auto at = [&](const Affine& e) { return e.substitute(ir::Affines{share}, {&all, 1}); };
    const Affine begin = at(division.begin), end = at(division.end);
    demand(begin == done && any_number.proves(holds(at_least(end, begin))),
           "thread {} takes rounds {} to {}, after {} are done", share, begin.str(), end.str(),
           done.str());
    done = end;
  }
  demand(done == all, "the threads take {} of {} rounds", done.str(), all.str());
}

}  // namespace isoform::verify
