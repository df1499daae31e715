#pragma once

// Brings an element of the program and an element of a kernel to one form: arithmetic on the arrays
// that the kernel reads. Nodes that it does not read are inlined, and so are the plan's own copies.

#include <deque>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "verify/plan/meanings.h"
#include "verify/plan/objection.h"
#include "verify/plan/region.h"

namespace isoform::verify {

/// What the sources of an expression's Reads stand for.
struct Sources {
  enum class Kind : uint8_t { Arrays, Tensors };
  Kind kind = Kind::Arrays;
  const std::vector<int>* numbers = nullptr;   ///< Of each source. Without them, it is its own.
  const ir::Affines* wholes = nullptr;         ///< Of a kernel: each parameter's `whole`.
  const std::vector<int>* operands = nullptr;  ///< Of a lowering: the tensor for each source ~k.
};

inline ir::Affine in_whole(const ir::Affine& whole, const ir::Affine& position) {
  return whole.substitute({}, {&position, 1});
}

/// In the form that it gives, a Reduce without loops is one step of a sum that was written out.
class Unfolder {
 public:
  enum class Mode : uint8_t {
    Quick,
    Literal,  ///< It leaves the elements of a constant unread, so that no part of a sum folds away.
    Thorough,  ///< It asks the solver about guards.
  };

  Unfolder(Meanings& meanings, Mode mode) : meanings_(meanings), mode_(mode) {}

  /// The kernel reads this array, and so perhaps those that it is a copy of.
  void stop_at(ArrayId array);
  /// The kernel computes what this array holds, so the program's side must not just read it.
  void look_through(ArrayId array) { in_the_making_.insert(array); }

  /// `e`, with its dimension k at `dims[k]`.
  ir::Expr operator()(const ir::Expr& e, const Sources& sources, const ir::Affines& dims,
                      const Region& region);
  /// An unfolded Reduce as a chain of single steps.
  ir::Expr written_out(const ir::Expr& reduction, const Region& region);

 private:
  /// A region, and what each element of a tensor or an array came to there.
  struct Place {
    Region region;
    std::unordered_map<ir::Expr, ir::Expr> tensors, arrays;
  };
  class Scope;

  bool is_thorough() const { return mode_ == Mode::Thorough; }
  Place& place_of(const Region& region);
  ir::Expr read_tensor(int number, const ir::Affines& index, Place& place);
  ir::Expr read_array(ArrayId id, ElementType type, const ir::Affine& position, Place& place);
  const Tensor::Home* home_to_read(int number);

  Meanings& meanings_;
  Mode mode_;
  std::unordered_set<ArrayId> read_, in_the_making_;
  std::deque<Place> places_;
  std::unordered_multimap<uint64_t, Place*> by_bounds_;
  int nesting_ = 0;
  Budget budget_{4'000'000};
};

/// `op` of `args`, with constants evaluated and neutral operands left out. Keeps every bit.
ir::Expr folded(ir::ScalarOp op, std::vector<ir::Expr> args);
bool is_identity(const ir::Expr& e, ir::ScalarOp combiner);

}  // namespace isoform::verify
