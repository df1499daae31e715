#include "codegen/llvm/kernel.h"

#include <bit>

#include "codegen/llvm/contraction.h"
#include "codegen/llvm/control.h"
#include "codegen/llvm/emitter.h"
#include "codegen/llvm/routines.h"
#include "codegen/plan/live.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
constexpr ElementType kIndex = ElementType::I64;

/// LLVM's time grows with the cube of a basic block's length, and tiny nests have no loops to end
/// one.
constexpr size_t kMostNestsInFunction = 64;

std::vector<Array> load_parameters(Module& m, const Kernel& kernel, LLVMValueRef closure,
                                   LLVMValueRef share) {
  std::vector<Array> arrays;
  for (const Parameter& parameter : kernel.parameters) {
    LLVMValueRef address = load_slot(m, closure, arrays.size());
    if (parameter.is_private) {
      LLVMValueRef offset = LLVMBuildMul(m.builder(), share, m.i64(parameter.share_bytes()), "");
      address = element_address(m, ElementType::U8, address, offset);
    }
    arrays.push_back({address, parameter.element, parameter.end(), parameter.has_zero_runs});
  }
  return arrays;
}

class KernelEmitter {
 public:
  KernelEmitter(Module& m, const Kernel& kernel, size_t open_sizes, LLVMValueRef closure,
                LLVMValueRef share)
      : m_(m),
        kernel_(kernel),
        share_(kernel.shares == 1 ? m.i64(0) : share),
        e_(m, load_parameters(m, kernel, closure, share_),
           open_sizes == 0
               ? Registers()
               : load_sizes(m, load_slot(m, closure, kernel.parameters.size()), open_sizes)),
        first_(static_cast<int>(kernel.grid.size())) {}

  void emit() {
    if (kernel_.grid.empty()) return emit_point();
    Registers trips;
    for (const GridLoop& loop : kernel_.grid)
      trips.push_back(e_.index(ir::simplify(max(loop.live_trips(), 0))));
    if (kernel_.shares == 1) return emit_grid(0, trips);
    LLVMValueRef points = m_.i64(1);
    for (LLVMValueRef count : trips) points = m_.multiply(points, count);
    divide(kernel_.division, points, [&](LLVMValueRef point) {
      const Emitter::Scope scope(e_);
      const Registers digits = digits_of(m_, point, trips);
      for (int dim = 0; dim < first_; ++dim) bind_tile(dim, digits[dim]);
      emit_point();
    });
  }

 private:
  /// Loops over this share's part of so many rounds, each of `step` points.
  void divide(const Division& division, LLVMValueRef rounds,
              const std::function<void(LLVMValueRef)>& body, int64_t step = 1) {
    const auto [begin, end] = e_.rounds_of(division, share_, rounds);
    LLVMValueRef first = m_.scale(begin, step);
    emit_loop(m_, first, m_.scale(end, step), step, body);
  }

  void when(LLVMValueRef condition, const std::function<void()>& body) {
    emit_when(m_, condition, [&] {
      const Emitter::Scope scope(e_);
      body();
    });
  }

  /// For work that is too little to divide.
  void in_first_share(const std::function<void()>& body) { when(m_.less(share_, m_.i64(1)), body); }

  void bind_tile(int dim, LLVMValueRef tile) {
    const auto& [extent, step, limit] = kernel_.grid[dim];
    e_.bind(dim, extent % step == 0 ? m_.scale(tile, step)
                                    : m_.at_most(m_.scale(tile, step), extent - step));
  }

  void emit_grid(int dim, const Registers& trips) {
    if (dim == first_) return emit_point();
    emit_loop(m_, m_.i64(0), trips[dim], 1, [&](LLVMValueRef tile) {
      const Emitter::Scope scope(e_);
      bind_tile(dim, tile);
      emit_grid(dim + 1, trips);
    });
  }

  void emit_point() {
    if (kernel_.sort) emit_sort(*kernel_.sort);
    if (kernel_.call) emit_routine(m_, *kernel_.call, arrays_at_point());
    for (const Nest& nest : kernel_.nests) {
      // From here on no loop is empty, so what is hoisted out of one is safe to compute.
      when(e_.holds(at_start(nest.live, first_)).value, [&] {
        if (nest.contraction) {
          emit_contraction(e_, kernel_, nest, share_);
        } else if (kernel_.grid.empty() && nest.parallel_loop < 0) {
          in_first_share([&] { emit_loops(nest, 0); });
        } else {
          emit_loops(nest, 0);
        }
      });
    }
  }

  /// A loop is some rounds of whole vectors, and a rest.
  void emit_loops(const Nest& nest, int loop) {
    if (loop == std::ssize(nest.shape)) return e_.store(nest.stores);
    const int dim = first_ + loop;
    e_.hoist(exprs_of(nest.stores), dims_from(dim));
    const int lanes = loop + 1 == std::ssize(nest.shape) ? nest.lanes : 1;
    const auto body = [&](LLVMValueRef index, int active) {
      const Emitter::Scope scope(e_);
      e_.bind(dim, index);
      if (lanes > 1) e_.vectorize(dim, static_cast<int>(std::bit_ceil<unsigned>(active)), active);
      if (lanes > 1 && active == lanes) prefetch(nest);
      emit_loops(nest, loop + 1);
    };
    const int64_t size = nest.shape[loop];
    const Affine limit = limit_of(nest.live, dim, size, dim);
    const bool overlaps = lanes > 1 && nest.overlaps;
    // It ends at its limit point for point, and not only at the vector that holds that.
    const bool is_exact = lanes > 1 && limit != size && !nest.overruns;
    LLVMValueRef end = e_.index(limit), rounds = nullptr;
    if (!is_exact) {
      rounds = m_.at_most(m_.blocks(end, lanes), nest.rounds(loop));
    } else if (overlaps) {
      rounds = m_.select(m_.less(end, m_.i64(lanes)), m_.i64(0), m_.blocks(end, lanes));
    } else {
      rounds = m_.divide(end, m_.i64(lanes));
    }
    const auto whole_step = [&](LLVMValueRef index) {
      body(overlaps ? m_.at_most(index, m_.subtract(is_exact ? end : m_.i64(size), m_.i64(lanes)))
                    : index,
           lanes);
    };
    LLVMValueRef done = m_.scale(rounds, lanes);
    const auto rest = [&] {
      if (is_exact) return emit_loop(m_, done, end, 1, [&](LLVMValueRef index) { body(index, 1); });
      when(m_.less(done, end),
           [&] { body(m_.i64(size - size % lanes), static_cast<int>(size % lanes)); });
    };
    const bool has_rest = is_exact ? mod(limit, lanes) != 0 : nest.rounds(loop) * lanes < size;
    if (loop == nest.parallel_loop) {
      divide(nest.division, rounds, whole_step, lanes);
      if (has_rest) in_first_share(rest);
    } else {
      emit_loop(m_, m_.i64(0), done, lanes, whole_step);
      if (has_rest) rest();
    }
  }

  void prefetch(const Nest& nest) {
    for (const auto& [source, position, for_writing] : nest.prefetches) {
      const Array& array = e_.array(source);
      for (int64_t lane = 0; lane < nest.lanes; lane += kCacheLine / ir::byte_size(array.element)) {
        LLVMValueRef at =
            element_address(m_, array.element, array.address, e_.index(position + lane));
        m_.prefetch(at, for_writing);
      }
    }
  }

  /// The row-major number of the grid's point, and how many there are.
  std::pair<Affine, int64_t> point_in_grid() const {
    ir::Ints shape;
    for (const GridLoop& loop : kernel_.grid) shape.push_back(loop.extent);
    return {ir::linearize(ir::dims(first_), ir::to_affines(shape)), ir::product(shape)};
  }

  std::vector<Array> arrays_at_point() {
    const auto [point, points] = point_in_grid();
    std::vector<Array> arrays;
    for (const Parameter& parameter : kernel_.parameters) {
      Array array = e_.array(static_cast<int>(arrays.size()));
      if (!parameter.is_private)
        array.address = element_address(m_, array.element, array.address,
                                        e_.index(point * (parameter.count / points)));
      arrays.push_back(array);
    }
    return arrays;
  }

  /// A bottom-up merge sort of positions, back and forth between the order and the scratch.
  void emit_sort(const RowSort& sort) {
    const Affine row = point_in_grid().first * sort.length;
    Registers arrays{element_address(m_, kIndex, e_.array(sort.order).address, e_.index(row)),
                     e_.array(sort.scratch).address};
    const int passes = std::bit_width<uint64_t>(sort.length - 1);
    if (passes % 2 == 1) std::swap(arrays[0], arrays[1]);
    emit_loop(m_, m_.i64(0), m_.i64(sort.length), 1, [&](LLVMValueRef k) {
      store(m_, {k, kIndex}, element_address(m_, kIndex, arrays[0], k));
    });
    emit_loop(
        m_, m_.i64(0), m_.i64(passes), 1, arrays, [&](LLVMValueRef pass, const Registers& pair) {
          LLVMValueRef run = LLVMBuildShl(m_.builder(), m_.i64(1), pass, "");
          LLVMValueRef pairs =
              LLVMBuildLShr(m_.builder(), m_.i64(sort.length - 1), m_.add(pass, m_.i64(1)), "");
          emit_loop(m_, m_.i64(0), m_.add(pairs, m_.i64(1)), 1, [&](LLVMValueRef k) {
            merge_runs(sort, pair[0], pair[1], LLVMBuildMul(m_.builder(), k, m_.scale(run, 2), ""),
                       run);
          });
          return Registers{pair[1], pair[0]};
        });
  }

  void merge_runs(const RowSort& sort, LLVMValueRef from, LLVMValueRef to, LLVMValueRef begin,
                  LLVMValueRef run) {
    LLVMBuilderRef b = m_.builder();
    LLVMValueRef middle = m_.at_most(m_.add(begin, run), sort.length);
    LLVMValueRef end = m_.at_most(m_.add(middle, run), sort.length);
    emit_loop(m_, begin, end, 1, {begin, middle}, [&](LLVMValueRef k, const Registers& next) {
      const Emitter::Scope scope(e_);
      const auto head = [&](int side) {
        return load(m_, kIndex,
                    element_address(m_, kIndex, from, m_.at_most(next[side], sort.length - 1)))
            .value;
      };
      LLVMValueRef left = head(0), right = head(1);
      e_.bind(first_, right);
      e_.bind(first_ + 1, left);
      // On a tie the left goes first, which keeps the sort stable.
      LLVMValueRef left_is_over = LLVMBuildNot(b, m_.less(next[0], middle), "");
      LLVMValueRef right_wins = LLVMBuildOr(b, left_is_over, e_.value(sort.before).value, "");
      LLVMValueRef takes_right = LLVMBuildAnd(b, m_.less(next[1], end), right_wins, "");
      store(m_, {LLVMBuildSelect(b, takes_right, right, left, ""), kIndex},
            element_address(m_, kIndex, to, k));
      LLVMValueRef step = LLVMBuildZExt(b, takes_right, m_.int_type(), "");
      return Registers{m_.add(next[0], LLVMBuildSub(b, m_.i64(1), step, "")),
                       m_.add(next[1], step)};
    });
  }

  Module& m_;
  const Kernel& kernel_;
  LLVMValueRef share_;
  Emitter e_;
  int first_;  ///< The dimension of a nest's first loop.
};

}  // namespace

Registers load_sizes(Module& m, LLVMValueRef address, size_t count) {
  Registers sizes;
  for (int64_t k = 0; sizes.size() < count; ++k)
    sizes.push_back(load(m, kIndex, element_address(m, kIndex, address, m.i64(k))).value);
  return sizes;
}

LLVMValueRef emit_kernel(Module& m, const Kernel& kernel, size_t open_sizes,
                         const std::string& name) {
  // Without a grid the nests are independent, so a kernel may be its two halves in a row.
  Registers halves;
  if (kernel.grid.empty() && kernel.nests.size() > kMostNestsInFunction) {
    const auto middle = kernel.nests.begin() + std::ssize(kernel.nests) / 2;
    Kernel half = kernel;
    half.nests.assign(kernel.nests.begin(), middle);
    halves.push_back(emit_kernel(m, half, open_sizes, name + ".0"));
    half.nests.assign(middle, kernel.nests.end());
    halves.push_back(emit_kernel(m, half, open_sizes, name + ".1"));
  }
  LLVMValueRef function = begin_function(m, name, {m.pointer_type(), m.int_type()});
  LLVMValueRef closure = LLVMGetParam(function, 0), share = LLVMGetParam(function, 1);
  if (halves.empty()) KernelEmitter(m, kernel, open_sizes, closure, share).emit();
  for (LLVMValueRef half : halves) emit_call(m, half, {closure, share});
  LLVMBuildRetVoid(m.builder());
  return function;
}

}  // namespace isoform::codegen
