#pragma once

// How a program will run: its buffers, its kernels and their loops. The back end lowers a Plan
// without making choices, and the cost model prices one without compiling it.
//
// Where sizes are open, arrays and loops are planned for their bounds, so that every stride is a
// number. A guard then tells which points of a nest are live, and only trip counts wait for the
// call.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/plan/sizes.h"
#include "ir/affine/open.h"
#include "ir/program.h"
#include "ir/routine.h"
#include "ir/target.h"

namespace isoform::codegen {

using BufferId = int;

/// Why the planner chose something, for a person.
struct Reason {
  std::string_view text;  ///< Goes on from the name of what was chosen.
  double saving = 0;      ///< In seconds, over the next best choice, if that was priced.
};

/// How much of an array matters, if its sizes are open.
struct Fill {
  int64_t typical = 0;  ///< So many elements, at the sizes that work is priced at.
  /// If it is the caller's, it ends after so many.
  std::optional<ir::Affine> end;

  friend bool operator==(const Fill&, const Fill&) = default;
};

/// A flat array of elements.
struct Buffer {
  enum class Place : uint8_t {
    Argument,   ///< `index` is its position.
    Result,     ///< `index` is its position.
    Constants,  ///< `index` is its offset in bytes. Holds `value`, or else what the setup writes.
    Workspace,  ///< `index` is its offset in bytes.
    Weight,     ///< `value`, which only the setup reads: as its argument `index`.
  };
  Place place = Place::Workspace;
  ElementType element = ElementType::F32;
  int64_t count = 0;
  int64_t index = 0;
  std::optional<ir::Tensor> value;
  /// A large constant is found through this entry of the table of i64 offsets that they start with.
  std::optional<int> slot;
  Reason reason;
  /// A hint that a mask leaves long runs of zeros in it, for which kernels look as they run.
  bool has_zero_runs = false;
  std::optional<Fill> fill;

  int64_t bytes() const { return count * ir::byte_size(element); }
  int64_t typical_bytes() const { return (fill ? fill->typical : count) * ir::byte_size(element); }
};

/// Writes one element. Here and in every Read of a plan, an array is addressed by one flat index,
/// so that reshapes and slices are only index arithmetic.
struct Store {
  int target = 0;  ///< Numbered as the sources of Reads are.
  ir::Affine position;
  ir::Expr value;
  ir::Expr shift;  ///< If set, an i64 to add to `position`: the part of it that depends on data.

  friend bool operator==(const Store&, const Store&) = default;
};

/// Asks for the cache line of an element that will soon be needed. It may lie past the array.
struct Prefetch {
  int source = 0;
  ir::Affine position;
  bool for_writing = false;
};

/// The rounds of a loop that the thread with the number d0 takes. Where only a call knows how many
/// there are, s0 stands for that.
struct Division {
  ir::Affine begin, end;

  static Division evenly(const ir::Affine& rounds, int shares) {
    const ir::Affine before = ir::Affine::dim(0) * rounds;
    return {floordiv(before, shares), floordiv(before + rounds, shares)};
  }
};

/// The schedule of a register-tiled contraction.
struct Contraction;

/// Loops over a box, outermost first. At each point all values are computed, then all are stored.
/// The points are independent. Its expressions see the kernel's grid as their first dimensions.
struct Nest {
  ir::Ints shape;
  std::vector<Store> stores;
  /// The points that are run. Each constraint is linear in the dimensions, and falls along them.
  ir::Guard live;
  int lanes = 1;  ///< How many points of the last loop are computed at once.
  /// Whether the last vector is pulled back over the one before, rather than emitted again shorter.
  bool overlaps = false;
  /// Whether the last vector of an open loop is whole, and so takes in points that are not live.
  bool overruns = false;
  int parallel_loop = -1;  ///< The loop that is divided among the kernel's shares, if any.
  Division division;       ///< Of that loop's whole vectors, or of a contraction's items.
  /// If set, it takes the place of `lanes` and `parallel_loop`.
  std::shared_ptr<const Contraction> contraction;
  std::vector<Prefetch> prefetches;
  Reason reason;

  /// Of a loop, without a last, shorter vector.
  int64_t rounds(int loop) const {
    if (loop + 1 < std::ssize(shape)) return shape[loop];
    return overlaps ? blocks_of(shape[loop], lanes) : shape[loop] / lanes;
  }
};

/// A loop around all the nests of a kernel. Its index takes the values 0, step, 2 * step, ...; the
/// last is pulled back to `extent - step`, so that every tile has one shape.
struct GridLoop {
  int64_t extent = 1;
  int64_t step = 1;
  std::optional<ir::Affine> limit;  ///< Tiles that start from here on are left out.

  int64_t trips() const { return blocks_of(extent, step); }
  ir::Affine live_trips() const { return limit ? blocks_before(*limit, extent, step) : trips(); }
  friend bool operator==(const GridLoop&, const GridLoop&) = default;
};

/// An array as a kernel sees it.
struct Parameter {
  ElementType element = ElementType::F32;
  int64_t count = 0;
  bool is_constant = false;
  bool has_zero_runs = false;
  /// Each share has its own `count` elements, which last for one point of the grid.
  bool is_private = false;
  /// Where its element s0 would lie in the whole array.
  ir::Affine whole = ir::Affine::symbol(0);
  std::optional<Fill> fill;

  int64_t bytes() const { return count * ir::byte_size(element); }
  int64_t typical_count() const { return fill ? fill->typical : count; }
  int64_t typical_bytes() const { return typical_count() * ir::byte_size(element); }
  /// Past the last element that may be touched.
  ir::Affine end() const { return fill && fill->end ? *fill->end : count; }
  /// The distance between the copies of a private parameter.
  int64_t share_bytes() const { return whole_lines(bytes()); }
  friend bool operator==(const Parameter&, const Parameter&) = default;
};

/// A stable sort of one row at each point of the grid. It moves no data, but writes the order.
struct RowSort {
  int64_t length = 0;
  /// Whether the element at the first dimension after the grid goes before that at the second.
  ir::Expr before;
  int order = 0;    ///< The parameter i64[grid..., length] that receives the positions.
  int scratch = 0;  ///< A private parameter i64[length].

  friend bool operator==(const RowSort&, const RowSort&) = default;
};

/// One function of generated code. The sources of its Reads are its parameters.
struct Kernel {
  std::string name;  ///< After the ops that it computes.
  std::vector<Parameter> parameters;
  std::vector<GridLoop> grid;
  std::vector<Nest> nests;
  std::optional<RowSort> sort;
  /// Made at each point of the grid, on that point's part of each array. Its arrays and its scratch
  /// are parameters.
  std::optional<ir::RoutineCall> call;
  /// How many threads run it. They divide the grid, or without one each nest's parallel loop.
  int shares = 1;
  Division division;  ///< Of the grid's points, in row-major order.
  Reason reason;      ///< For its grid.

  bool has_open_grid() const {
    return std::ranges::any_of(grid, [](const GridLoop& loop) { return loop.limit.has_value(); });
  }
  /// At the sizes that work is priced at.
  double grid_points() const {
    double points = 1;
    for (const GridLoop& loop : grid)
      points *= static_cast<double>(ir::typical_sizes({loop.live_trips()})[0]);
    return points;
  }
};

/// What the stores to a buffer are for. Nothing is compiled from it: verify/plan/ holds the kernels
/// to it. It is written as one store in plain loops, in which sources and targets are buffers.
/// In a Lowering, the source ~k is the node's operand k, however the kernel comes by it.
struct Claim {
  enum class Kind : uint8_t {
    Value,     ///< They write the elements of `node`, at the store's position.
    Update,    ///< They turn the first operand of `node`, a dynamic_update_slice, into its value.
    Copy,      ///< They write the store's value, which then stands for each read of the buffer.
    Lowering,  ///< They make the store, or sort, as a part of `node`, an op that runs in order.
    Call,      ///< The kernel calls the routine of `node`.
  };
  Kind kind = Kind::Value;
  /// A program's nodes are numbered on from those before it, and then its bodies' in turn.
  int node = 0;
  ir::Ints ordered;  ///< The loops that run in order, which come first.
  ir::Ints shape;
  Store store;
  std::optional<RowSort> sort;
  std::optional<int> result;  ///< Of a Lowering: which of the op's results the buffer then holds.
  ir::Guard live;             ///< Of a Copy or a Lowering: the points that it speaks of.
};

struct Step;
using Steps = std::vector<Step>;

struct Step {
  enum class Kind : uint8_t {
    Run,       ///< Calls `kernel` with `buffers` for its parameters.
    Swap,      ///< The two `buffers` trade their memory.
    While,     ///< Runs bodies[0], then if the i1 in buffers[0] holds, bodies[1], and over again.
    Case,      ///< Runs the body that the integer in buffers[0] names, or else the last.
    Fallback,  ///< Runs bodies[0] unless the i1 in buffers[0] holds, as it is expected to.
  };
  Kind kind = Kind::Run;
  int kernel = 0;
  std::vector<BufferId> buffers;
  std::vector<Steps> bodies;
  int64_t trips = 1;  ///< How often a While is expected to go round.
  ir::Values stores;  ///< The nodes whose values it writes, of the program or body that it is in.

  struct Claimed {
    int claim, parameter;
  };
  std::vector<Claimed> claims;    ///< Of a Run.
  std::vector<BufferId> results;  ///< Of a loop or a branch.
  /// It copies a donated argument to its result, and is left out if the caller gave one array.
  bool is_idle_in_place = false;
};

/// Steps, and the memory that they need for a while.
struct Routine {
  Steps steps;
  int64_t workspace_bytes = 0;
};

/// An argument or a result.
struct Port {
  BufferId buffer = 0;
  ir::Type type;
  /// The caller's array is dense, and the plan's has gaps. So it is copied, in or out.
  bool is_copied = false;
  /// Of a donation's result: the steps are right even if it is the argument's array. If not, and it
  /// is, they write elsewhere, and that is copied.
  bool is_in_place = false;
  std::optional<int64_t> room;  ///< For such a copy: its offset in the workspace.
};

struct Plan {
  ir::Target target;
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;  ///< No two are alike.
  std::vector<Claim> claims;
  Routine setup;  ///< Run once, at compile time, to fill the constants.
  Routine call;
  ir::Boundary boundary;
  std::vector<Port> arguments, results;
  /// The steps of the call from this one on run only if no assertion has failed.
  std::optional<size_t> commit;
  int64_t constant_bytes = 0;
  /// The part of the constants, and of the call's workspace, that only fallbacks use.
  int64_t spare_constant_bytes = 0, spare_workspace_bytes = 0;
  /// Whether a maximum or minimum must tell -0 from +0.
  bool orders_zeros = true;
};

enum class Purpose : uint8_t {
  Compile,
  Plain,        ///< Slow, and owes nothing to fusion, tiles, vectors, threads or reused memory.
  Predict,      ///< The setup's kernels are left unscheduled.
  TestSharing,  ///< Every kernel is shared, so that small programs reach what only large ones
                ///< would.
};

}  // namespace isoform::codegen
