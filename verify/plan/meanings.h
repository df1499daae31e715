#pragma once

// What the check knows of values: the program's nodes by their definitions, and the arrays that the
// plan has written so far.

#include <deque>
#include <vector>

#include "ir/program.h"
#include "verify/plan/footprint.h"

namespace isoform::verify {

using ArrayId = int;
inline constexpr ArrayId kNoArray = -1;

/// The contents of a buffer from one write to the next. It never changes, so it can still be named
/// when its memory is used for another.
struct Array {
  ElementType element = ElementType::F32;
  int64_t count = 0;
  const ir::Tensor* constant = nullptr;
  /// Of a copy: its element at an index, which is a position's digits in `strides`. The sources of
  /// its Reads are arrays.
  ir::Expr definition;
  ir::Ints strides;
  ir::Guard live;  ///< Of a copy: the indices at which it was written.

  int claim = -1;  ///< The last that it was written for.
  Footprint written;
  bool is_whole = false;
};

/// A node of the program, or of one of its bodies.
struct Tensor {
  /// The node's element at an index is in the array, at that index times the strides.
  struct Home {
    ArrayId array;
    ir::Ints strides;
  };

  const ir::Program* program;
  ir::Value value;
  std::vector<int> operands;
  /// Its value is that of its first operand, as a body's argument is the value that it was given.
  bool is_alias = false;
  std::vector<int> results;  ///< Of an opaque op: the tensor for each, or -1 if none reads it.
  std::vector<int> bodies;   ///< The first tensor of each.
  std::vector<Home> homes;

  const ir::Node& node() const { return (*program)[value]; }
  const ir::Type& type() const { return node().type; }
};

class Meanings {
 public:
  /// Numbers the tensors as codegen::Claim does.
  explicit Meanings(const ir::Program& program) { add_program(program); }

  Tensor& tensor(int number) { return tensors_.at(number); }
  int tensor_count() const { return static_cast<int>(tensors_.size()); }
  /// Its Reads name its operands. Null if it is given, or comes of an opaque op.
  const ir::Expr& definition(int number);

  Array& array(ArrayId id) { return arrays_.at(id); }
  ArrayId add(Array array);
  /// The array holds the tensor in row-major order. Takes -1 for a result that is not read.
  void settle(int number, ArrayId array);
  /// Whether the array holds the tensor, or one that it only names or reshapes.
  bool lies_in(int number, ArrayId array);

 private:
  int add_program(const ir::Program& program);
  void add_bodies(int number);
  void alias(int number, int source);

  std::deque<Tensor> tensors_;
  std::deque<ir::Expr> definitions_;
  std::deque<Array> arrays_;
};

}  // namespace isoform::verify
