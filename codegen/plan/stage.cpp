#include "codegen/plan/stage.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "codegen/plan/exprs.h"
#include "codegen/plan/fusion.h"
#include "codegen/plan/live.h"
#include "codegen/plan/masks.h"
#include "codegen/plan/ports.h"
#include "codegen/plan/running_total.h"
#include "ir/control/loop.h"
#include "ir/ops/ops.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;
using ir::Value;
using Homes = std::vector<Home>;
using Place = Buffer::Place;

/// The steps of a fold or scan are taken this many at a time, so that their loads are shared.
constexpr int64_t kStepsAtOnce = 8;
constexpr ir::Value kLargestRepeatedBody = 24;

Expr i64_constant(int64_t value) {
  return Expr::constant(ir::Scalar::of_int(ElementType::I64, value));
}

/// Loops over all of a tensor.
Nest nest_over(const ir::Type& type, std::vector<Store> stores = {}) {
  return {type.shape, std::move(stores), live_in(type.extents(), type.shape)};
}

/// A stage whose first `ordered` loops, of all these, run in order.
Stage in_order(const ir::Affines& loops, size_t ordered, std::vector<Store> stores) {
  const ir::Ints shape = ir::bounds_on(loops);
  return {
      .nest = {{shape.begin() + ordered, shape.end()}, std::move(stores), live_in(loops, shape)},
      .ordered = {shape.begin(), shape.begin() + ordered},
      .updates = true};
}

std::vector<BufferId> buffers_of(const Homes& homes) {
  std::vector<BufferId> buffers;
  for (const Home& home : homes) buffers.push_back(home.buffer);
  return buffers;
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
    staged.buffers.push_back(
        {is_constant ? Place::Constants : Place::Workspace, type.element, type.count()});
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
    return buffer.place == Place::Workspace && buffer.count == type.count();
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
    for (Value v = 0; v < program.argument_count(); ++v) settle(v, arguments[v]);
    for (Value v = program.argument_count(); v < program.size(); ++v) stage(v);
  }

  const Home& result(size_t k) const { return homes_[program_.results()[k]]; }

  /// A buffer that holds result `k` and nothing else: its own if it can be, or else a copy.
  BufferId release(size_t k, bool may_be_swapped) {
    const Value v = program_.results()[k];
    const BufferId buffer = homes_[v].buffer;
    const bool is_own = buffer >= first_buffer_ && staging_.is_writable(homes_[v], type(v)) &&
                        (may_be_swapped || !staging_.swapped.contains(buffer));
    return is_own && released_.insert(buffer).second ? buffer : copy(v, false).buffer;
  }

 private:
  const ir::Type& type(Value v) const { return program_[v].type; }
  Expr load(Value v, const ir::Affines& index) const { return fusion_.load(v, index, homes_); }

  void settle(Value v, Home home) {
    Value& until = busy_until_[home.buffer];
    until = std::max(until, fusion_.last_reader(v));
    homes_[v] = std::move(home);
  }

  void copy_to(const Home& home, Value v, bool updates) {
    const ir::Affines index = ir::dims(type(v).rank());
    const Store store{home.buffer, home.position(index), load(v, index)};
    staging_.run({.nest = nest_over(type(v), {store}), .ops = {"copy"}, .updates = updates},
                 first_node_ + v,
                 {{.kind = Claim::Kind::Copy, .shape = type(v).shape, .store = store}},
                 home.is_constant, steps_);
  }

  Home copy(Value v, bool is_constant) {
    Home home = staging_.allocate(type(v), is_constant);
    // That of a donated argument stays a kernel of its own, which a call can leave out.
    copy_to(home, v, staging_.donated.contains(homes_[v].buffer));
    return home;
  }

  /// A new array, as a part of the lowering of `v`.
  Home fill(Value v, const ir::Type& type, const Expr& element, std::string_view op) {
    Home home = staging_.allocate(type, fusion_.is_constant(v));
    const Store store{home.buffer, home.position(ir::dims(type.rank())), element};
    staging_.run({.nest = nest_over(type, {store}), .ops = {op}}, first_node_ + v, {},
                 home.is_constant, steps_);
    return home;
  }

  /// Tells the last claim on each home that it completes a result of `v`.
  Homes as_results(Value v, Homes homes) {
    std::vector<Claim>& claims = staging_.staged.claims;
    for (int k = 0; k < std::ssize(homes); ++k) {
      for (auto claim = claims.rbegin(); claim != claims.rend(); ++claim) {
        if (claim->node != first_node_ + v) break;
        if (claim->store.target != homes[k].buffer) continue;
        claim->result = k;
        break;
      }
    }
    return homes;
  }

  /// A home with every element of `v`, also along the axes on which it does not vary.
  Home dense_home(Value v, bool is_constant) {
    const bool is_dense = staging_.staged.buffers[homes_[v].buffer].count == type(v).count();
    return is_dense ? homes_[v] : copy(v, is_constant);
  }

  bool may_overwrite(Value user, size_t operand) {
    const ir::Values& operands = program_[user].operands;
    const Value v = operands[operand];
    const BufferId buffer = homes_[v].buffer;
    const auto lives_there = [&](Value x) { return homes_[x].buffer == buffer; };
    return (buffer >= first_buffer_ || owned_.contains(buffer)) &&
           staging_.is_writable(homes_[v], type(v)) && busy_until_[buffer] <= user &&
           std::ranges::count_if(operands, lives_there) == 1;
  }

  /// A home with the value of an operand of `user`, which `user` may overwrite.
  Home take(Value user, size_t operand) {
    const Value v = program_[user].operands[operand];
    return may_overwrite(user, operand) ? homes_[v] : copy(v, fusion_.is_constant(user));
  }

  void run(Value v, Stage stage, std::vector<Claim> claims = {}) {
    if (stage.ops.empty()) stage.ops = {program_[v].op->name};
    stage.values = ir::join({v}, fusion_.riders(v));
    staging_.run(std::move(stage), first_node_ + v, std::move(claims), fusion_.is_constant(v),
                 steps_);
  }

  void stage(Value v) {
    const ir::Node& node = program_[v];
    switch (fusion_.role(v)) {
      case Fusion::Role::Inline:
      case Fusion::Role::Rider:
        return;
      case Fusion::Role::Root:
        return stage_root(v);
      case Fusion::Role::Update:
        return stage_update(v);
      case Fusion::Role::Scan:
        return stage_scan(v);
      case Fusion::Role::Alias: {
        const Home& source = homes_[node.operands[0]];
        return settle(v, Home::dense(source.buffer, node.type.shape, source.is_constant));
      }
      case Fusion::Role::Given:
        break;
    }
    if (node.is(ir::kConstant)) {
      settle(v, staging_.allocate(node.type, true));
      staging_.staged.buffers.back().value = node.value();
    } else if (node.is(ir::kResult)) {
      settle(v, opaque_results_.at(node.operands[0])[node.number("index")]);
    } else {
      opaque_results_[v] = stage_opaque(v);
    }
  }

  Homes stage_opaque(Value v) {
    const ir::Node& node = program_[v];
    if (node.is(ir::kFold)) return as_results(v, stage_fold(v));
    if (node.is(ir::kSort)) return as_results(v, stage_sort(v));
    if (node.is(ir::kScatter)) return as_results(v, stage_scatter(v));
    if (node.is(ir::kWhile)) return stage_while(v);
    if (node.is(ir::kCase)) return stage_case(v);
    if (node.is(ir::kFallback)) return {stage_fallback(v)};
    expect(node.is(ir::kBarrier), "each opaque op has a lowering");
    return stage_barrier(v);
  }

  void stage_root(Value root) {
    const ir::Ints& shape = fusion_.stored_shape(root);
    const ir::Values stored = ir::join({root}, fusion_.riders(root));
    ir::Affines extents = type(root).extents();
    for (size_t k = 0; k < shape.size(); ++k) {
      if (shape[k] == 1) extents[k] = 1;
    }
    const ir::Type kept = ir::Type::of(type(root).element, extents);
    for (const Value v : stored) {
      settle(v, staging_.allocate(kept.with(type(v).element), fusion_.is_constant(root)));
      staging_.staged.buffers.back().reason = {fusion_.reason(v)};
      staging_.staged.buffers.back().has_zero_runs = has_zero_runs(program_, v);
    }
    if (ir::product(shape) == 0 || !fusion_.is_planned(root)) return;
    Nest nest = nest_over(kept);
    const std::vector<Expr> elements = fusion_.expand(root, homes_);
    std::vector<Claim> claims;
    for (size_t k = 0; k < stored.size(); ++k) {
      const Home& home = homes_[stored[k]];
      nest.stores.push_back({home.buffer, home.position(ir::dims(type(root).rank())), elements[k]});
      claims.push_back({.node = first_node_ + stored[k],
                        .shape = shape,
                        .store = {home.buffer, nest.stores[k].position}});
    }
    run(root, {.nest = std::move(nest), .ops = fusion_.ops(root)}, std::move(claims));
  }

  void stage_update(Value v) {
    const ir::Values& operands = program_[v].operands;
    const Home home = take(v, 0);
    const ir::Type& window = type(operands[1]);
    const int rank = type(v).rank();
    Store store{home.buffer, home.position(ir::dims(rank)), load(operands[1], ir::dims(rank))};
    for (int k = 0; k < rank; ++k) {
      const Affine highest = type(v).extent(k) - window.extent(k);
      if (highest == 0) continue;
      const Expr shift = Expr::bind(rank, load(operands[2 + k], {}), highest,
                                    Expr::index(Affine::dim(rank) * home.strides[k]));
      store.shift = store.shift ? Expr::apply(ScalarOp::Add, {store.shift, shift}) : shift;
    }
    // A shift also keeps vectors from running past the open sizes.
    if (!store.shift && window.is_open()) store.shift = Expr::index(0);
    run(v, {.nest = nest_over(window, {store}), .updates = true},
        {{.kind = Claim::Kind::Update, .node = first_node_ + v, .store = {home.buffer}}});
    settle(v, home);
  }

  /// The results of a body over scalars, at a place with the given loops around it.
  std::vector<Expr> call_scalar(Value v, const ir::Ints& loops,
                                const std::function<Expr(int argument, int depth)>& argument) {
    std::vector<Expr> results = program_[v].bodies()[0]->scalar_results();
    for (Expr& result : results) {
      result = instantiate(result, {}, {.bounds = ir::bounds_of(loops)}, staging_.target.has_fma,
                           [&](const Expr& read, const ir::Affines&, const Context& context) {
                             return argument(read->source, context.depth());
                           });
    }
    return results;
  }

  /// Runs `length` steps as an ordered loop, the last of `outer`. `make` is given the first of some
  /// steps and their number, and returns the stores that take them.
  void run_steps(
      Value v, const ir::Affines& outer, const Affine& length, int64_t at_once,
      const ir::Affines& rows,
      const std::function<std::vector<Store>(const Affine& first, int64_t count)>& make) {
    const Affine round = Affine::dim(static_cast<int>(outer.size()));
    const auto take = [&](const Affine& rounds, const Affine& first, int64_t count) {
      run(v, in_order(ir::join(ir::join(outer, {rounds}), rows), outer.size() + 1,
                      make(first, count)));
    };
    const Affine whole = floordiv(length, at_once), rest = mod(length, at_once);
    if (whole != 0) take(whole, round * at_once, at_once);
    if (rest.is_open()) take(rest, whole * at_once + round, 1);
    if (!rest.is_open() && rest != 0) take(1, whole * at_once, rest.constant());
  }

  void stage_scan(Value v) {
    const ir::Node& node = program_[v];
    const ScanAxis scan = *scan_axis(node);
    const ir::Affines shape = node.type.extents();
    const ir::Affines rows = ir::pick(shape, ir::other_axes(node.type.rank(), {scan.axis}));
    const RunningTotal total(node.scalar_op("combiner"), node.type.element);
    const RunningTotal::State initial = total.start(load(node.operands[1], {}));
    Homes carried;
    for (const Expr& part : initial) {
      carried.push_back(fill(v, ir::Type::of(part->type, rows), part, "fill"));
    }
    const Home home = staging_.allocate(node.type, fusion_.is_constant(v));
    const ir::Affines row = ir::dims(node.type.rank() - 1, 1);
    run_steps(v, {}, shape[scan.axis], kStepsAtOnce, rows, [&](const Affine& first, int64_t count) {
      std::vector<Store> stores;
      RunningTotal::State state;
      for (size_t k = 0; k < carried.size(); ++k) {
        state.push_back(
            Expr::read(carried[k].buffer, initial[k]->type, {carried[k].position(row)}));
      }
      for (int64_t k = 0; k < count; ++k) {
        ir::Affines index = row;
        index.insert(index.begin() + scan.axis,
                     scan.backwards ? shape[scan.axis] - 1 - first - k : first + k);
        state = total.next(state, load(node.operands[0], index));
        stores.push_back({home.buffer, home.position(index), total.value(state)});
      }
      for (size_t k = 0; k < carried.size(); ++k) {
        stores.push_back({carried[k].buffer, carried[k].position(row), state[k]});
      }
      return stores;
    });
    settle(v, as_results(v, {home})[0]);
  }

  /// The folded axes are ordered loops, and all the accumulators take each step together.
  Homes stage_fold(Value v) {
    const ir::Node& node = program_[v];
    const int count = static_cast<int>(node.operands.size()) / 2;
    const ir::Affines shape = type(node.operands[0]).extents();
    ir::Ints axes = node.ints("axes");
    std::ranges::sort(axes);
    const ir::Ints kept = ir::other_axes(static_cast<int>(shape.size()), axes);
    const ir::Affines rows = ir::pick(shape, kept);
    Homes sums;
    for (int k = 0; k < count; ++k) {
      const Value initial = node.operands[count + k];
      sums.push_back(fill(v, ir::Type::of(type(initial).element, rows), load(initial, {}), "fill"));
    }

    ir::Affines outer = ir::pick(shape, axes);
    const Affine length = outer.empty() ? 1 : outer.back();
    if (!outer.empty()) outer.pop_back();
    const bool repeats = node.bodies()[0]->size() <= kLargestRepeatedBody &&
                         (outer.empty() || mod(length, kStepsAtOnce) == 0);
    const ir::Ints loops = ir::bounds_on(ir::join(ir::join(outer, {length}), rows));
    const int depth = static_cast<int>(loops.size());
    const ir::Affines row =
        ir::dims(static_cast<int>(rows.size()), static_cast<int>(outer.size()) + 1);
    run_steps(
        v, outer, length, repeats ? kStepsAtOnce : 1, rows,
        [&](const Affine& first, int64_t steps) {
          std::vector<Expr> totals;
          for (int k = 0; k < count; ++k) {
            totals.push_back(Expr::read(sums[k].buffer, type(node.operands[count + k]).element,
                                        {sums[k].position(row)}));
          }
          for (int64_t step = 0; step < steps; ++step) {
            ir::Affines folded = ir::dims(static_cast<int>(axes.size()));
            if (!folded.empty()) folded.back() = first + step;
            const ir::Affines index =
                ir::pick(ir::join(folded, row), ir::inverse(ir::join(axes, kept)));
            totals = call_scalar(v, loops, [&](int k, int at) {
              return k < count ? ir::substitute(totals[k], ir::dims(depth), at)
                               : load(node.operands[k - count], index);
            });
          }
          std::vector<Store> stores;
          for (int k = 0; k < count; ++k) {
            stores.push_back({sums[k].buffer, sums[k].position(row), totals[k]});
          }
          return stores;
        });
    return sums;
  }

  /// One stage finds the order, and ordinary stages gather the operands by it.
  Homes stage_sort(Value v) {
    const ir::Node& node = program_[v];
    const ir::Ints& shape = type(node.operands[0]).shape;
    const int rank = static_cast<int>(shape.size());
    const int64_t axis = node.number("axis");
    const int64_t length = shape[axis];
    const ir::Ints kept = ir::other_axes(rank, {axis});
    const ir::Ints rows = ir::pick(shape, kept);
    const bool is_constant = fusion_.is_constant(v);

    const ir::Affines row_extents = ir::pick(type(node.operands[0]).extents(), kept);
    const Home order = staging_.allocate(
        ir::Type::of(ElementType::I64, ir::join(row_extents, {length})), is_constant);
    const Home scratch = staging_.allocate({ElementType::I64, {length}}, false);
    if (ir::product(shape) > 0) {
      const Expr before = call_scalar(v, ir::join(rows, {length, length}), [&](int k, int) {
        ir::Affines index = ir::dims(rank - 1);
        index.insert(index.begin() + axis, Affine::dim(rank - 1 + k % 2));
        return load(node.operands[k / 2], index);
      })[0];
      run(v, {.nest = {rows, {}, live_in(row_extents, rows)},
              .sort = RowSort{length, before, order.buffer, scratch.buffer}});
    }

    const Expr from =
        Expr::read(order.buffer, ElementType::I64,
                   {order.position(ir::pick(ir::dims(rank), ir::join(kept, {axis})))});
    ir::Affines index = ir::dims(rank);
    index[axis] = Affine::dim(rank);
    Homes sorted;
    for (const Value x : node.operands) {
      const Expr element = Expr::bind(rank, from, std::max<int64_t>(length - 1, 0), load(x, index));
      sorted.push_back(fill(v, type(x), element, "gather"));
    }
    return sorted;
  }

  /// The updates are an ordered loop. One that is out of range writes back the row that it finds.
  Homes stage_scatter(Value v) {
    const ir::Values& operands = program_[v].operands;
    const int count = static_cast<int>(operands.size()) / 2;
    Homes results;
    for (int k = 0; k < count; ++k) results.push_back(take(v, k));
    if (type(operands[0]).count() == 0) return results;

    const ir::Ints& shape = type(operands[count + 1]).shape;
    const int rank = static_cast<int>(shape.size());
    const Affine rows = type(operands[0]).extent(0);
    const Expr row = load(operands[count], {Affine::dim(0)});
    ir::Affines in_row = ir::dims(rank);
    in_row[0] = 0;
    const Affine position = results[0].position(in_row);
    const auto row_start = [&](int depth) { return Affine::dim(depth) * results[0].strides[0]; };
    const auto old = [&](int k, int depth) {
      return Expr::bind(
          depth, row, rows - 1,
          Expr::read(results[k].buffer, type(operands[k]).element, {position + row_start(depth)}));
    };
    const std::vector<Expr> next = call_scalar(v, shape, [&](int k, int depth) {
      return k < count ? old(k, depth) : load(operands[k + 1], ir::dims(rank));
    });
    const Expr in_range = Expr::apply(
        ScalarOp::And,
        {Expr::apply(ScalarOp::Ge, {row, i64_constant(0)}),
         Expr::apply(ScalarOp::Lt,
                     {row, rows.is_open() ? Expr::index(rows) : i64_constant(rows.constant())})});
    const Expr shift = Expr::bind(rank, row, rows - 1, Expr::index(row_start(rank)));

    Stage stage = in_order(type(operands[count + 1]).extents(), 1, {});
    for (int k = 0; k < count; ++k) {
      const Expr value = Expr::apply(ScalarOp::Select, {in_range, next[k], old(k, rank)});
      stage.nest.stores.push_back({results[k].buffer, position, value, shift});
    }
    run(v, std::move(stage));
    return results;
  }

  /// Ends a body by swapping each of its results into the given home, unless it is there.
  void hand_over(const Homes& homes) {
    Steps swaps;
    for (size_t k = 0; k < homes.size(); ++k) {
      if (result(k).buffer == homes[k].buffer) continue;
      const BufferId buffer = release(k, true);
      staging_.swapped.insert({buffer, homes[k].buffer});
      swaps.push_back({.kind = Step::Kind::Swap, .buffers = {homes[k].buffer, buffer}});
    }
    steps_.insert(steps_.end(), swaps.begin(), swaps.end());
  }

  Homes stage_while(Value v) {
    const ir::Node& node = program_[v];
    const ir::Program& condition = *node.bodies()[0];
    const ir::Program& body = *node.bodies()[1];
    Homes state;
    std::unordered_set<BufferId> owned;
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const Value x = node.operands[k];
      const bool is_invariant = body.results()[k] == static_cast<Value>(k);
      state.push_back(is_invariant ? dense_home(x, false) : take(v, k));
      // An invariant has two names from now on.
      if (is_invariant) busy_until_[state[k].buffer] = std::numeric_limits<Value>::max();
      if (!is_invariant) owned.insert(state[k].buffer);
    }
    Step loop{.kind = Step::Kind::While,
              .bodies = {{}, {}},
              .trips = ir::expected_trips(program_, node),
              .stores = {v},
              .results = buffers_of(state)};
    loop.buffers = {Stager(staging_, condition, state, loop.bodies[0]).result(0).buffer};
    Stager(staging_, body, state, loop.bodies[1], std::move(owned)).hand_over(state);
    steps_.push_back(std::move(loop));
    return state;
  }

  Homes stage_case(Value v) {
    const ir::Node& node = program_[v];
    Homes arguments, results;
    for (size_t k = 1; k < node.operands.size(); ++k) arguments.push_back(homes_[node.operands[k]]);
    // An operand that some branch hands on stays where it is, and the others update it there.
    std::unordered_set<BufferId> owned;
    for (const ir::Type& result : node.bodies()[0]->result_types()) {
      std::optional<Home> kept;
      for (const ir::Body& branch : node.bodies()) {
        const Value x = branch->results()[results.size()];
        if (!kept && x < branch->argument_count() && may_overwrite(v, x + 1) &&
            owned.insert(arguments[x].buffer).second)
          kept = arguments[x];
      }
      results.push_back(kept ? *kept : staging_.allocate(result, false));
    }
    Step choice{.kind = Step::Kind::Case,
                .buffers = {homes_[node.operands[0]].buffer},
                .stores = {v},
                .results = buffers_of(results)};
    for (const ir::Body& branch : node.bodies()) {
      Stager(staging_, *branch, arguments, choice.bodies.emplace_back(), owned).hand_over(results);
    }
    steps_.push_back(std::move(choice));
    return results;
  }

  /// The body overwrites the value where it lies, so that it costs nothing unless it runs.
  Home stage_fallback(Value v) {
    const ir::Values& operands = program_[v].operands;
    const Home home = take(v, 1);
    Step fallback{.kind = Step::Kind::Fallback,
                  .buffers = {homes_[operands[0]].buffer},
                  .bodies = {{}},
                  .stores = {v},
                  .results = {home.buffer}};
    const Homes arguments = ir::pick(homes_, ir::Values(operands.begin() + 2, operands.end()));
    const ir::Program& body = *program_[v].bodies()[0];
    Stager(staging_, body, arguments, fallback.bodies[0]).copy_to(home, body.results()[0], true);
    steps_.push_back(std::move(fallback));
    return home;
  }

  /// Its operands are stored, which is all that it asks for.
  Homes stage_barrier(Value v) {
    Homes homes;
    for (const Value x : program_[v].operands) {
      homes.push_back(dense_home(x, fusion_.is_constant(x)));
      busy_until_[homes.back().buffer] = std::numeric_limits<Value>::max();  // It has two names.
    }
    return homes;
  }

  Staging& staging_;
  const ir::Program& program_;
  Steps& steps_;
  Fusion fusion_;
  Homes homes_;
  std::unordered_map<Value, Homes> opaque_results_;
  std::unordered_map<BufferId, Value> busy_until_;
  std::unordered_set<BufferId> owned_;
  std::unordered_set<BufferId> released_;
  BufferId first_buffer_;
  int first_node_;
};

}  // namespace

Staged make_stages(const ir::Program& program, const ir::Target& target, Numerics numerics,
                   Purpose purpose) {
  Staging staging{target, numerics, purpose};
  Staged& staged = staging.staged;
  Homes arguments;
  for (const ir::Type& type : program.argument_types()) {
    arguments.push_back(staging.allocate(type, false));
    staged.arguments.push_back(open_port(staged.buffers, arguments.back().buffer, Place::Argument,
                                         staged.arguments.size(), program));
  }
  for (const ir::Donation& donation : program.boundary().donations)
    staging.donated.insert(arguments[donation.argument].buffer);
  Stager stager(staging, program, arguments, staged.call);
  for (size_t k = 0; k < program.results().size(); ++k) {
    const BufferId buffer = stager.release(k, false);
    staged.results.push_back(open_port(staged.buffers, buffer, Place::Result, k, program));
  }
  return std::move(staging.staged);
}

}  // namespace isoform::codegen
