#pragma once

// What make_stages works with.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "codegen/plan/fusion.h"
#include "codegen/plan/live.h"
#include "codegen/plan/stage.h"

namespace isoform::codegen {

using Homes = std::vector<Home>;

/// Loops over all of a tensor.
inline Nest nest_over(const ir::Type& type, std::vector<Store> stores = {}) {
  return {type.shape, std::move(stores), live_in(type.extents(), type.shape)};
}

/// What the stagers of a program and of all its bodies write to.
struct Staging {
  const ir::Target& target;
  Numerics numerics;
  Purpose purpose;
  Staged staged;
  std::unordered_set<BufferId> swapped;
  std::unordered_set<BufferId> donated;
  int nodes = 0;  ///< Of the programs and bodies that were begun.

  Home allocate(const ir::Type& type, bool is_constant) {
    is_constant &= !type.is_open();
    staged.buffers.push_back({is_constant ? Buffer::Place::Constants : Buffer::Place::Workspace,
                              type.element, type.count()});
    if (type.is_open()) staged.buffers.back().fill = Fill{type.typical().count()};
    return Home::dense(static_cast<BufferId>(staged.buffers.size()) - 1, type.shape, is_constant);
  }

  /// Without a claim of its own, a store is claimed to be what it is, as a part of `node`.
  void run(Stage stage, int node, std::vector<Claim> claims, bool in_setup, Steps& steps) {
    if (ir::product(stage.nest.shape) == 0 || ir::product(stage.ordered) == 0) return;
    const Claim part{Claim::Kind::Lowering, node, stage.ordered, stage.nest.shape};
    if (stage.sort) {
      claims.push_back(part);
      claims.back().store.target = stage.sort->order;
      claims.back().sort = stage.sort;
    }
    for (size_t k = claims.size(); k < stage.nest.stores.size(); ++k) {
      claims.emplace_back(part).store = stage.nest.stores[k];
    }
    for (Claim& claim : claims) {
      claim.live = stage.nest.live;
      stage.claims.push_back(static_cast<int>(staged.claims.size()));
      staged.claims.push_back(std::move(claim));
    }
    (in_setup ? staged.setup : steps).push_back({.kernel = static_cast<int>(staged.stages.size())});
    staged.stages.push_back(std::move(stage));
  }

  /// Whether `home` holds all of a value in memory that a call may write.
  bool is_writable(const Home& home, const ir::Type& type) const {
    const Buffer& buffer = staged.buffers[home.buffer];
    return buffer.place == Buffer::Place::Workspace && buffer.count == type.count();
  }
};

/// Turns one program, or one body of a loop or branch, into stages.
class Stager {
 public:
  /// The buffers `owned` may be overwritten once the program has no more use for them.
  Stager(Staging& staging, const ir::Program& program, const Homes& arguments, Steps& steps,
         std::unordered_set<BufferId> owned = {})
      : staging_(staging),
        program_(program),
        steps_(steps),
        fusion_(program, arguments, staging.target, staging.numerics, staging.purpose),
        homes_(program.size()),
        owned_(std::move(owned)),
        first_buffer_(static_cast<BufferId>(staging.staged.buffers.size())),
        first_node_(std::exchange(staging.nodes, staging.nodes + program.size())) {
    for (ir::Value v = 0; v < program.argument_count(); ++v) settle(v, arguments[v]);
    for (ir::Value v = program.argument_count(); v < program.size(); ++v) stage(v);
  }

  const Home& result(size_t k) const { return homes_[program_.results()[k]]; }

  /// A buffer that holds result `k` and nothing else: its own if it can be, or else a copy.
  BufferId release(size_t k, bool may_be_swapped);

 private:
  const ir::Type& type(ir::Value v) const { return program_[v].type; }
  ir::Expr load(ir::Value v, const ir::Affines& index) const {
    return fusion_.load(v, index, homes_);
  }

  void settle(ir::Value v, Home home);
  void copy_to(const Home& home, ir::Value v, bool updates);
  Home copy(ir::Value v, bool is_constant);

  /// A new array, as a part of the lowering of `v`.
  Home fill(ir::Value v, const ir::Type& type, const ir::Expr& element, std::string_view op);

  /// Tells the last claim on each home that it completes a result of `v`.
  Homes as_results(ir::Value v, Homes homes);

  /// A home with every element of `v`, also along the axes on which it does not vary.
  Home dense_home(ir::Value v, bool is_constant);
  bool may_overwrite(ir::Value user, size_t operand);

  /// A home with the value of an operand of `user`, which `user` may overwrite.
  Home take(ir::Value user, size_t operand);
  void run(ir::Value v, Stage stage, std::vector<Claim> claims = {});
  void stage(ir::Value v);
  Homes stage_opaque(ir::Value v);
  void stage_root(ir::Value root);
  void stage_update(ir::Value v);

  // In stage_ordered.cpp.
  /// The results of a body over scalars, at a place with the given loops around it.
  std::vector<ir::Expr> call_scalar(
      ir::Value v, const ir::Ints& loops,
      const std::function<ir::Expr(int argument, int depth)>& argument);

  /// Runs `length` steps as an ordered loop, the last of `outer`. `make` is given the first of some
  /// steps and their number, and returns the stores that take them.
  void run_steps(
      ir::Value v, const ir::Affines& outer, const ir::Affine& length, int64_t at_once,
      const ir::Affines& rows,
      const std::function<std::vector<Store>(const ir::Affine& first, int64_t count)>& make);
  void stage_scan(ir::Value v);

  /// The folded axes are ordered loops, and all the accumulators take each step together.
  Homes stage_fold(ir::Value v);

  /// One stage finds the order, and ordinary stages gather the operands by it.
  Homes stage_sort(ir::Value v);

  /// The updates are an ordered loop. One that is out of range writes back the row that it finds.
  Homes stage_scatter(ir::Value v);
  std::vector<Store> scatter_stores(ir::Value v, const Homes& results,
                                    const std::vector<ir::Expr>& updates);
  Homes stage_routine(ir::Value v);

  // In stage_control.cpp.
  /// Ends a body by swapping each of its results into the given home, unless it is there.
  void hand_over(const Homes& homes);
  Homes stage_while(ir::Value v);
  Homes stage_case(ir::Value v);

  /// The body overwrites the value where it lies, so that it costs nothing unless it runs.
  Home stage_fallback(ir::Value v);

  /// Its operands are stored, which is all that it asks for.
  Homes stage_barrier(ir::Value v);

  Staging& staging_;
  const ir::Program& program_;
  Steps& steps_;
  Fusion fusion_;
  Homes homes_;
  std::unordered_map<ir::Value, Homes> opaque_results_;
  std::unordered_map<BufferId, ir::Value> busy_until_;
  std::unordered_set<BufferId> owned_;
  std::unordered_set<BufferId> released_;
  BufferId first_buffer_;
  int first_node_;
};

}  // namespace isoform::codegen
