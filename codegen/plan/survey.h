#pragma once

// Counts the work of a nest of plain loops, both to choose their order and to predict their time.

#include <set>
#include <tuple>

#include "codegen/plan/cost.h"
#include "codegen/plan/exprs.h"

namespace isoform::codegen {

/// The side of a block that is transposed in registers, or unrolled to share work.
inline constexpr int64_t kBlock = 4;
/// In subexpressions. Copies of a body this small cost next to nothing to compile.
inline constexpr int64_t kSmallBody = 16;
/// How many independent sums keep the arithmetic units busy.
inline constexpr int kSumsInFlight = 4;

/// The least power of two that holds these lanes.
int whole_vector(int64_t lanes);

/// Which of its own loops a Reduce best takes in vectors.
int best_reduction_loop(const ir::Expr& reduction, const ir::Target& target);
/// How many points of its last loop a Reduce takes at once, where it has the vectors to itself.
int reduction_lanes(const ir::Expr& reduction, const ir::Target& target);

class Survey {
 public:
  Survey(const Nest& nest, const ir::Bounds& grid, const ir::Target& target);

  int64_t size() const { return std::ssize(parts_) + std::ssize(nest_.stores); }
  double points() const { return repeats_ * ir::product(shape_); }
  int loops() const { return static_cast<int>(nest_.shape.size()); }
  int reductions() const;
  /// The lanes of a register, or fewer where each is moved on its own.
  int width(int loop);

  /// For one point, with vectors along `loop`. Unrolling `partner` shares work among its points,
  /// and turns accesses that are contiguous along it into transposes.
  Work point_work(int loop, std::optional<int> partner);
  /// For one point, with vectors only inside reductions.
  Work scalar_work() const;
  /// Of the whole nest, with so many points of its last loop at a time.
  Work work(int lanes);

  /// Whether a body that does this many points would run often enough to be worth compiling.
  bool runs_often(double points) const;
  /// Whether some access along `loop` has gaps that `partner` would fill.
  bool transposes(int loop, int partner) const;
  /// Whether every access along the loop is contiguous, or stays in one place.
  bool is_contiguous(int loop) const;
  /// Whether the terms of a reduction take an elementary function, whose polynomial is one long
  /// chain, of what they read in whole vectors along the loop.
  bool sums_long_chains(int loop);
  /// Whether some access along the loop finds each element in another cache line.
  bool skips_lines(int loop) const;

 private:
  struct Access {
    int source;
    ir::Affine position;
    int bytes;  ///< Of an element.
    double times = 1;
    bool writes = false;
  };
  using Place = std::tuple<int, bool, uint64_t>;

  static Place place(const Access& access, int64_t offset);
  bool is_hoisted(const Occurrence& part, int loop);
  double shared_instructions(int loop, int other);
  double longest_chain(int lanes) const;
  double spill_factor(int lanes) const;
  int64_t run_length(const Access& access, std::optional<int> partner) const;
  double access_cost(const Access& access, int dim, int lanes, std::optional<int> partner) const;

  const Nest& nest_;
  int first_;
  ir::Ints shape_;  ///< At the sizes that work is priced at.
  const ir::Target& target_;
  std::vector<Occurrence> parts_;
  std::vector<Access> accesses_;
  std::set<Place> places_;
  DimSet scattered_ = 0;
  double repeats_ = 1;
  FreeDims free_dims_;
};

}  // namespace isoform::codegen
