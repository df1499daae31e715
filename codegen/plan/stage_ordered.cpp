// The ops that run in order, or a row at a time.

#include "codegen/plan/exprs.h"
#include "codegen/plan/running_total.h"
#include "codegen/plan/stager.h"
#include "ir/affine/open.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;
using ir::Value;

/// The steps of a fold or scan are taken this many at a time, so that their loads are shared.
constexpr int64_t kStepsAtOnce = 8;
constexpr ir::Value kLargestRepeatedBody = 24;

/// A stage whose first `ordered` loops, of all these, run in order.
Stage in_order(const ir::Affines& loops, size_t ordered, std::vector<Store> stores) {
  const ir::Ints shape = ir::bounds_on(loops);
  return {
      .nest = {{shape.begin() + ordered, shape.end()}, std::move(stores), live_in(loops, shape)},
      .ordered = {shape.begin(), shape.begin() + ordered},
      .updates = true};
}

}  // namespace

std::vector<Expr> Stager::call_scalar(
    Value v, const ir::Ints& loops, const std::function<Expr(int argument, int depth)>& argument) {
  std::vector<Expr> results = program_[v].bodies()[0]->scalar_results();
  for (Expr& result : results) {
    result = instantiate(result, {}, {.bounds = ir::bounds_of(loops)}, staging_.target.has_fma,
                         [&](const Expr& read, const ir::Affines&, const Context& context) {
                           return argument(read->source, context.depth());
                         });
  }
  return results;
}

void Stager::run_steps(
    Value v, const ir::Affines& outer, const Affine& length, int64_t at_once,
    const ir::Affines& rows,
    const std::function<std::vector<Store>(const Affine& first, int64_t count)>& make) {
  // An open number of rounds has room for two, which must not reach past the last step.
  if (length.is_open() && ir::bound_of(length) < 2 * at_once) at_once = 1;
  const Affine round = Affine::dim(static_cast<int>(outer.size()));
  const auto take = [&](const Affine& rounds, const Affine& first, int64_t count) {
    run(v,
        in_order(ir::join(ir::join(outer, {rounds}), rows), outer.size() + 1, make(first, count)));
  };
  const Affine whole = floordiv(length, at_once), rest = mod(length, at_once);
  if (whole != 0) take(whole, round * at_once, at_once);
  if (rest.is_open()) take(rest, whole * at_once + round, 1);
  if (!rest.is_open() && rest != 0) take(1, whole * at_once, rest.constant());
}

void Stager::stage_scan(Value v) {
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
      state.push_back(Expr::read(carried[k].buffer, initial[k]->type, {carried[k].position(row)}));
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

Homes Stager::stage_fold(Value v) {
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
  run_steps(v, outer, length, repeats ? kStepsAtOnce : 1, rows,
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

Homes Stager::stage_sort(Value v) {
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

  const Expr from = Expr::read(order.buffer, ElementType::I64,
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

std::vector<Store> Stager::scatter_stores(Value v, const Homes& results,
                                          const std::vector<Expr>& updates) {
  const ir::Values& operands = program_[v].operands;
  const int count = static_cast<int>(results.size());
  const ir::Ints& shape = type(operands.back()).shape;
  const int rank = static_cast<int>(shape.size());
  const Affine rows = type(operands[0]).extent(0);
  // Unsigned, so that one comparison tests both ends of the range.
  const Expr row = Expr::bitcast(ElementType::U64, load(operands[count], {Affine::dim(0)}));
  ir::Affines in_row = ir::dims(rank);
  in_row[0] = 0;
  const Affine position = results[0].position(in_row);
  const auto row_start = [&](int depth) { return Affine::dim(depth) * results[0].strides[0]; };
  const auto old = [&](int k, int depth) {
    return Expr::bind(
        depth, row, rows - 1,
        Expr::read(results[k].buffer, type(operands[k]).element, {position + row_start(depth)}));
  };
  const Expr end = rows.is_open()
                       ? Expr::bitcast(ElementType::U64, Expr::index(rows))
                       : Expr::constant(ir::Scalar::of_int(ElementType::U64, rows.constant()));
  const Expr in_range = Expr::apply(ScalarOp::Lt, {row, end});
  const Expr shift = Expr::bind(rank, row, rows - 1, Expr::index(row_start(rank)));
  // Updates of one row wait for each other, so the range is best tested outside that chain.
  const ir::Program& body = *program_[v].bodies()[0];
  const ir::Node& last = body[body.results()[0]];
  const bool adds = count == 1 && last.op->scalar == ScalarOp::Add &&
                    last.operands == ir::Values{0, 1} && !ir::is_narrow_float(last.type.element);
  const std::vector<Expr> next = call_scalar(v, shape, [&](int k, int depth) {
    if (k < count) return old(k, depth);
    const Expr& update = updates[k - count];
    const Expr nothing = Expr::constant(ir::identity(ScalarOp::Add, update->type));
    return ir::substitute(
        adds ? Expr::apply(ScalarOp::Select, {in_range, update, nothing}) : update, ir::dims(rank),
        depth);
  });

  std::vector<Store> stores;
  for (int k = 0; k < count; ++k) {
    const Expr value =
        adds ? next[k] : Expr::apply(ScalarOp::Select, {in_range, next[k], old(k, rank)});
    stores.push_back({results[k].buffer, position, value, shift});
  }
  return stores;
}

Homes Stager::stage_scatter(Value v) {
  const ir::Values& operands = program_[v].operands;
  const int count = static_cast<int>(operands.size()) / 2;
  const ir::Type& rows = type(operands.back());
  std::vector<Expr> updates, claimed;
  for (int k = count + 1; k < std::ssize(operands); ++k) {
    const Expr& update = updates.emplace_back(fusion_.update(v, operands[k], homes_));
    claimed.push_back(Expr::read(~k, update->type, ir::dims(rows.rank())));
  }
  const std::vector<int> read = sources_of(updates);
  Homes results;
  for (int k = 0; k < count; ++k) {
    const bool is_read = std::ranges::count(read, homes_[operands[k]].buffer) > 0;
    results.push_back(is_read ? copy(operands[k], fusion_.is_constant(v)) : take(v, k));
  }
  if (type(operands[0]).count() == 0) return results;

  Stage stage = in_order(rows.extents(), 1, scatter_stores(v, results, updates));
  stage.ops = ir::join({program_[v].op->name}, fusion_.ops(v));
  std::vector<Claim> claims;
  for (const Store& store : scatter_stores(v, results, claimed)) {
    claims.push_back(
        {Claim::Kind::Lowering, first_node_ + v, stage.ordered, stage.nest.shape, store});
  }
  run(v, std::move(stage), std::move(claims));
  return results;
}

Homes Stager::stage_routine(Value v) {
  using Kind = ir::RoutineCall::Argument::Kind;
  const ir::Values& operands = program_[v].operands;
  ir::RoutineCall call = ir::RoutineCall::of(program_[v]);
  Homes results;
  for (auto& [kind, value] : call.arguments) {
    if (kind == Kind::Updated) value = results.emplace_back(take(v, value)).buffer;
    if (kind == Kind::Input)
      value = dense_home(operands[value], fusion_.is_constant(operands[value])).buffer;
    if (kind == Kind::Scratch) value = staging_.allocate({ElementType::U8, {value}}, false).buffer;
  }
  const ir::Affines batch = ir::pick(type(operands[0]).extents(), ir::range(0, call.batch_rank));
  run(v,
      {.nest = nest_over(ir::Type::of(ElementType::I1, batch)), .ops = {call.name()}, .call = call},
      {{.kind = Claim::Kind::Call, .node = first_node_ + v, .store = {results[0].buffer}}});
  return results;
}

}  // namespace isoform::codegen
