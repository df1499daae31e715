#pragma once

// Lowers a kernel's expressions to instructions, a vector of points at a time.

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/llvm/arrays.h"
#include "codegen/llvm/scalar.h"
#include "codegen/llvm/totals.h"
#include "codegen/plan/exprs.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Holds the value of each dimension in scope, and remembers what it has emitted, so that a shared
/// subexpression is computed once. A value that is the same in all lanes is a scalar.
class Emitter {
 public:
  /// `arrays` has an entry for each source that the expressions name, and `sizes` an i64 for each
  /// open size.
  Emitter(Module& m, std::vector<Array> arrays, Registers sizes = {})
      : m_(m), arrays_(std::move(arrays)), sizes_(std::move(sizes)) {}

  Module& module() const { return m_; }
  const Array& array(int source) const { return arrays_[source]; }

  /// When it ends, the dimensions bound and the values emitted during its life are forgotten. Open
  /// one in each loop body and branch, and before binding a dimension anew.
  class Scope;

  /// Gives a dimension an i64 value.
  void bind(int dim, LLVMValueRef value);
  /// Lane k will stand for the point whose `dim` is k more than its bound value. Memory is touched
  /// only for the first `active` of the `width` lanes, which is a power of two.
  void vectorize(int dim, int width, int active);
  /// Makes `value` stand for `e`, such as an accumulator for a Reduce.
  void define(const ir::Expr& e, Lanes value);

  /// The i64 value in the first lane.
  LLVMValueRef index(const ir::Affine& e);
  /// Where a share's rounds begin and end, of so many.
  std::pair<LLVMValueRef, LLVMValueRef> rounds_of(const Division& division, LLVMValueRef share,
                                                  LLVMValueRef rounds);
  /// Whether the guard holds, in each lane.
  Lanes holds(const ir::Guard& guard);
  Lanes value(const ir::Expr& e);
  /// Computed together, so that reductions over one box share a loop and neighbouring strided reads
  /// share their loads.
  std::vector<Lanes> values(std::span<const ir::Expr> exprs);
  /// Computes all the values, then writes them.
  void store(std::span<const Store> stores);
  /// Computes now the parts of `exprs` that use none of the dimensions `dims`, ahead of the loops
  /// over those.
  void hoist(std::span<const ir::Expr> exprs, DimSet dims);

 private:
  struct State {
    std::vector<LLVMValueRef> dims;  ///< A vector of i64 where the lanes come from data.
    DimSet varying = 0;              ///< The dimensions that differ among the lanes.
    int vector_dim = -1;
    int width = 1;
    int active = 1;
    LLVMValueRef mask = nullptr;  ///< The lanes on the side of a guard that is being computed.
  };

  bool varies(const ir::Expr& e) { return (free_dims_(e) & state_.varying) != 0; }
  bool varies(const ir::Affine& e) const { return (dims_of(e) & state_.varying) != 0; }
  /// How far apart neighbouring lanes' values are, if that is constant.
  std::optional<int64_t> lane_stride(const ir::Affine& e) const;
  /// An i64; a vector of them if `by_lane` and `e` varies.
  Lanes arithmetic(const ir::Affine& e, bool by_lane);
  Lanes arithmetic(const ir::AffineAtom& atom, bool by_lane);
  /// 0, step, 2 * step, ... across the lanes.
  Lanes ramp(ElementType type, int64_t step) const;
  /// True in the lanes that stand for points.
  Lanes active_lanes();
  Lanes clamped(Lanes x, const ir::Affine& low, const ir::Affine& high);
  /// An index from the data, clamped. It is nearly always in range.
  Lanes place(Lanes wanted, const ir::Affine& last);
  Walk walk(const ir::Affine& position, int64_t stride);

  Lanes compute(const ir::Expr& e);
  Lanes apply_op(const ir::Expr& e);
  Lanes exponential_or_zeros(Lanes x);
  Lanes read(const ir::Expr& e);
  void read_together(const std::vector<ir::Expr>& reads);
  Lanes branch(const ir::Expr& e);
  Lanes bind_data(const ir::Expr& e);

  // In reductions.cpp. The reductions have one box, and either all vary or none does.
  using Sums = std::vector<Lanes>;
  void reduce_together(const std::vector<ir::Expr>& reductions);
  Sums reduce_across_lanes(const std::vector<ir::Expr>& reductions, int lanes);
  Sums reduce_across_open_lanes(const std::vector<ir::Expr>& reductions, int lanes);
  Sums add_vector(const std::vector<ir::Expr>& reductions, LLVMValueRef index, int lanes,
                  const Sums& sums, LLVMValueRef mask = nullptr);
  /// Passes the sums through `inner` at each point of the loops from `loop` up to `loop_end`.
  Sums accumulate(const std::vector<ir::Expr>& reductions, const std::optional<Totals>& totals,
                  int loop, int loop_end, const Sums& sums,
                  const std::function<Sums(const Sums&)>& inner);
  Sums add_terms(const std::vector<ir::Expr>& reductions, Sums sums);

  Module& m_;
  std::vector<Array> arrays_;
  Registers sizes_;
  State state_;
  bool spares_divider_ = false;
  bool expects_zeros_ = false;
  ir::Expr store_place_;  ///< The index from the data at which the present store goes.
  FreeDims free_dims_;
  std::unordered_map<ir::Expr, Lanes> known_;
  std::vector<ir::Expr> learned_;  ///< The keys of `known_`, oldest first.
};

class Emitter::Scope {
 public:
  explicit Scope(Emitter& emitter)
      : emitter_(emitter), state_(emitter.state_), learned_(emitter.learned_.size()) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  Emitter& emitter_;
  State state_;
  size_t learned_;
};

}  // namespace isoform::codegen
