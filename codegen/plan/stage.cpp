#include "codegen/plan/stage.h"

#include "codegen/plan/exprs.h"
#include "codegen/plan/masks.h"
#include "codegen/plan/ports.h"
#include "codegen/plan/stager.h"
#include "support/error.h"

namespace isoform::codegen {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;
using ir::Value;

BufferId Stager::release(size_t k, bool may_be_swapped) {
  const Value v = program_.results()[k];
  const BufferId buffer = homes_[v].buffer;
  const bool is_own = buffer >= first_buffer_ && staging_.is_writable(homes_[v], type(v)) &&
                      (may_be_swapped || !staging_.swapped.contains(buffer));
  return is_own && released_.insert(buffer).second ? buffer : copy(v, false).buffer;
}

void Stager::settle(Value v, Home home) {
  Value& until = busy_until_[home.buffer];
  until = std::max(until, fusion_.last_reader(v));
  homes_[v] = std::move(home);
}

void Stager::copy_to(const Home& home, Value v, bool updates) {
  const ir::Affines index = ir::dims(type(v).rank());
  const Store store{home.buffer, home.position(index), load(v, index)};
  staging_.run({.nest = nest_over(type(v), {store}), .ops = {"copy"}, .updates = updates},
               first_node_ + v,
               {{.kind = Claim::Kind::Copy, .shape = type(v).shape, .store = store}},
               home.is_constant, steps_);
}

Home Stager::copy(Value v, bool is_constant) {
  Home home = staging_.allocate(type(v), is_constant);
  // That of a donated argument stays a kernel of its own, which a call can leave out.
  copy_to(home, v, staging_.donated.contains(homes_[v].buffer));
  return home;
}

Home Stager::fill(Value v, const ir::Type& type, const Expr& element, std::string_view op) {
  Home home = staging_.allocate(type, fusion_.is_constant(v));
  const Store store{home.buffer, home.position(ir::dims(type.rank())), element};
  staging_.run({.nest = nest_over(type, {store}), .ops = {op}}, first_node_ + v, {},
               home.is_constant, steps_);
  return home;
}

Homes Stager::as_results(Value v, Homes homes) {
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

Home Stager::dense_home(Value v, bool is_constant) {
  const bool is_dense = staging_.staged.buffers[homes_[v].buffer].count == type(v).count();
  return is_dense ? homes_[v] : copy(v, is_constant);
}

bool Stager::may_overwrite(Value user, size_t operand) {
  const ir::Values& operands = program_[user].operands;
  const Value v = operands[operand];
  const BufferId buffer = homes_[v].buffer;
  const auto lives_there = [&](Value x) { return homes_[x].buffer == buffer; };
  return (buffer >= first_buffer_ || owned_.contains(buffer)) &&
         staging_.is_writable(homes_[v], type(v)) && busy_until_[buffer] <= user &&
         std::ranges::count_if(operands, lives_there) == 1;
}

Home Stager::take(Value user, size_t operand) {
  const Value v = program_[user].operands[operand];
  return may_overwrite(user, operand) ? homes_[v] : copy(v, fusion_.is_constant(user));
}

void Stager::run(Value v, Stage stage, std::vector<Claim> claims) {
  if (stage.ops.empty()) stage.ops = {program_[v].op->name};
  stage.values = ir::join({v}, fusion_.riders(v));
  staging_.run(std::move(stage), first_node_ + v, std::move(claims), fusion_.is_constant(v),
               steps_);
}

void Stager::stage(Value v) {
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

Homes Stager::stage_opaque(Value v) {
  const ir::Node& node = program_[v];
  if (node.is(ir::kFold)) return as_results(v, stage_fold(v));
  if (node.is(ir::kSort)) return as_results(v, stage_sort(v));
  if (node.is(ir::kScatter)) return as_results(v, stage_scatter(v));
  if (node.is(ir::kRoutine)) return stage_routine(v);
  if (node.is(ir::kWhile)) return stage_while(v);
  if (node.is(ir::kCase)) return stage_case(v);
  if (node.is(ir::kFallback)) return {stage_fallback(v)};
  expect(node.is(ir::kBarrier), "each opaque op has a lowering");
  return stage_barrier(v);
}

void Stager::stage_root(Value root) {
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

void Stager::stage_update(Value v) {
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

Staged make_stages(const ir::Program& program, const ir::Target& target, Numerics numerics,
                   Purpose purpose) {
  Staging staging{target, numerics, purpose};
  Staged& staged = staging.staged;
  Homes arguments;
  for (const ir::Type& type : program.argument_types()) {
    arguments.push_back(staging.allocate(type, false));
    staged.arguments.push_back(open_port(staged.buffers, arguments.back().buffer,
                                         Buffer::Place::Argument, staged.arguments.size(),
                                         program));
  }
  for (const ir::Donation& donation : program.boundary().donations)
    staging.donated.insert(arguments[donation.argument].buffer);
  Stager stager(staging, program, arguments, staged.call);
  for (size_t k = 0; k < program.results().size(); ++k) {
    const BufferId buffer = stager.release(k, false);
    staged.results.push_back(open_port(staged.buffers, buffer, Buffer::Place::Result, k, program));
  }
  return std::move(staging.staged);
}

}  // namespace isoform::codegen
