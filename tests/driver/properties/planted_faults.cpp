#include "tests/driver/properties/planted_faults.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/plan/contraction.h"
#include "codegen/plan/exprs.h"

namespace isoform::properties {
namespace {

using codegen::Buffer;
using codegen::Contraction;
using codegen::Kernel;
using codegen::Nest;
using codegen::Plan;
using codegen::Step;
using codegen::Steps;
using codegen::TileWalk;
using ir::Affine;
using ir::Expr;
using ir::ExprNode;
using ir::ScalarOp;
using Random = std::mt19937;
using Plant = decltype(Fault::plant);

/// Tries the items in a random order, until one takes the edit.
bool edit_one(auto& items, Random& random, const auto& edit) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return std::ranges::any_of(order, [&](size_t k) { return edit(items[k]); });
}

/// Makes the edit only if it fits.
bool when(bool fits, const auto& edit) {
  if (fits) edit();
  return fits;
}

Plant in_kernel(const std::function<bool(Kernel&)>& edit) {
  return [=](Plan& plan, Random& random) { return edit_one(plan.kernels, random, edit); };
}

Plant in_nests(const std::function<bool(Nest&, Kernel&, Random&)>& edit) {
  return [=](Plan& plan, Random& random) {
    return edit_one(plan.kernels, random, [&](Kernel& kernel) {
      return edit_one(kernel.nests, random, [&](Nest& nest) { return edit(nest, kernel, random); });
    });
  };
}

Plant in_loops(const std::function<bool(Nest&, Kernel&)>& edit) {
  return in_nests([=](Nest& nest, Kernel& kernel, Random&) {
    return !nest.contraction && !nest.shape.empty() && edit(nest, kernel);
  });
}

Plant in_tiles(const std::function<bool(Contraction&)>& edit) {
  return in_nests([=](Nest& nest, Kernel&, Random&) {
    if (!nest.contraction) return false;
    Contraction changed = *nest.contraction;
    return when(edit(changed), [&] { nest.contraction = std::make_shared<Contraction>(changed); });
  });
}

Plant in_expr(Expr::Kind kind, const std::function<bool(ExprNode&)>& edit) {
  return in_nests([=](Nest& nest, Kernel&, Random& random) {
    std::vector<Expr> parts = codegen::subexprs(nest);
    return edit_one(parts, random, [&](const Expr& e) {
      ExprNode node = *e;
      return when(e->kind == kind && edit(node),
                  [&] { nest = codegen::replaced(nest, e, Expr::of(node)); });
    });
  });
}

void collect_lists(Steps& steps, std::vector<Steps*>& lists) {
  lists.push_back(&steps);
  for (Step& step : steps) {
    for (Steps& body : step.bodies) collect_lists(body, lists);
  }
}

/// The edit is given a list of steps, and a position in it.
Plant in_steps(const std::function<bool(Plan&, Steps&, size_t)>& edit) {
  return [=](Plan& plan, Random& random) {
    std::vector<Steps*> lists;
    collect_lists(plan.call.steps, lists);
    return edit_one(lists, random, [&](Steps* steps) {
      return edit_one(*steps, random,
                      [&](Step& step) { return edit(plan, *steps, &step - steps->data()); });
    });
  };
}

Plant in_step(Step::Kind kind, const std::function<bool(Plan&, Step&)>& edit) {
  return in_steps([=](Plan& plan, Steps& steps, size_t k) {
    return steps[k].kind == kind && edit(plan, steps[k]);
  });
}

Plant without_step(Step::Kind kind) {
  return in_steps([=](Plan&, Steps& steps, size_t k) {
    return when(steps[k].kind == kind, [&] { steps.erase(steps.begin() + k); });
  });
}

bool swap_strides(Affine& position) {
  std::vector<ir::AffineTerm> terms(position.terms().begin(), position.terms().end());
  return when(terms.size() > 1 && terms[0].coefficient != terms[1].coefficient, [&] {
    std::swap(terms[0].coefficient, terms[1].coefficient);
    position = Affine::of_terms(terms, position.offset());
  });
}

bool add(auto& number, int64_t amount) {
  number = number + amount;
  return true;
}

std::vector<Fault> loop_faults() {
  return {
      {"a bound one too high", in_loops([](Nest& n, Kernel&) { return add(n.shape.back(), 1); })},
      {"a bound one too low",
       in_loops([](Nest& n, Kernel&) { return n.shape[0] > 1 && add(n.shape[0], -1); })},
      {"a missed tail", in_loops([](Nest& n, Kernel&) {
         return n.shape.back() > n.lanes && n.shape.back() % n.lanes != 0 &&
                add(n.shape.back(), -n.shape.back() % n.lanes);
       })},
      {"a missed border",
       in_kernel([](Kernel& k) { return when(k.nests.size() > 1, [&] { k.nests.pop_back(); }); })},
      {"a missed store", in_loops([](Nest& n, Kernel&) {
         return when(n.stores.size() > 1, [&] { n.stores.pop_back(); });
       })},
      {"a nest that runs twice", in_kernel([](Kernel& k) {
         return when(!k.nests.empty(), [&] { k.nests.push_back(k.nests[0]); });
       })},
      {"a reader before its writer", in_kernel([](Kernel& k) {
         return when(!k.grid.empty() && k.nests.size() > 1,
                     [&] { std::swap(k.nests.front(), k.nests.back()); });
       })},
      {"a store one element on",
       in_loops([](Nest& n, Kernel&) { return add(n.stores[0].position, 1); })},
      {"a swapped stride in a store",
       in_loops([](Nest& n, Kernel&) { return swap_strides(n.stores[0].position); })},
      {"a window that does not move", in_loops([](Nest& n, Kernel&) {
         return when(bool(n.stores[0].shift), [&] { n.stores[0].shift = {}; });
       })},
      {"a vector pulled back before its row", in_loops([](Nest& n, Kernel&) {
         return when(n.lanes > n.shape.back(), [&] { n.overlaps = true; });
       })},
      {"a grid that stops short", in_kernel([](Kernel& k) {
         return !k.grid.empty() && k.grid.back().extent > k.grid.back().step &&
                add(k.grid.back().extent, -1);
       })},
      {"a grid that steps over rows", in_kernel([](Kernel& k) {
         return !k.grid.empty() && k.grid.back().extent > 2 * k.grid.back().step + 2 &&
                add(k.grid.back().step, 1);
       })},
      {"a short halo", in_loops([](Nest& n, Kernel& k) {
         return k.parameters[n.stores[0].target].is_private && n.shape[0] > 1 &&
                add(n.shape[0], -1);
       })},
      {"a tile that is one element off its place", in_kernel([](Kernel& k) {
         return std::ranges::any_of(k.parameters, [](codegen::Parameter& p) {
           return p.whole != Affine::symbol(0) && add(p.whole, 1);
         });
       })},
      {"a sort of too few", in_kernel([](Kernel& k) {
         return k.sort && k.sort->length > 1 && add(k.sort->length, -1);
       })},
      {"a sort the wrong way", in_kernel([](Kernel& k) {
         return when(k.sort.has_value(),
                     [&] { k.sort->before = Expr::apply(ScalarOp::Not, {k.sort->before}); });
       })},
  };
}

std::vector<Fault> value_faults() {
  using enum Expr::Kind;
  return {
      {"a read one element on", in_expr(Read, [](ExprNode& e) { return add(e.index[0], 1); })},
      {"a swapped stride in a read",
       in_expr(Read, [](ExprNode& e) { return swap_strides(e.index[0]); })},
      {"an iota off by one", in_expr(Index, [](ExprNode& e) { return add(e.index[0], 1); })},
      {"a guard too wide", in_expr(If, [](ExprNode& e) { return add(e.guard[0].value, 1); })},
      {"a guard too narrow",
       in_expr(If, [](ExprNode& e) { return add(e.guard.back().value, -1); })},
      {"a term too many", in_expr(Reduce, [](ExprNode& e) { return add(e.index.back(), 1); })},
      {"a missed term",
       in_expr(Reduce, [](ExprNode& e) { return e.index[0] != 1 && add(e.index[0], -1); })},
      {"a term counted twice",
       in_expr(Reduce,
               [](ExprNode& e) {
                 const ir::Affines first =
                     ir::join(ir::dims(e.first_dim), ir::Affines(e.index.size(), 0));
                 return when(e.op == ScalarOp::Add, [&] {
                   e.args[0] = Expr::apply(
                       e.op, {e.args[0], ir::substitute(e.args[1], first, e.first_dim)});
                 });
               })},
      {"the wrong combiner", in_expr(Reduce,
                                     [](ExprNode& e) {
                                       return when(e.op == ScalarOp::Maximum,
                                                   [&] { e.op = ScalarOp::Minimum; });
                                     })},
      {"an index clamped too low",
       in_expr(Bind, [](ExprNode& e) { return e.index[0] != 1 && add(e.index[0], -1); })},
      {"an index clamped too high", in_expr(Bind, [](ExprNode& e) { return add(e.index[0], 1); })},
      {"swapped operands", in_expr(Apply,
                                   [](ExprNode& e) {
                                     return when(e.args.size() == 2 && !ir::info(e.op).commutative,
                                                 [&] { std::swap(e.args[0], e.args[1]); });
                                   })},
      {"the wrong constant", in_expr(Constant,
                                     [](ExprNode& e) {
                                       const ir::Scalar one = ir::Scalar::of_int(e.type, 1);
                                       return when(e.value != one, [&] { e.value = one; });
                                     })},
  };
}

std::vector<Fault> tile_faults() {
  using enum TileWalk::Loop;
  return {
      {"a last tile that is not pulled back", in_tiles([](Contraction& c) {
         const auto terms = c.walk.origin[2].terms();
         return when(!terms.empty() && terms[0].atom->kind == ir::AffineAtom::Kind::Min,
                     [&] { c.walk.origin[2] = terms[0].atom->lhs; });
       })},
      {"tiles with rows between them", in_tiles([](Contraction& c) {
         return c.tiling.tile.rows > 1 && add(c.tiling.tile.rows, -1);
       })},
      {"a missed panel", in_tiles([](Contraction& c) { return add(c.walk.extents[kPanel], -1); })},
      {"a panel too many", in_tiles([](Contraction& c) { return add(c.walk.extents[kPanel], 1); })},
      {"a missed part of a sum", in_tiles([](Contraction& c) {
         return c.walk.parts() > 2 && add(c.walk.extents[kPart], -1);
       })},
      {"parts that overlap",
       in_tiles([](Contraction& c) { return c.walk.parts() > 1 && add(c.walk.end, 1); })},
      {"waiting sums in one slot",
       in_tiles([](Contraction& c) { return when(c.walk.slots > 1, [&] { c.walk.slot = 0; }); })},
      {"too few slots",
       in_tiles([](Contraction& c) { return c.walk.slots > 1 && add(c.walk.slots, -1); })},
      {"a panel with the wrong stride",
       in_tiles([](Contraction& c) { return add(c.summed.back().strides[1], 1); })},
      {"a panel from the wrong start",
       in_tiles([](Contraction& c) { return add(c.factors[1].position, 1); })},
      {"a tile's sum one term short",
       in_tiles([](Contraction& c) { return add(c.summed.back().size, -1); })},
      {"zeros looked for across the rows", in_tiles([](Contraction& c) {
         return when(c.summed.size() > 1, [&] { c.skips_zeros = true; });
       })},
      {"runs of terms that do not lie together",
       in_tiles([](Contraction& c) { return add(c.tiling.tile.terms, 1); })},
      {"a tile skipped where it is needed", in_tiles([](Contraction& c) {
         return when(bool(c.is_needed),
                     [&] { c.is_needed = Expr::apply(ScalarOp::Not, {c.is_needed}); });
       })},
  };
}

std::vector<Fault> thread_faults() {
  const auto is_divided = [](const Nest& n, const Kernel& k) {
    return k.shares > 1 && k.grid.empty() && (n.contraction || n.parallel_loop >= 0);
  };
  return {
      {"overlapping shares", in_nests([=](Nest& n, Kernel& k, Random&) {
         return is_divided(n, k) && add(n.division.end, 1);
       })},
      {"a gap between shares", in_kernel([](Kernel& k) {
         return k.shares > 1 && !k.grid.empty() && add(k.division.begin, 1);
       })},
      {"a missing thread", in_kernel([](Kernel& k) { return k.shares > 1 && add(k.shares, -1); })},
      {"ordered steps on two threads", in_kernel([](Kernel& k) {
         return when(k.shares == 1 && k.grid_points() > 1 && k.nests.size() == 1, [&] {
           k.division =
               codegen::Division::evenly(static_cast<int64_t>(k.grid_points()), k.shares = 2);
         });
       })},
      {"one tile for all threads", in_kernel([](Kernel& k) {
         const auto tile = std::ranges::find_if(k.parameters, &codegen::Parameter::is_private);
         return when(k.shares > 1 && tile != k.parameters.end(), [&] { tile->is_private = false; });
       })},
      {"too little room for the threads' tiles",
       in_step(Step::Kind::Run,
               [](Plan& plan, Step& step) {
                 const auto& parameters = plan.kernels[step.kernel].parameters;
                 const auto tile =
                     std::ranges::find_if(parameters, &codegen::Parameter::is_private);
                 return when(tile != parameters.end(), [&] {
                   plan.buffers[step.buffers[tile - parameters.begin()]].count /= 2;
                 });
               })},
  };
}

std::vector<Fault> memory_faults() {
  using enum Step::Kind;
  return {
      {"a buffer reused too early",
       [](Plan& plan, Random& random) {
         return edit_one(plan.buffers, random, [&](Buffer& b) {
           return when(b.place == Buffer::Place::Workspace && b.index > 0, [&] { b.index = 0; });
         });
       }},
      {"constants that overlap",
       [](Plan& plan, Random& random) {
         return edit_one(plan.buffers, random, [&](Buffer& b) {
           return b.place == Buffer::Place::Constants && b.index > codegen::kCacheLine &&
                  add(b.index, -codegen::kCacheLine);
         });
       }},
      {"a workspace too small",
       [](Plan& plan, Random&) {
         return plan.call.workspace_bytes > 0 &&
                add(plan.call.workspace_bytes, -codegen::kCacheLine);
       }},
      {"zeros that show left unordered",
       [](Plan& plan, Random&) { return std::exchange(plan.orders_zeros, false); }},
      {"a weight that is never packed",
       [](Plan& plan, Random&) {
         return when(!plan.setup.steps.empty(), [&] { plan.setup.steps.pop_back(); });
       }},
      {"a missed kernel", without_step(Run)},
      {"a missed swap", without_step(Swap)},
      {"a missed loop", without_step(While)},
      {"steps out of order", in_steps([](Plan&, Steps& steps, size_t k) {
         return when(k > 0, [&] { std::swap(steps[k - 1], steps[k]); });
       })},
      {"a kernel that runs twice", in_steps([](Plan&, Steps& steps, size_t k) {
         return when(steps[k].kind == Run,
                     [&] { steps.insert(steps.begin() + k, Step(steps[k])); });
       })},
      {"swapped arguments", in_step(Run,
                                    [](Plan& plan, Step& step) {
                                      const auto& parameters = plan.kernels[step.kernel].parameters;
                                      return when(
                                          parameters.size() > 1 && parameters[0] == parameters[1],
                                          [&] { std::swap(step.buffers[0], step.buffers[1]); });
                                    })},
      {"swapped branches", in_step(Case,
                                   [](Plan&, Step& step) {
                                     return when(step.bodies.size() > 1, [&] {
                                       std::swap(step.bodies[0], step.bodies[1]);
                                     });
                                   })},
      {"a value stored in the wrong order",
       [](Plan& plan, Random& random) {
         return edit_one(plan.claims, random,
                         [](codegen::Claim& claim) { return swap_strides(claim.store.position); });
       }},
  };
}

}  // namespace

const std::vector<Fault>& faults() {
  static const std::vector<Fault> kAll =
      ir::join(ir::join(ir::join(loop_faults(), value_faults()), tile_faults()),
               ir::join(thread_faults(), memory_faults()));
  return kAll;
}

}  // namespace isoform::properties
