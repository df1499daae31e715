#include "codegen/plan/survey.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/plan/instantiate.h"
#include "codegen/plan/live.h"
#include "ir/scalar/math.h"

namespace isoform::codegen {
namespace {

using ir::Expr;

/// A body that is not small must be run this often for each of its subexpressions.
constexpr double kOftenRun = 200;
/// The part of a point's work that a block of a long loop must save.
constexpr double kWorthSharing = 0.3;
// The instructions to interleave a vector with others, to fold one into a scalar, and for a row.
constexpr double kInterleavedAccess = 2.5;
constexpr double kFoldInstructions = 8;
constexpr double kRowInstructions = 2;
/// More would be no faster, and LLVM is slow to put them together.
constexpr int kMostSeparateLanes = 16;
/// Shuffles within blocks of this size are the cheap ones.
constexpr int kShuffledBytes = 16;
/// How many instructions a core looks ahead, while it waits.
constexpr double kLookAhead = 100;

/// The lanes of a register, for the widest type among what varies along `dim`.
int register_lanes(const std::vector<Occurrence>& parts, int dim, FreeDims& free_dims,
                   const ir::Target& target) {
  int bytes = 1;
  for (const Occurrence& part : parts) {
    const Expr& e = part.e;
    if (e->kind == Expr::Kind::Index || (free_dims(e) & dim_bit(dim)) == 0) continue;
    const bool computes = e->kind == Expr::Kind::Apply;
    bytes = std::max(bytes, ir::byte_size(computes ? ir::accumulator_type(e->type) : e->type));
  }
  return target.vector_bytes / bytes;
}

double term_count(const Expr& reduction) {
  return ir::product(ir::typical_sizes(reduction->index));
}

/// A reduction with its vectors along one of its own loops.
struct ReductionPlan {
  int loop = 0;
  int width = 1;
  Work work;
};

ReductionPlan plan_reduction(const Expr& reduction, int loop, const ir::Target& target) {
  const std::vector<Occurrence> parts = occurrences({&reduction->args[1], 1});
  const int64_t size = ir::typical_sizes(reduction->index)[loop];
  const int dim = reduction->first_dim + loop;
  FreeDims free_dims;
  const int width = std::min(whole_vector(size), register_lanes(parts, dim, free_dims, target));
  Work vector = term_work(reduction);
  Work scalar = vector + Work{.operations = 2};  // Its loop is not unrolled.
  for (const Occurrence& part : parts) {
    if ((free_dims(part.e) & dims_from(reduction->first_dim)) == 0) continue;
    scalar += part.times * vector_work(part.e, kNoDim, 1);
    vector += part.times * vector_work(part.e, dim, width);
  }
  scalar = term_count(reduction) * scalar;
  vector = term_count(reduction) / size * blocks_of(size, width) * vector +
           Work{.operations = kFoldInstructions};
  if (vector.instructions() < scalar.instructions()) return {loop, width, vector};
  return {loop, 1, scalar};
}

ReductionPlan best_reduction_plan(const Expr& reduction, const ir::Target& target) {
  ReductionPlan best;
  for (int loop = 0; loop < std::ssize(reduction->index); ++loop) {
    const ReductionPlan plan = plan_reduction(reduction, loop, target);
    if (loop == 0 || plan.work.instructions() <= best.work.instructions()) best = plan;
  }
  return best;
}

}  // namespace

int whole_vector(int64_t lanes) {
  constexpr uint64_t kMoreThanAnyVector = 1 << 16;
  return static_cast<int>(std::bit_ceil(std::min<uint64_t>(lanes, kMoreThanAnyVector)));
}

int best_reduction_loop(const Expr& reduction, const ir::Target& target) {
  return best_reduction_plan(reduction, target).loop;
}

int reduction_lanes(const Expr& reduction, const ir::Target& target) {
  const int last = static_cast<int>(reduction->index.size()) - 1;
  const int width = plan_reduction(reduction, last, target).width;
  const int64_t vectors = ir::typical_sizes(reduction->index)[last] / width;
  const bool is_light = subexprs({&reduction->args[1], 1}).size() <= 12;
  const int registers = is_light && vectors >= 2 * kSumsInFlight ? kSumsInFlight
                        : vectors >= 4                           ? 2
                                                                 : 1;
  return width == 1 ? 1 : width * registers;
}

Survey::Survey(const Nest& nest, const ir::Bounds& grid, const ir::Target& target)
    : nest_(nest),
      first_(static_cast<int>(grid.size())),
      shape_(typical_shape(nest, first_)),
      target_(target),
      parts_(occurrences(exprs_of(nest.stores))) {
  for (const ir::Interval& range : grid) repeats_ *= range.high + 1;
  for (const Store& store : nest.stores) {
    if (store.shift) scattered_ |= free_dims_(store.shift);
    accesses_.push_back({store.target, store.position, ir::byte_size(store.value->type), 1, true});
  }
  for (const Occurrence& part : parts_) {
    if (part.e->kind == Expr::Kind::Read) {
      accesses_.push_back(
          {part.e->source, part.e->index[0], ir::byte_size(part.e->type), part.times});
    }
  }
  for (const Access& access : accesses_) places_.insert(place(access, 0));
}

int Survey::reductions() const {
  return std::ranges::count(parts_, Expr::Kind::Reduce, [](const auto& p) { return p.e->kind; });
}

int Survey::width(int loop) {
  int lanes = register_lanes(parts_, first_ + loop, free_dims_, target_);
  for (const Store& store : nest_.stores) {
    lanes = std::min(lanes, target_.lanes(store.value->type));
  }
  const auto is_by_lane = [&](const Access& access) {
    return std::abs(access.position.stride(first_ + loop).value_or(kCacheLine)) > kFewTerms;
  };
  return std::ranges::any_of(accesses_, is_by_lane) ? std::min(lanes, kMostSeparateLanes) : lanes;
}

bool Survey::is_hoisted(const Occurrence& part, int loop) {
  return (free_dims_(part.e) & dim_bit(first_ + loop)) == 0 && !part.reduction;
}

/// On one vector along `loop`, those that the next point of `other` would repeat.
double Survey::shared_instructions(int loop, int other) {
  const int lanes = std::min(width(loop), whole_vector(shape_[loop])), dim = first_ + loop;
  double count = 0;
  for (const Occurrence& part : parts_) {
    if ((free_dims_(part.e) & dim_bit(first_ + other)) != 0 || is_hoisted(part, loop)) continue;
    const Expr& e = part.e;
    count += part.times *
             (e->kind == Expr::Kind::Read
                  ? access_cost({e->source, e->index[0], ir::byte_size(e->type)}, dim, lanes, other)
                  : vector_work(e, dim, lanes).instructions());
  }
  for (const Access& access : accesses_) {
    const int64_t step = access.position.stride(first_ + other).value_or(0);
    if (!access.writes && step != 0 && access.position.uses_dim(dim) &&
        places_.contains(place(access, step)))
      count += access.times;
  }
  return count;
}

Work Survey::point_work(int loop, std::optional<int> partner) {
  const int64_t extent = shape_[loop];
  const int lanes = std::min(width(loop), whole_vector(extent));
  const int dim = first_ + loop;
  Work vector{.operations = 1};
  for (const Occurrence& part : parts_) {
    if (part.e->kind == Expr::Kind::Read || is_hoisted(part, loop)) continue;
    vector += part.times * vector_work(part.e, dim, lanes);
    if (part.e->kind == Expr::Kind::Reduce) {
      vector += part.times * term_count(part.e) * term_work(part.e);
    }
  }
  for (const Access& access : accesses_) {
    if (!access.writes && access.times == 1 && !access.position.uses_dim(dim) &&
        (dims_of(access.position) & dims_from(first_ + loops())) == 0)
      continue;  // It is hoisted.
    vector.accesses += access.times * access_cost(access, dim, lanes, partner);
  }
  if (partner) {
    const double copies = std::min(nest_.shape[*partner], kBlock);
    const double saved =
        shared_instructions(loop, *partner) * (1 - 1 / copies) / vector.instructions();
    // Blocks of a long loop multiply the streams through memory, which a small saving won't repay.
    const bool pays = nest_.shape[*partner] <= kFewTerms || saved >= kWorthSharing;
    if (pays && runs_often(lanes * copies)) vector = (1 - saved) * vector;
  }
  const double vectors = blocks_of(extent, lanes) + (extent % lanes == 0 ? 0 : 0.5);
  return 1.0 / extent * (vectors * vector + Work{.operations = kRowInstructions});
}

Work Survey::scalar_work() const {
  Work work{.accesses = static_cast<double>(nest_.stores.size())};
  for (const Occurrence& part : parts_) {
    if (part.reduction) continue;
    work += part.e->kind == Expr::Kind::Reduce ? best_reduction_plan(part.e, target_).work
                                               : vector_work(part.e, kNoDim, 1);
  }
  return work;
}

/// In waits, of the instructions for some points.
double Survey::longest_chain(int lanes) const {
  std::unordered_map<Expr, double> chains;
  double longest = 0;
  for (const Expr& e : subexprs(nest_)) {
    double& chain = chains[e];
    for (const Expr& argument : e->args) chain = std::max(chain, chains.at(argument));
    if (e->kind == Expr::Kind::Reduce) {
      const int across = lanes == 1 ? reduction_lanes(e, target_) : 1;
      chain += term_count(e) / across + std::log2(across);
    } else if (e->kind == Expr::Kind::Apply) {
      // About a third of a longer sequence depends on what came just before. Integers are quick.
      chain += ir::is_float(e->type) ? (2 + instructions(e->op, e->type)) / 3 : 0.25;
    }
    longest = std::max(longest, chain);
  }
  return longest;
}

/// Many products in plain loops spill their registers, the more so among guards and shuffles.
double Survey::spill_factor(int lanes) const {
  constexpr double kRegular = 1.4, kIrregular = 3;  // As measured beside register tiles.
  double products = 0;
  bool has_guards = false;
  for (const auto& [e, reduction, times] : parts_) {
    if (is_sum_of_products(e)) products += term_count(e);
    if (e->kind == Expr::Kind::Apply && e->op == ir::ScalarOp::Fma) ++products;
    has_guards |= reduction && e->kind == Expr::Kind::If;
  }
  if (products <= 2 * target_.vector_registers) return 1;
  return has_guards || (lanes > 1 && !is_contiguous(loops() - 1)) ? kIrregular : kRegular;
}

Work Survey::work(int lanes) {
  Work point = lanes == 1 ? scalar_work() : point_work(loops() - 1, std::nullopt);
  point = spill_factor(lanes) * point;
  point.waits = longest_chain(lanes) / (lanes + kLookAhead / point.instructions());
  return ir::product(shape_) * point;
}

bool Survey::runs_often(double points) const {
  double instructions = 0;
  for (const Occurrence& part : parts_) instructions += part.times;
  return size() <= kSmallBody || instructions * this->points() / points >= kOftenRun * size();
}

bool Survey::transposes(int loop, int partner) const {
  return std::ranges::any_of(accesses_, [&](const Access& access) {
    return std::abs(access.position.stride(first_ + loop).value_or(0)) > 1 &&
           run_length(access, partner) > run_length(access, std::nullopt);
  });
}

bool Survey::is_contiguous(int loop) const {
  return std::ranges::all_of(accesses_, [&](const Access& access) {
    return std::abs(access.position.stride(first_ + loop).value_or(2)) <= 1;
  });
}

bool Survey::sums_long_chains(int loop) {
  bool has_chain = false;
  for (const auto& [e, reduction, times] : parts_) {
    if (!reduction || (free_dims_(e) & dim_bit(first_ + loop)) == 0) continue;
    if (e->kind == Expr::Kind::Read && std::abs(e->index[0].stride(first_ + loop).value_or(2)) > 1)
      return false;
    if (e->kind != Expr::Kind::Apply) continue;
    const ir::MathFunction* function = ir::math_function(e->op, e->type);
    has_chain |= function && std::ssize(subexprs({&function->definition, 1})) > kSmallBody;
  }
  return has_chain;
}

bool Survey::skips_lines(int loop) const {
  return std::ranges::any_of(accesses_, [&](const Access& access) {
    const std::optional<int64_t> stride = access.position.stride(first_ + loop);
    return !stride || std::abs(*stride) * access.bytes >= kCacheLine;
  });
}

Survey::Place Survey::place(const Access& access, int64_t offset) {
  return {access.source, access.writes, (access.position + offset).hash()};
}

/// How many adjacent elements, up to a block of them, are moved together with this one.
int64_t Survey::run_length(const Access& access, std::optional<int> partner) const {
  const int64_t most = std::max<int64_t>(kBlock, kShuffledBytes / access.bytes);
  int64_t length = 1;
  for (const int64_t way : {-1, 1}) {
    for (int64_t k = way; length < most && places_.contains(place(access, k)); k += way) ++length;
  }
  if (partner && std::abs(access.position.stride(first_ + *partner).value_or(0)) == length) {
    length *= nest_.shape[*partner];
  }
  return std::min(length, most);
}

double Survey::access_cost(const Access& access, int dim, int lanes,
                           std::optional<int> partner) const {
  const bool is_scattered = access.writes && (scattered_ & dim_bit(dim)) != 0;
  const auto stride = is_scattered ? std::nullopt : access.position.stride(dim);
  const double alone = access_instructions(stride, lanes);
  if (!stride || std::abs(*stride) <= 1) return alone;
  const int64_t run = run_length(access, partner);
  double together = kInterleavedAccess;
  if (std::abs(*stride) > std::min(run, kFewTerms)) {
    const int64_t block =
        std::min<int64_t>(std::bit_floor<uint64_t>(run), kShuffledBytes / access.bytes);
    together = std::max(kTransposedAccess, 1.5 * lanes / block);
    if (std::abs(*stride) * access.bytes >= kCacheLine) together *= 2;  // A line for each lane.
  }
  // Stores are the scarcer, and they must skip their gaps.
  return access.writes ? (run == 1 ? 3.0 * lanes : 1.2 * together) : std::min(alone, together);
}

}  // namespace isoform::codegen
