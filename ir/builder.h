#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <utility>
#include "ir/ops/ops.h"
#include "ir/program.h"

namespace isoform::ir {

/// The amounts of a convolution or reduce_window, one entry an axis. An empty list is the default.
struct Window {
  Ints stride;
  Amounts low, high;
  Ints x_dilation, window_dilation;
};

/// Makes a Program, checking each op's types as it goes. Equal nodes are shared. It never
/// optimizes: the helpers only leave out a transpose, reshape, broadcast or convert that does
/// nothing, and add() leaves out nothing.
class Builder {
 public:
  /// May be called at any time, so that a region can capture a value when it first meets it.
  Value argument(Type type, std::string name = {});
  Value add(const OpDef& op, Values operands, std::vector<Attribute> attrs = {});
  /// The op and attributes of `node`, with its location, on other operands.
  Value copy(const Node& node, Values operands);
  /// Adds an opaque op and returns its results. What its bodies assert is required here.
  Values add_opaque(const OpDef& op, Values operands, std::vector<Attribute> attrs);
  /// Copies a program's nodes in, requires what it asserts, and returns its other results.
  Values call(const Program& callee, const Values& arguments);
  /// Drops unused nodes. Unnamed arguments and results become in0, in1, ... and out0, out1, ...
  Program finish(const Values& visible, std::vector<std::string> result_names = {}) const;
  /// With the names, assertions and boundary of `original`, for all of whose results `results`
  /// stand.
  Program finish_like(const Program& original, const Values& results) const;
  /// An argument for each of the program's, with its name.
  Values arguments_like(const Program& program);

  struct Requirement {
    Assertion assertion;
    Value holds;
  };
  /// Makes the finished program assert that every element of `holds` is true.
  void require(Value holds, Assertion assertion);
  /// Gives up what was required so far.
  std::vector<Requirement> take_requirements() { return std::exchange(requirements_, {}); }

  /// Given to the nodes added from now on.
  void set_location(std::shared_ptr<const Location> location) { location_ = std::move(location); }

  /// References stay valid while nodes are added.
  const Node& operator[](Value v) const { return *nodes_[v]; }
  const Type& type(Value v) const { return nodes_[v]->type; }
  /// Throws Undecided if a size is open.
  const Ints& shape(Value v) const { return type(v).fixed_shape(); }
  Affines extents(Value v) const { return type(v).extents(); }
  ElementType element(Value v) const { return type(v).element; }
  int rank(Value v) const { return type(v).rank(); }
  Value size() const { return static_cast<Value>(nodes_.size()); }

  /// Interprets `v` now, if it depends on no argument and no open size. Not for weights.
  std::optional<Tensor> evaluate(Value v) const;

  /// A tensor of equal elements becomes a splat.
  Value constant(Tensor value);
  Value scalar(Scalar value);
  /// A scalar with this value, which may be open.
  Value size(const Affine& value, ElementType type);
  /// broadcast_in_dim of a scalar constant.
  Value splat(Scalar value, Amounts shape);
  /// A splat with the type of `x`.
  Value splat_like(Value x, double value);
  Value iota(Type type, int64_t axis);

  /// Any ScalarOp but Convert and Bitcast, comparisons included.
  Value apply(ScalarOp op, Values operands);
  Value convert(Value x, ElementType to);
  /// Between widths, the last axis splits or merges as in StableHLO.
  Value bitcast(Value x, ElementType to);
  Value clamp(Value low, Value x, Value high);

  Value transpose(Value x, Ints perm);
  Value reshape(Value x, Amounts shape);
  /// StableHLO's broadcast_in_dim: axes of size 1 stretch.
  Value broadcast(Value x, Amounts shape, Ints dims);
  /// NumPy's broadcast_to.
  Value broadcast_to(Value x, Amounts shape);
  Value slice(Value x, Amounts start, Amounts limit, Ints stride = {});
  Value slice_axis(Value x, int64_t axis, const Affine& start, const Affine& limit,
                   int64_t stride = 1);
  Value pad(Value x, Value fill, Amounts low, Amounts high, Ints interior = {});
  Value reverse(Value x, Ints axes);
  Value concatenate(Values xs, int64_t axis);
  Value reindex(Value x, Amounts shape, Affines map);
  Value gather(Value x, Value indices, int64_t axis);

  Value reduce(Value x, Value initial, Ints axes, ScalarOp combiner);
  /// Starts from the combiner's identity, and from +0 for a sum.
  Value reduce(Value x, Ints axes, ScalarOp combiner);
  Value reduce_window(Value x, Value initial, Amounts sizes, Window window, ScalarOp combiner);
  /// Operands of two types are first converted to the result's.
  Value dot(Value a, Value b, Ints a_labels, Ints b_labels, ElementType result);
  Value convolution(Value x, Value w, Window window, int64_t groups, ElementType result);

 private:
  Value insert(Node node);

  std::vector<std::shared_ptr<Node>> nodes_;
  std::unordered_multimap<uint64_t, Value> by_hash_;
  Values arguments_;
  std::vector<std::string> argument_names_;
  std::vector<Requirement> requirements_;
  std::shared_ptr<const Location> location_;
};

inline Body make_body(Program program) { return std::make_shared<Program>(std::move(program)); }

}  // namespace isoform::ir
