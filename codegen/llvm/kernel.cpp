#include "codegen/llvm/kernel.h"

#include <bit>

#include "codegen/llvm/contraction.h"
#include "codegen/llvm/control.h"
#include "codegen/llvm/emitter.h"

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
    LLVMValueRef position = m.i64(std::ssize(arrays));
    LLVMValueRef slot = LLVMBuildGEP2(m.builder(), m.pointer_type(), closure, &position, 1, "");
    LLVMValueRef address = LLVMBuildLoad2(m.builder(), m.pointer_type(), slot, "");
    if (parameter.is_private) {
      LLVMValueRef offset = LLVMBuildMul(m.builder(), share, m.i64(parameter.share_bytes()), "");
      address = element_address(m, ElementType::U8, address, offset);
    }
    arrays.push_back({address, parameter.element, parameter.count, parameter.has_zero_runs});
  }
  return arrays;
}

class KernelEmitter {
 public:
  KernelEmitter(Module& m, const Kernel& kernel, LLVMValueRef closure, LLVMValueRef share)
      : m_(m),
        kernel_(kernel),
        share_(kernel.shares == 1 ? m.i64(0) : share),
        e_(m, load_parameters(m, kernel, closure, share_)),
        first_(static_cast<int>(kernel.grid.size())) {}

  void emit() {
    if (kernel_.grid.empty()) return emit_point();
    if (kernel_.shares == 1) return emit_grid(0);
    ir::Ints trips;
    for (const GridLoop& loop : kernel_.grid) trips.push_back(loop.trips());
    divide(kernel_.division, [&](LLVMValueRef point) {
      const Emitter::Scope scope(e_);
      e_.bind(0, point);
      Registers digits;
      for (const Affine& digit : ir::delinearize(Affine::dim(0), ir::to_affines(trips))) {
        digits.push_back(e_.index(digit));
      }
      for (int dim = 0; dim < first_; ++dim) bind_tile(dim, digits[dim]);
      emit_point();
    });
  }

 private:
  /// Loops over this share's rounds, each of `step` points.
  void divide(const Division& division, const std::function<void(LLVMValueRef)>& body,
              int64_t step = 1) {
    const auto [begin, end] = e_.rounds_of(division, share_);
    LLVMValueRef first = m_.scale(begin, step);
    emit_loop(m_, first, m_.scale(end, step), step, body);
  }

  /// For work that is too little to divide.
  void in_first_share(const std::function<void()>& body) {
    const auto run = [&] {
      const Emitter::Scope scope(e_);
      body();
      return Registers{};
    };
    emit_if(m_, m_.less(share_, m_.i64(1)), run, [] { return Registers{}; });
  }

  void bind_tile(int dim, LLVMValueRef tile) {
    const auto [extent, step] = kernel_.grid[dim];
    e_.bind(dim, extent % step == 0 ? m_.scale(tile, step)
                                    : m_.at_most(m_.scale(tile, step), extent - step));
  }

  void emit_grid(int dim) {
    if (dim == first_) return emit_point();
    emit_loop(m_, m_.i64(0), m_.i64(kernel_.grid[dim].trips()), 1, [&](LLVMValueRef tile) {
      const Emitter::Scope scope(e_);
      bind_tile(dim, tile);
      emit_grid(dim + 1);
    });
  }

  void emit_point() {
    if (kernel_.sort) emit_sort(*kernel_.sort);
    for (const Nest& nest : kernel_.nests) {
      const Emitter::Scope scope(e_);
      if (nest.contraction) {
        emit_contraction(e_, kernel_, nest, share_);
      } else if (kernel_.grid.empty() && nest.parallel_loop < 0) {
        in_first_share([&] { emit_loops(nest, 0); });
      } else {
        emit_loops(nest, 0);
      }
    }
  }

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
    const bool overlaps = lanes > 1 && nest.overlaps;
    const auto whole_step = [&](LLVMValueRef index) {
      body(overlaps ? m_.at_most(index, nest.shape[loop] - lanes) : index, lanes);
    };
    const int64_t steps = nest.rounds(loop);
    const auto last_step = [&] {
      body(m_.i64(steps * lanes), static_cast<int>(nest.shape[loop] % lanes));
    };
    const bool has_rest = steps * lanes < nest.shape[loop];
    if (loop == nest.parallel_loop) {
      divide(nest.division, whole_step, lanes);
      if (has_rest) in_first_share(last_step);
    } else {
      emit_loop(m_, m_.i64(0), m_.i64(steps * lanes), lanes, whole_step);
      if (has_rest) last_step();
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

  /// A bottom-up merge sort of positions, back and forth between the order and the scratch.
  void emit_sort(const RowSort& sort) {
    ir::Ints shape;
    for (const GridLoop& loop : kernel_.grid) shape.push_back(loop.extent);
    const Affine row = ir::linearize(ir::dims(first_), ir::to_affines(shape)) * sort.length;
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

LLVMValueRef emit_kernel(Module& m, const Kernel& kernel, const std::string& name) {
  // Without a grid the nests are independent, so a kernel may be its two halves in a row.
  Registers halves;
  if (kernel.grid.empty() && kernel.nests.size() > kMostNestsInFunction) {
    const auto middle = kernel.nests.begin() + std::ssize(kernel.nests) / 2;
    Kernel half = kernel;
    half.nests.assign(kernel.nests.begin(), middle);
    halves.push_back(emit_kernel(m, half, name + ".0"));
    half.nests.assign(middle, kernel.nests.end());
    halves.push_back(emit_kernel(m, half, name + ".1"));
  }
  LLVMValueRef function = begin_function(m, name, {m.pointer_type(), m.int_type()});
  LLVMValueRef closure = LLVMGetParam(function, 0), share = LLVMGetParam(function, 1);
  if (halves.empty()) KernelEmitter(m, kernel, closure, share).emit();
  for (LLVMValueRef half : halves) emit_call(m, half, {closure, share});
  LLVMBuildRetVoid(m.builder());
  return function;
}

}  // namespace isoform::codegen
