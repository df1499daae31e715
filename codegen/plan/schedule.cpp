#include "codegen/plan/schedule.h"

#include <algorithm>
#include <bit>
#include <set>

#include "codegen/plan/estimate.h"
#include "codegen/plan/exprs.h"
#include "codegen/plan/instantiate.h"
#include "codegen/plan/pieces.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

/// In subexpressions: unrolling stops short of this.
constexpr int64_t kLargestBody = 500;
/// Copies of a body this small cost next to nothing to compile. Larger ones must be run this often.
constexpr int64_t kSmallBody = 16;
constexpr double kOftenRun = 200;
/// A body up to this size takes two registers at a time.
constexpr int64_t kLargestDoubledBody = 100;
/// A nest of so few scalar instructions in all is not worth shuffles.
constexpr double kBriefRun = 400;
/// The side of a block that is transposed in registers, or unrolled to share work.
constexpr int64_t kBlock = 4;
constexpr int64_t kLargestBlock = 16;
/// The part of a point's work that a block of a long loop must save.
constexpr double kWorthSharing = 0.3;
// The instructions to move a vector through shuffles, and to fold one into a scalar.
constexpr double kTransposeCost = 3;
constexpr double kInterleaveCost = 2.5;
constexpr double kFoldCost = 8;
/// How many independent sums keep the arithmetic units busy.
constexpr int kSumsInFlight = 4;
/// A transposition walks this many rows before it returns to the cache lines that it left.
constexpr int64_t kStripRows = 64;

int whole_vector(int64_t lanes) {
  constexpr uint64_t kMoreThanAnyVector = 1 << 16;
  return static_cast<int>(std::bit_ceil(std::min<uint64_t>(lanes, kMoreThanAnyVector)));
}

bool is_arithmetic(const Expr& e) { return e->kind == Expr::Kind::Apply; }

/// The lanes of a register, for the widest type among what varies along `dim`.
int register_lanes(const std::vector<Occurrence>& parts, int dim, FreeDims& free_dims,
                   const ir::Target& target) {
  int bytes = 1;
  for (const Occurrence& part : parts) {
    const Expr& e = part.e;
    if (e->kind == Expr::Kind::Index || (free_dims(e) & dim_bit(dim)) == 0) continue;
    bytes =
        std::max(bytes, ir::byte_size(is_arithmetic(e) ? ir::accumulator_type(e->type) : e->type));
  }
  return target.vector_bytes / bytes;
}

/// The instructions for one vector of a subexpression, its arguments aside.
double vector_cost(const Expr& e, int dim, int width) {
  switch (e->kind) {
    case Expr::Kind::Constant:
      return 0;
    case Expr::Kind::Read:
      return access_instructions(e->index[0].stride(dim), width);
    case Expr::Kind::Apply:
      return instructions(e->op, e->args.back()->type);
    case Expr::Kind::If:
      return (dims_of(e->guard) & dim_bit(dim)) != 0 ? 4 : 1;
    default:
      return 1;
  }
}

/// A reduction with its vectors along one of its own loops.
struct ReductionPlan {
  int loop = 0;
  int width = 1;
  double cost = 0;
};

ReductionPlan plan_reduction(const Expr& reduction, int loop, const ir::Target& target) {
  const std::vector<Occurrence> parts = occurrences({&reduction->args[1], 1});
  const ir::Ints sizes = ir::to_ints(reduction->index);
  const int dim = reduction->first_dim + loop;
  FreeDims free_dims;
  const int width =
      std::min(whole_vector(sizes[loop]), register_lanes(parts, dim, free_dims, target));
  // A scalar sum waits for each addition.
  double scalar = 3, vector = 1;
  for (const Occurrence& part : parts) {
    if ((free_dims(part.e) & dims_from(reduction->first_dim)) == 0) continue;
    scalar += part.times * vector_cost(part.e, kNoDim, 1);
    vector += part.times * vector_cost(part.e, dim, width);
  }
  const double terms = ir::product(sizes);
  vector = vector * terms / sizes[loop] * blocks_of(sizes[loop], width) + kFoldCost;
  if (vector < scalar * terms) return {loop, width, vector};
  return {loop, 1, scalar * terms};
}

ReductionPlan best_reduction_plan(const Expr& reduction, const ir::Target& target) {
  ReductionPlan best;
  for (int loop = 0; loop < std::ssize(reduction->index); ++loop) {
    const ReductionPlan plan = plan_reduction(reduction, loop, target);
    if (loop == 0 || plan.cost <= best.cost) best = plan;
  }
  return best;
}

/// Moves a reduction's best loop for vectors to the end.
Expr with_vector_loop_last(const Expr& e, const ir::Target& target) {
  const int loops = static_cast<int>(e->index.size());
  if (e->kind != Expr::Kind::Reduce || loops < 2) return e;
  const int64_t last = best_reduction_plan(e, target).loop;
  const ir::Ints order = ir::join(ir::other_axes(loops, {last}), {last});
  const ir::Affines dims =
      ir::join(ir::dims(e->first_dim), ir::pick(ir::dims(loops, e->first_dim), ir::inverse(order)));
  return Expr::reduce(e->op, e->first_dim, ir::pick(e->index, order), e->args[0],
                      ir::substitute(e->args[1], dims, e->first_dim + loops));
}

/// What scheduling needs to know of one nest.
class Survey {
 public:
  Survey(const Nest& nest, const ir::Bounds& grid, const ir::Target& target)
      : nest_(nest),
        first_(static_cast<int>(grid.size())),
        target_(target),
        parts_(occurrences(exprs_of(nest.stores))) {
    for (const ir::Interval& range : grid) repeats_ *= range.high + 1;
    for (const Store& store : nest.stores) {
      if (store.shift) scattered_ |= free_dims_(store.shift);
      accesses_.push_back({store.target, store.position, 1, true});
    }
    for (const Occurrence& part : parts_) {
      if (part.e->kind == Expr::Kind::Read) {
        accesses_.push_back({part.e->source, part.e->index[0], part.times});
      }
    }
    for (const Access& access : accesses_) places_.insert(place(access, 0));
  }

  int64_t size() const { return std::ssize(parts_) + std::ssize(nest_.stores); }
  double points() const { return repeats_ * ir::product(nest_.shape); }
  int loops() const { return static_cast<int>(nest_.shape.size()); }

  int reductions() const {
    return std::ranges::count(parts_, Expr::Kind::Reduce, [](const auto& p) { return p.e->kind; });
  }

  int width(int loop) {
    int lanes = register_lanes(parts_, first_ + loop, free_dims_, target_);
    for (const Store& store : nest_.stores) {
      lanes = std::min(lanes, target_.vector_bytes / ir::byte_size(store.value->type));
    }
    return lanes;
  }

  /// The instructions on one vector along `loop` that the next point of `other` would repeat.
  double shared_work(int loop, int other) {
    double work = 0;
    for (const Occurrence& part : parts_) {
      const DimSet dims = free_dims_(part.e);
      const bool is_hoisted = (dims & dim_bit(first_ + loop)) == 0 && !part.reduction;
      if ((dims & dim_bit(first_ + other)) != 0 || is_hoisted) continue;
      work += part.times * vector_cost(part.e, first_ + loop, width(loop));
    }
    for (const Access& access : accesses_) {
      const int64_t step = access.position.stride(first_ + other).value_or(0);
      if (!access.writes && step != 0 && has_neighbour(access, step)) work += access.times;
    }
    return work;
  }

  /// For one point, with vectors along `loop`. Unrolling `partner` turns accesses that are
  /// contiguous along it into transposes.
  double cost(int loop, std::optional<int> partner) {
    const int64_t extent = nest_.shape[loop];
    const int lanes = std::min(width(loop), whole_vector(extent));
    const int dim = first_ + loop;
    double cost = 1;
    for (const Occurrence& part : parts_) {
      const bool is_hoisted = (free_dims_(part.e) & dim_bit(dim)) == 0 && !part.reduction;
      if (part.e->kind == Expr::Kind::Read || is_hoisted) continue;
      cost += part.times * vector_cost(part.e, dim, lanes);
    }
    for (const Access& access : accesses_) {
      cost += access.times * access_cost(access, dim, lanes, partner);
    }
    if (partner) {
      const double copies = std::min(nest_.shape[*partner], kBlock);
      const double saved = shared_work(loop, *partner) * (1 - 1 / copies);
      // Blocks of a long loop multiply the streams through memory, which a small saving won't
      // repay.
      const bool pays = nest_.shape[*partner] <= kFewTerms || saved >= kWorthSharing * cost;
      if (pays && runs_often(lanes * copies)) cost -= saved;
    }
    const double vectors = blocks_of(extent, lanes) + (extent % lanes == 0 ? 0 : 0.5);
    return (cost * vectors + 2) / extent;
  }

  /// For one point, with vectors only inside reductions.
  double scalar_cost() const {
    double cost = static_cast<double>(nest_.stores.size());
    for (const Occurrence& part : parts_) {
      if (part.reduction) continue;
      cost += part.e->kind == Expr::Kind::Reduce ? best_reduction_plan(part.e, target_).cost
                                                 : vector_cost(part.e, kNoDim, 1);
    }
    return cost;
  }

  /// Whether a body that does this many points would run often enough to be worth compiling.
  bool runs_often(double points) const {
    double instructions = 0;
    for (const Occurrence& part : parts_) instructions += part.times;
    return size() <= kSmallBody || instructions * this->points() / points >= kOftenRun * size();
  }

  /// Whether some access along `loop` has gaps that `partner` would fill.
  bool transposes(int loop, int partner) const {
    return std::ranges::any_of(accesses_, [&](const Access& access) {
      return std::abs(access.position.stride(first_ + loop).value_or(0)) > 1 &&
             run_length(access, partner) > run_length(access, std::nullopt);
    });
  }

  /// Whether every access along the loop is contiguous, or stays in one place.
  bool is_contiguous(int loop) const {
    return std::ranges::all_of(accesses_, [&](const Access& access) {
      return std::abs(access.position.stride(first_ + loop).value_or(2)) <= 1;
    });
  }

 private:
  struct Access {
    int source;
    Affine position;
    double times = 1;
    bool writes = false;
  };

  static std::tuple<int, bool, uint64_t> place(const Access& access, int64_t offset) {
    return {access.source, access.writes, (access.position + offset).hash()};
  }
  bool has_neighbour(const Access& access, int64_t offset) const {
    return places_.contains(place(access, offset));
  }

  /// How many adjacent elements, up to a block of them, are moved together with this one.
  int64_t run_length(const Access& access, std::optional<int> partner) const {
    int64_t length = 1;
    for (const int64_t way : {-1, 1}) {
      for (int64_t k = way; length < kBlock && has_neighbour(access, k); k += way) ++length;
    }
    if (partner && std::abs(access.position.stride(first_ + *partner).value_or(0)) == length) {
      length *= nest_.shape[*partner];
    }
    return std::min(length, kBlock);
  }

  double access_cost(const Access& access, int dim, int lanes, std::optional<int> partner) const {
    const bool is_scattered = access.writes && (scattered_ & dim_bit(dim)) != 0;
    const auto stride = is_scattered ? std::nullopt : access.position.stride(dim);
    const double alone = access_instructions(stride, lanes);
    if (!stride || std::abs(*stride) <= 1) return alone;
    const int64_t run = run_length(access, partner);
    const double together =
        run >= std::abs(*stride) ? kInterleaveCost : kTransposeCost * kBlock / run;
    // Stores are the scarcer, and they must skip their gaps.
    return access.writes ? (run == 1 ? 3.0 * lanes : 1.2 * together) : std::min(alone, together);
  }

  const Nest& nest_;
  int first_;
  const ir::Target& target_;
  std::vector<Occurrence> parts_;
  std::vector<Access> accesses_;
  std::set<std::tuple<int, bool, uint64_t>> places_;
  DimSet scattered_ = 0;
  double repeats_ = 1;
  FreeDims free_dims_;
};

class Scheduler {
 public:
  Scheduler(const ir::Bounds& grid, const ir::Target& target) : grid_(grid), target_(target) {}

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

  Choice choose(const Nest& nest, Survey& survey) const {
    Choice best;
    double least = survey.scalar_cost();
    const bool is_brief = least * survey.points() <= kBriefRun;
    const auto consider = [&](int loop, std::optional<int> partner) {
      // Shuffles are slow to compile, and would save next to nothing.
      if (is_brief && !survey.is_contiguous(loop)) return;
      // An inner loop is tried first, and unrolling must earn its code.
      const double cost = survey.cost(loop, partner) * (partner ? 1.1 : 1);
      if (cost < least) std::tie(least, best) = std::pair(cost, Choice{loop, partner});
    };
    for (int loop = survey.loops() - 1; loop >= 0; --loop) {
      consider(loop, std::nullopt);
      for (int partner = survey.loops() - 1; partner >= 0; --partner) {
        const int64_t copies = std::min(nest.shape[partner], kFewTerms);
        if (partner != loop && survey.size() * copies <= kLargestBody) consider(loop, partner);
      }
    }
    return best;
  }

  void unroll_partner(const Nest& nest, int loop, int partner, Survey& survey) {
    const int64_t extent = nest.shape[partner];
    const bool transposes = survey.transposes(loop, partner);
    int64_t block =
        transposes ? std::clamp<int64_t>(survey.width(loop), kBlock, kLargestBlock) : kBlock;
    while (block > kFewTerms && survey.size() * block > kLargestBody) block /= 2;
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
        !Survey(nest, grid_, target_).is_contiguous(loop)) {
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
    const int width = survey.width(last);
    int registers = 1;
    if (const int sums = survey.reductions(); sums > 0) {
      registers = survey.is_contiguous(last) ? whole_vector(blocks_of(2 * kSumsInFlight, sums)) : 1;
      if (survey.size() > kSmallBody) registers = std::max(registers / 4, 1);
    } else if (survey.is_contiguous(last) && survey.size() <= kLargestDoubledBody &&
               survey.runs_often(2 * width)) {
      registers = 2;
    }
    while (registers > 1 && extent % (width * registers) != 0 && extent < 4 * width * registers) {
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
  }

  const ir::Bounds& grid_;
  const ir::Target& target_;
  std::vector<Nest> nests_;
};

}  // namespace

double access_instructions(std::optional<int64_t> stride, int width) {
  if (width == 1 || stride == 0 || stride == 1) return 1;
  if (!stride) return 3.0 * width;
  // A load and a shuffle for each vector of a short span, or else for each lane.
  const int64_t distance = std::abs(*stride);
  return 2.0 * (distance <= kFewTerms ? std::min<int64_t>(distance, width) : width);
}

std::vector<Nest> schedule_loops(const Nest& nest, const ir::Bounds& grid,
                                 const ir::Target& target) {
  Scheduler scheduler(grid, target);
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

int choose_parallel_loop(const Nest& nest, int shares) {
  int best = -1;
  double best_balance = 0;
  for (int loop = 0; loop < std::ssize(nest.shape); ++loop) {
    const int64_t trips = nest.shape[loop] / (loop + 1 == std::ssize(nest.shape) ? nest.lanes : 1);
    const double balance = trips == 0 ? 0 : 1.0 * trips / (blocks_of(trips, shares) * shares);
    if (balance > best_balance + 0.1) std::tie(best, best_balance) = std::pair(loop, balance);
  }
  return best;
}

int reduction_lanes(const Expr& reduction, const ir::Target& target) {
  const int last = static_cast<int>(reduction->index.size()) - 1;
  const int width = plan_reduction(reduction, last, target).width;
  const int64_t vectors = reduction->index[last].constant() / width;
  const bool is_light = subexprs({&reduction->args[1], 1}).size() <= 12;
  const int registers = is_light && vectors >= 2 * kSumsInFlight ? kSumsInFlight
                        : vectors >= 4                           ? 2
                                                                 : 1;
  return width == 1 ? 1 : width * registers;
}

}  // namespace isoform::codegen
