#include "codegen/plan/planner.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "codegen/plan/bare_sum.h"
#include "codegen/plan/contraction.h"
#include "codegen/plan/estimate.h"
#include "codegen/plan/exprs.h"
#include "codegen/plan/groups.h"
#include "codegen/plan/live.h"
#include "codegen/plan/memory.h"
#include "codegen/plan/partial_sums.h"
#include "codegen/plan/phases.h"
#include "codegen/plan/pieces.h"
#include "codegen/plan/ports.h"
#include "codegen/plan/prefetch.h"
#include "codegen/plan/schedule.h"
#include "codegen/plan/stage.h"
#include "ir/ops/ops.h"
#include "ir/zero_signs.h"
#include "support/hash.h"
#include "support/text.h"

namespace isoform::codegen {
namespace {

using ir::Expr;
using Place = Buffer::Place;

/// A large weight is packed in this many turns, between which its source leaves memory.
constexpr int kSetupShares = 16;

/// A kernel before it is scheduled. Two that are equal get the same code.
struct Outline {
  Kernel kernel;
  bool is_ordered = false;

  uint64_t hash() const {
    uint64_t hash = kernel.sort ? kernel.sort->before->hash : 0;
    for (const Parameter& parameter : kernel.parameters) hash = hash_mix(hash, parameter.count);
    for (const Nest& nest : kernel.nests) {
      for (const Store& store : nest.stores) {
        hash = hash_mix(hash_mix(hash, store.value->hash), store.position.hash());
      }
    }
    return hash;
  }

  friend bool operator==(const Outline& a, const Outline& b) {
    const auto same = [](const Nest& x, const Nest& y) {
      return x.shape == y.shape && x.stores == y.stores && x.live == y.live;
    };
    return a.is_ordered == b.is_ordered && a.kernel.parameters == b.kernel.parameters &&
           a.kernel.grid == b.kernel.grid && a.kernel.sort == b.kernel.sort &&
           a.kernel.call == b.kernel.call &&
           std::ranges::equal(a.kernel.nests, b.kernel.nests, same);
  }
};

bool names_contraction(std::string_view op) { return op == "dot" || op == "convolution"; }

/// The first few of its ops that tell most about it.
std::string kernel_name(std::vector<std::string_view> ops) {
  constexpr size_t kMostNames = 5;
  const auto rank = [](std::string_view op) {
    if (names_contraction(op) || op.starts_with("reduce")) return 0;
    return op == "broadcast_in_dim" || op == "reshape" || op == "unpack" || op == "stored" ? 2 : 1;
  };
  std::ranges::stable_sort(ops, {}, rank);
  std::vector<std::string_view> named;
  for (const std::string_view op : ops) {
    const bool tells = named.empty() || rank(op) < 2;
    if (named.size() < kMostNames && tells && !std::ranges::count(named, op)) named.push_back(op);
  }
  return named.empty() ? "fill" : joined(named, "_");
}

Division divided(int64_t rounds, bool is_open, int shares) {
  return Division::evenly(is_open ? ir::Affine::symbol(0) : rounds, shares);
}

Kernel scheduled(Kernel kernel, int shares, ir::Target target) {
  kernel.shares = target.threads = shares;
  const ir::Bounds grid = bounds_of(kernel.grid);
  std::vector<Nest> nests;
  for (Nest& nest : std::exchange(kernel.nests, {})) {
    nest = straighten(std::move(nest), grid);
    nests = ir::join(std::move(nests), cut_off_remainders(nest, grid));
  }
  for (Nest& nest : nests) {
    if (has_contraction(nest) && schedule_contraction(nest, kernel, target)) {
      const int64_t items = nest.contraction->walk.extents[TileWalk::kItem].constant();
      nest.division = divided(items, nest.contraction->is_open(), grid.empty() ? shares : 1);
      kernel.nests.push_back(std::move(nest));
      continue;
    }
    for (Nest& piece : schedule_loops(nest, kernel, target)) {
      if (shares > 1 && grid.empty()) piece.parallel_loop = choose_parallel_loop(piece, shares);
      if (piece.parallel_loop >= 0) {
        const bool is_open = (dims_of(piece.live) & dim_bit(piece.parallel_loop)) != 0;
        piece.division = divided(piece.rounds(piece.parallel_loop), is_open, shares);
      }
      kernel.nests.push_back(std::move(piece));
    }
  }
  kernel.division =
      divided(static_cast<int64_t>(kernel.grid_points()), kernel.has_open_grid(), shares);
  add_prefetches(kernel, target);
  return kernel;
}

class Planner {
 public:
  Planner(Staged staged, const ir::Target& target, Purpose purpose)
      : purpose_(purpose), stages_(std::move(staged.stages)) {
    plan_.target = target;
    plan_.buffers = std::move(staged.buffers);
    plan_.claims = std::move(staged.claims);
    plan_.arguments = std::move(staged.arguments);
    plan_.results = std::move(staged.results);
    Steps setup = prepare(std::move(staged.setup), nullptr);
    const Steps call = prepare(std::move(staged.call), &setup);
    usage_.resize(plan_.buffers.size());
    count_usage(setup);
    count_usage(call);
    // One by one, since grouping would put off the packing until every weight is folded.
    for (size_t k = 0; k < setup.size() && purpose != Purpose::Predict; ++k) {
      plan_.setup.steps.push_back(make_kernels({setup[k]}, kSetupShares).front());
    }
    plan_.call.steps = make_kernels(call, target.threads);
    place_buffers(plan_, !is_plain());
  }

  Plan plan() && { return std::move(plan_); }

 private:
  bool is_plain() const { return purpose_ == Purpose::Plain; }

  /// For a stage that the planner adds.
  Stage as_copy(Stage stage) {
    for (const Store& store : stage.nest.stores) {
      stage.claims.push_back(static_cast<int>(plan_.claims.size()));
      plan_.claims.push_back({.kind = Claim::Kind::Copy,
                              .shape = stage.nest.shape,
                              .store = store,
                              .live = stage.nest.live});
    }
    return stage;
  }

  Step add_stage(Stage stage) {
    stages_.push_back(std::move(stage));
    return {.kernel = static_cast<int>(stages_.size()) - 1};
  }

  bool is_constant(BufferId buffer) const {
    return plan_.buffers[buffer].place == Place::Constants;
  }

  /// Gives each contraction a stage of its own. New stages that read only constants go to `setup`.
  Steps prepare(Steps steps, Steps* setup) {
    Steps prepared;
    for (Step& step : steps) {
      for (Steps& body : step.bodies) body = prepare(std::move(body), setup);
      if (step.kind != Step::Kind::Run || stages_[step.kernel].is_barrier() || is_plain()) {
        prepared.push_back(std::move(step));
      } else {
        prepare_stage(std::exchange(stages_[step.kernel], {}), prepared, setup);
      }
    }
    return prepared;
  }

  void prepare_stage(const Stage& stage, Steps& steps, Steps* setup) {
    std::vector<Nest> pieces{straighten(stage.nest, {})};
    if (has_contraction(stage.nest)) {
      std::vector<Stage> before;
      const Nest whole = std::exchange(pieces, {}).front();
      // Only the cuts bring out a sum that stands under a pad or a concatenation.
      for (const Nest& phases : split_into_phases(whole, plan_.buffers, before)) {
        for (const Nest& piece : cut_into_pieces(phases, {}, /*keep_contraction=*/true)) {
          pieces = ir::join(std::move(pieces), split_into_phases(piece, plan_.buffers, before));
        }
      }
      add_before(std::move(before), steps, setup);
    }
    for (Nest& piece : pieces) {
      std::vector<std::string_view> ops = stage.ops;
      if (has_contraction(piece)) {
        piece = merge_loops(std::move(piece), {}, /*keep_batches=*/true);
        if (std::optional<Stage> sums = split_off_bare_sum(piece, plan_.buffers, plan_.target)) {
          Stage bare = as_copy(std::move(*sums));
          bare.nest = merge_loops(std::move(bare.nest), {});
          std::ranges::copy_if(ops, std::back_inserter(bare.ops), names_contraction);
          std::erase_if(ops, names_contraction);
          steps.push_back(add_stage(std::move(bare)));
        }
      } else {
        if (std::ranges::count(ops, ir::kPack.name) > 0) piece = in_bands(std::move(piece));
        if (pieces.size() > 1) std::erase_if(ops, names_contraction);
        if (auto blocks = split_off_partial_sums(piece, plan_.buffers, plan_.target, purpose_)) {
          steps.push_back(add_stage(as_copy(std::move(*blocks))));
        }
      }
      steps.push_back(add_stage(
          {.nest = std::move(piece), .ops = ops, .values = stage.values, .claims = stage.claims}));
    }
  }

  void add_before(std::vector<Stage> added, Steps& steps, Steps* setup) {
    for (Stage& stage : added) {
      const auto is_known = [&](BufferId source) { return is_constant(source); };
      const bool is_early =
          setup != nullptr && std::ranges::all_of(sources_of(stage.nest), is_known);
      if (is_early) plan_.buffers[stage.nest.stores.front().target].place = Place::Constants;
      stage = as_copy(std::move(stage));
      stage.nest = straighten(std::move(stage.nest), {});
      (is_early ? *setup : steps).push_back(add_stage(std::move(stage)));
    }
  }

  void count_usage(const Steps& steps, bool in_fallback = false) {
    for (const Step& step : steps) {
      for (const Steps& body : step.bodies) {
        count_usage(body, in_fallback || step.kind == Step::Kind::Fallback);
      }
      for (const BufferId buffer : step.buffers) ++usage_[buffer].readers;
      if (step.kind != Step::Kind::Run) continue;
      const Stage& stage = stages_[step.kernel];
      const auto reads = stage.sort ? std::vector{stage.sort->before} : exprs_of(stage.nest.stores);
      for (const BufferId source : sources_of(reads)) ++usage_[source].readers;
      for (const Store& store : stage.nest.stores) {
        // What a fallback overwrites was first written whole, and may be grouped as such.
        ++(in_fallback && stage.updates ? usage_[store.target].readers
                                        : usage_[store.target].writers);
      }
      if (stage.sort) ++usage_[stage.sort->order].writers;
      if (!stage.call) continue;
      for (const ir::RoutineCall::Argument& argument : stage.call->arguments) {
        if (argument.is_array()) ++usage_[argument.value].readers;
      }
    }
  }

  Steps make_kernels(const Steps& steps, int threads) {
    Steps result;
    std::vector<Stage> pending;
    const auto flush = [&] {
      for (Group& group :
           group_stages(std::exchange(pending, {}), plan_.buffers, usage_, plan_.target)) {
        result.push_back(run(std::move(group), threads));
      }
    };
    for (const Step& step : steps) {
      if (step.kind == Step::Kind::Run) {
        pending.push_back(std::move(stages_[step.kernel]));
        if (is_plain()) flush();
        continue;
      }
      flush();
      Step control = step;
      for (Steps& body : control.bodies) body = make_kernels(body, threads);
      result.push_back(std::move(control));
    }
    flush();
    return result;
  }

  /// The group as a function of parameters. The step gets the arguments for them, and the claims.
  Outline outline(Group group, Step& step) const {
    std::vector<BufferId>& buffers = step.buffers;
    Kernel kernel{.name = kernel_name(group.ops),
                  .grid = group.grid,
                  .nests = std::move(group.nests),
                  .reason = group.reason};
    std::unordered_map<BufferId, int> numbers;
    const auto number = [&](BufferId id) {
      const auto [entry, is_new] = numbers.emplace(id, static_cast<int>(buffers.size()));
      if (is_new) {
        const Buffer& buffer = plan_.buffers[id];
        buffers.push_back(id);
        kernel.parameters.push_back(
            {buffer.element, buffer.count, is_constant(id), buffer.has_zero_runs});
        kernel.parameters.back().fill = buffer.fill;
      }
      return entry->second;
    };
    const auto renumber = [&](const Expr& e) {
      return e->kind == Expr::Kind::Read ? Expr::read(number(e->source), e->type, e->index) : e;
    };
    for (Nest& nest : kernel.nests) {
      rewrite(nest, renumber);
      for (Store& store : nest.stores) store.target = number(store.target);
    }
    if (const auto& sort = group.sort) {
      kernel.sort = {sort->length, rewritten(sort->before, renumber), number(sort->order),
                     number(sort->scratch)};
    }
    if ((kernel.call = group.call)) {
      for (ir::RoutineCall::Argument& argument : kernel.call->arguments) {
        if (argument.is_memory()) argument.value = number(static_cast<BufferId>(argument.value));
      }
    }
    for (const auto& [id, count, whole] : group.tiles) {
      Parameter& parameter = kernel.parameters[number(id)];
      parameter.count = count;
      parameter.is_private = true;
      parameter.fill.reset();
      parameter.whole = whole;
    }
    for (const int claim : group.claims) {
      step.claims.push_back({claim, number(plan_.claims[claim].store.target)});
    }
    return {std::move(kernel), group.is_ordered};
  }

  /// How many threads a kernel, scheduled for one, has work for: none has less than it
  /// costs to wake it.
  double useful_shares(const Kernel& alone, int threads) const {
    double shares = threads;
    if (!alone.grid.empty() || alone.sort || alone.call)
      shares = std::min(shares, alone.grid_points());
    if (purpose_ == Purpose::TestSharing) return shares;
    const double seconds = estimate(alone, plan_.target, touched_bytes(alone));
    return std::min(shares, seconds / plan_.target.rates.fork_seconds);
  }

  Kernel schedule(const Outline& outline, int threads) const {
    if (is_plain()) return outline.kernel;
    Kernel alone = scheduled(outline.kernel, 1, plan_.target);
    if (threads == 1 || outline.is_ordered) return alone;
    const int shares = static_cast<int>(useful_shares(alone, threads));
    return shares < 2 ? alone : scheduled(outline.kernel, shares, plan_.target);
  }

  Step run(Group group, int threads) {
    Step step{.stores = group.values};
    Outline wanted = outline(std::move(group), step);
    std::vector<int>& alike = by_hash_[hash_mix(wanted.hash(), threads)];
    const auto known = std::ranges::find_if(alike, [&](int k) { return outlines_[k] == wanted; });
    step.kernel = known != alike.end() ? *known : static_cast<int>(outlines_.size());
    if (known == alike.end()) {
      alike.push_back(step.kernel);
      plan_.kernels.push_back(schedule(wanted, threads));
      outlines_.push_back(std::move(wanted));
    }
    const Kernel& kernel = plan_.kernels[step.kernel];
    for (size_t k = 0; k < kernel.parameters.size(); ++k) {
      const Parameter& parameter = kernel.parameters[k];
      if (!parameter.is_private) continue;
      step.buffers[k] = static_cast<BufferId>(plan_.buffers.size());
      plan_.buffers.push_back({.element = ElementType::U8,
                               .count = parameter.share_bytes() * kernel.shares,
                               .reason = {"holds one tile for each thread"}});
    }
    return step;
  }

  Plan plan_;
  Purpose purpose_;
  std::vector<Stage> stages_;
  std::vector<Usage> usage_;
  std::vector<Outline> outlines_;  ///< Of each kernel.
  std::unordered_map<uint64_t, std::vector<int>> by_hash_;
};

}  // namespace

Plan make_plan(const ir::Program& program, const ir::Target& target, Numerics numerics,
               Purpose purpose) {
  Plan plan = Planner(make_stages(program, target, numerics, purpose), target, purpose).plan();
  plan.boundary = program.boundary();
  settle_ports(plan);
  plan.orders_zeros = numerics == Numerics::Strict || ir::picked_zeros_show(program, false);
  return plan;
}

}  // namespace isoform::codegen
