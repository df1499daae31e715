#include "codegen/plan/schedule.h"

#include <algorithm>
#include <bit>

#include "codegen/plan/instantiate.h"
#include "codegen/plan/live.h"
#include "codegen/plan/pieces.h"
#include "codegen/plan/product.h"
#include "codegen/plan/survey.h"

namespace isoform::codegen {
namespace {

using ir::Expr;

// Budgets for the time to compile, in subexpressions.
constexpr int64_t kLargestBody = 500;
constexpr int64_t kLargestSetupBody = 128;    ///< It runs once.
constexpr int64_t kLargestDoubledBody = 100;  ///< That takes two registers at a time in any case.
constexpr int64_t kLargestInterleavedBody = 800;
constexpr int64_t kLargestBlock = 16;
/// A nest of so few scalar instructions in all is not worth shuffles.
constexpr double kBriefRun = 400;
/// More code must make a loop this much faster.
constexpr double kWorthCode = 1.1;
/// More registers at a time must make it this much faster, since some values will be spilled.
constexpr double kWorthRegisters = 1.4;
/// A transposition walks this many rows before it returns to the cache lines that it left.
constexpr int64_t kStripRows = 64;

/// Moves a reduction's best loop for vectors to the end.
Expr with_vector_loop_last(const Expr& e, const ir::Target& target) {
  const int loops = static_cast<int>(e->index.size());
  if (e->kind != Expr::Kind::Reduce || loops < 2) return e;
  const int64_t last = best_reduction_loop(e, target);
  const ir::Ints order = ir::join(ir::other_axes(loops, {last}), {last});
  const ir::Affines dims =
      ir::join(ir::dims(e->first_dim), ir::pick(ir::dims(loops, e->first_dim), ir::inverse(order)));
  return Expr::reduce(e->op, e->first_dim, ir::pick(e->index, order), e->args[0],
                      ir::substitute(e->args[1], dims, e->first_dim + loops));
}

class Scheduler {
 public:
  Scheduler(const Kernel& kernel, const ir::Target& target)
      : kernel_(kernel), grid_(bounds_of(kernel.grid)), target_(target) {}

  void add(Nest nest) {
    nest = merge_loops(std::move(nest), grid_);
    Survey survey(nest, grid_, target_);
    const Choice choice = choose(nest, survey);
    if (choice.loop < 0) {
      rewrite(nest, [&](const Expr& e) { return with_vector_loop_last(e, target_); });
      nests_.push_back(std::move(nest));
    } else if (!choice.partner) {
      vectorize(std::move(nest), choice.loop, false);
    } else {
      unroll_partner(nest, choice.loop, *choice.partner, survey);
    }
  }

  std::vector<Nest> nests() && { return std::move(nests_); }

 private:
  struct Choice {
    int loop = -1;
    std::optional<int> partner;
  };

  int64_t largest_body(const Nest& nest) const {
    return kernel_.parameters[nest.stores[0].target].is_constant ? kLargestSetupBody : kLargestBody;
  }

  Choice choose(const Nest& nest, Survey& survey) const {
    Choice best;
    double least = survey.scalar_work().instructions();
    const bool is_brief = least * survey.points() <= kBriefRun;
    const auto consider = [&](int loop, std::optional<int> partner) {
      // Shuffles are slow to compile, and would save next to nothing.
      if (is_brief && !survey.is_contiguous(loop)) return;
      // An inner loop is tried first, and unrolling must earn its code.
      const double cost =
          survey.point_work(loop, partner).instructions() * (partner ? kWorthCode : 1);
      if (cost < least) std::tie(least, best) = std::pair(cost, Choice{loop, partner});
    };
    const DimSet exact = exact_dims(nest, kernel_) >> grid_.size();
    for (int loop = survey.loops() - 1; loop >= 0; --loop) {
      consider(loop, std::nullopt);
      for (int partner = survey.loops() - 1; partner >= 0; --partner) {
        const int64_t copies = std::min(nest.shape[partner], kFewTerms);
        if (partner != loop && (exact & dim_bit(partner)) == 0 &&
            survey.size() * copies <= largest_body(nest))
          consider(loop, partner);
      }
    }
    return best;
  }

  void unroll_partner(const Nest& nest, int loop, int partner, Survey& survey) {
    const int64_t extent = nest.shape[partner];
    const bool transposes = survey.transposes(loop, partner);
    int64_t block =
        transposes ? std::clamp<int64_t>(survey.width(loop), kBlock, kLargestBlock) : kBlock;
    while (block > kFewTerms && survey.size() * block > largest_body(nest)) block /= 2;
    if (extent <= kFewTerms) return add(unroll(nest, grid_, partner));
    if (extent <= block) {
      return vectorize(unroll(nest, grid_, partner), loop - (partner < loop ? 1 : 0), true);
    }
    const int64_t whole = extent / block * block;
    const Nest blocks = split(cut(nest, grid_, partner, 0, whole), grid_, partner, block);
    vectorize(unroll(blocks, grid_, partner + 1), loop, true);
    if (whole < extent) add(cut(nest, grid_, partner, whole, extent));
  }

  /// Makes `loop` the innermost, in strips if the loops that it passes share its cache lines.
  void vectorize(Nest nest, int loop, bool transposes) {
    const int64_t extent = nest.shape[loop];
    const int loops = static_cast<int>(nest.shape.size());
    ir::Ints order = ir::join(ir::other_axes(loops, {loop}), {loop});
    const bool has_neighbour = transposes ? loops > 1 : loop + 1 < loops;
    if (has_neighbour && extent > 4 * kStripRows &&
        Survey(nest, grid_, target_).skips_lines(loop)) {
      const int64_t whole = extent / kStripRows * kStripRows;
      if (whole < extent) vectorize(cut(nest, grid_, loop, whole, extent), loop, transposes);
      nest = split(cut(nest, grid_, loop, 0, whole), grid_, loop, kStripRows);
      order = ir::other_axes(loops + 1, {loop, loop + 1});
      order.insert(order.begin() + std::min(loop, loops - 2), loop);
      order.push_back(loop + 1);
    }
    nest = reorder(nest, grid_, order);

    choose_lanes(nest);
    nests_.push_back(std::move(nest));
  }

  /// Several registers at a time hide the latency of a sum, or of a long chain of arithmetic.
  void choose_lanes(Nest& nest) const {
    Survey survey(nest, grid_, target_);
    const int last = survey.loops() - 1;
    const int64_t extent = nest.shape[last];
    const int dim = static_cast<int>(grid_.size()) + last;
    const ir::Affine limit = limit_of(nest.live, dim, extent, dim);
    const int64_t typical = typical_shape(nest, static_cast<int>(grid_.size()))[last];
    const int width = survey.width(last);
    int registers = 1;
    if (const int sums = survey.reductions(); sums > 0) {
      registers = survey.is_contiguous(last) ? whole_vector(blocks_of(2 * kSumsInFlight, sums)) : 1;
      if (survey.size() > kSmallBody) registers = std::max(registers / 4, 1);
      if (survey.sums_long_chains(last) && survey.runs_often(width * kSumsInFlight) &&
          survey.size() * kSumsInFlight <= kLargestBody) {
        registers = std::max(registers, kSumsInFlight);
      }
    } else if (survey.is_contiguous(last) && survey.size() <= kLargestDoubledBody &&
               survey.runs_often(2 * width)) {
      registers = 2;
    }
    const auto price = [&](int count) {
      return seconds(survey.work(width * count), target_.rates);
    };
    while (survey.size() * 2 * registers <= kLargestInterleavedBody && registers < kSumsInFlight &&
           survey.is_contiguous(last) && survey.runs_often(2 * width * registers) &&
           kWorthRegisters * price(2 * registers) < price(registers)) {
      registers *= 2;
    }
    while (registers > 1 && mod(limit, width * registers) != 0 && typical < 4 * width * registers) {
      registers /= 2;
    }
    nest.lanes = std::min(width * registers, whole_vector(extent));

    const std::vector<int> sources = sources_of(nest);
    const auto is_read = [&](const Store& store) {
      return std::ranges::count(sources, store.target) > 0;
    };
    const int64_t repeated = blocks_of(extent, nest.lanes) * nest.lanes - extent;
    nest.overlaps = repeated > 0 && repeated < width && extent > nest.lanes &&
                    survey.size() > kSmallBody && std::ranges::none_of(nest.stores, is_read);
    if (limit == extent || nest.lanes == 1) return;
    nest.overruns = (exact_dims(nest, kernel_) & dim_bit(dim)) == 0;
    if (nest.overruns) return;
    nest.lanes = static_cast<int>(std::min<uint64_t>(nest.lanes, std::bit_floor<uint64_t>(extent)));
    nest.overlaps = mod(limit, nest.lanes) != 0 && std::ranges::none_of(nest.stores, is_read);
  }

  const Kernel& kernel_;
  const ir::Bounds grid_;
  const ir::Target& target_;
  std::vector<Nest> nests_;
};

}  // namespace

std::vector<Nest> schedule_loops(const Nest& nest, const Kernel& kernel, const ir::Target& target) {
  const ir::Bounds grid = bounds_of(kernel.grid);
  Scheduler scheduler(kernel, target);
  const auto is_guarded = [](const Expr& e) { return e->kind == Expr::Kind::If; };
  for (const Nest& part : cut_into_pieces(nest, grid, false)) {
    // On a border, a window stays a loop: slower, but a fraction of the code.
    const bool is_border = 4 * ir::product(part.shape) < ir::product(nest.shape) &&
                           std::ranges::any_of(subexprs(part), is_guarded);
    const Nest unrolled = is_border ? part : unroll_windows(part, grid, target.has_fma);
    if (unrolled.stores == part.stores) {
      scheduler.add(part);
      continue;
    }
    for (Nest& piece : cut_into_pieces(unrolled, grid, false)) scheduler.add(std::move(piece));
  }
  return std::move(scheduler).nests();
}

Nest in_bands(Nest nest) {
  constexpr int64_t kBand = 16;
  constexpr int64_t kWideRow = 256;
  const int depth = static_cast<int>(nest.shape.size()) - 2;
  const Expr& element = nest.stores[0].value;
  if (depth < 1 || pace(element, depth + 1) != 1 || pace(element, depth) < kWideRow ||
      nest.shape[depth] % kBand != 0) {
    return nest;
  }
  ir::Ints order = ir::range(0, depth + 3);
  std::swap(order[depth - 1], order[depth]);
  return reorder(split(nest, {}, depth, kBand), {}, order);
}

int choose_parallel_loop(const Nest& nest, int shares) {
  int best = -1;
  double best_balance = 0;
  const ir::Ints shape = typical_shape(nest, 0);
  for (int loop = 0; loop < std::ssize(nest.shape); ++loop) {
    const int64_t trips = shape[loop] / (loop + 1 == std::ssize(nest.shape) ? nest.lanes : 1);
    // An open loop may well be far shorter than it typically is.
    const bool is_open = (dims_of(nest.live) & dim_bit(loop)) != 0;
    const int64_t taken = is_open ? trips + 2 * shares : blocks_of(trips, shares) * shares;
    const double balance = trips == 0 ? 0 : 1.0 * trips / taken;
    if (balance > best_balance + 0.1) std::tie(best, best_balance) = std::pair(loop, balance);
  }
  return best;
}

}  // namespace isoform::codegen
