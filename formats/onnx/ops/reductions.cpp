// Reductions, running totals and softmaxes.

#include "formats/onnx/ops/reductions.h"

#include <algorithm>

#include "formats/indexing.h"
#include "formats/onnx/call.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// Integers go through functions of real numbers in f64.
Term as_real(Term x) { return ir::is_float(x.element()) ? x.widened() : x.to(ElementType::F64); }

template <ScalarOp combiner>
Term combine(Term x, const Ints& axes) {
  return x.reduce(axes, combiner);
}

Term sum(Term x, const Ints& axes) { return x.reduce(axes, ScalarOp::Add); }
Term product(Term x, const Ints& axes) { return x.widened().reduce(axes, ScalarOp::Multiply); }
Term sum_of_squares(Term x, const Ints& axes) { return sum(square(x.widened()), axes); }
Term log_sum(Term x, const Ints& axes) { return log(sum(as_real(x), axes)); }
Term l1_norm(Term x, const Ints& axes) { return sum(abs(x), axes); }
Term l2_norm(Term x, const Ints& axes) { return sqrt(sum_of_squares(as_real(x), axes)); }

Term log_sum_exp(Term x, const Ints& axes) {
  x = as_real(x);
  const Term largest = x.reduce(axes, ScalarOp::Maximum);
  const Term shift = select(largest.apply(ScalarOp::IsFinite), largest, 0);
  return log(sum(exp(x - shift.spread(x, axes)), axes)) + shift;
}

template <Term (*reduce)(Term, const Ints&)>
Term reduction(const Call& call) {
  const Term x = call.input(0);
  Ints axes = x.axes(call.list("axes", 1).value_or(Ints{}));
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = ir::range(0, x.rank());
  const Term y = reduce(x, axes).to(x.element());
  return call.flag("keepdims", true) ? y.reshape(with_unit_axes(x.extents(), axes)) : y;
}

template <Term (*reduce)(Term, const Ints&)>
Term global_pool(const Call& call) {
  const Term x = call.input(0);
  const Ints axes = ir::range(x.axis(1) + 1, x.rank());
  return reduce(x, axes).to(x.element()).reshape(with_unit_axes(x.extents(), axes));
}

template <ScalarOp combiner>
Term arg_extreme(const Call& call) {
  const Term x = call.input(0);
  const Ints axes{x.axis(call.integer("axis", 0))};
  const Affine size = x.extent(axes[0]);
  if (!ir::decide(at_least(size, 1), ir::Undecided::Need::Truth)) fail("axis {} is empty", axes[0]);
  const Term y =
      call.flag("select_last_index")
          ? x.indices({size - 1}).reshape({}) - first_extreme(x.reverse(axes), axes[0], combiner)
          : first_extreme(x, axes[0], combiner);
  return call.flag("keepdims", true) ? y.reshape(with_unit_axes(x.extents(), axes)) : y;
}

template <ScalarOp combiner>
Term cumulative(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.constant_scalar(1).to_int());
  if (x.is_empty()) return x;
  const auto oriented = [&](Term t) { return call.flag("reverse") ? t.reverse({axis}) : t; };
  const Term totals = running_total(oriented(x).widened(), axis, combiner).to(x.element());
  return oriented(call.flag("exclusive") ? shifted_by_one(totals, axis, combiner) : totals);
}

Term hardmax(Term x, const Ints& axes) {
  const Term largest = x.reduce(axes, ScalarOp::Maximum).spread(x, axes);
  const Term positions = positions_in(x, ir::pick(x.extents(), axes)).broadcast(x.extents(), axes);
  const Term candidates = select((x == largest) | is_nan(x), positions, ir::kMaxElements);
  return positions == candidates.reduce(axes, ScalarOp::Minimum).spread(x, axes);
}

template <Term (*function)(Term, const Ints&)>
Term along_classes(const Call& call) {
  const Term x = call.input(0);
  // Before opset 13 the input counts as a matrix, whose rows start at the axis.
  const Ints axes = call.opset() < 13 ? ir::range(x.axis(call.integer("axis", 1)), x.rank())
                                      : Ints{x.axis(call.integer("axis", -1))};
  return function(x.widened(), axes).to(x.element());
}

template <Term (*reduce)(Term, const Ints&)>
OpTable::value_type reduction_op(const char* name) {
  return {name, {2, "axes keepdims noop_with_empty_axes"}, reduction<reduce>};
}

}  // namespace

Affines with_unit_axes(Affines shape, const Ints& axes) {
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape;
}

OpTable reduction_ops() {
  using enum ScalarOp;
  return {
      {"ArgMax", {1, "axis keepdims select_last_index"}, arg_extreme<Maximum>},
      {"ArgMin", {1, "axis keepdims select_last_index"}, arg_extreme<Minimum>},
      {"CumProd", {2, "exclusive reverse"}, cumulative<Multiply>},
      {"CumSum", {2, "exclusive reverse"}, cumulative<Add>},
      {"GlobalAveragePool", {1}, global_pool<mean>},
      {"GlobalMaxPool", {1}, global_pool<combine<Maximum>>},
      {"Hardmax", {1, "axis"}, along_classes<hardmax>},
      {"LogSoftmax", {1, "axis"}, along_classes<log_softmax>},
      reduction_op<l1_norm>("ReduceL1"),
      reduction_op<l2_norm>("ReduceL2"),
      reduction_op<log_sum>("ReduceLogSum"),
      reduction_op<log_sum_exp>("ReduceLogSumExp"),
      reduction_op<combine<Maximum>>("ReduceMax"),
      reduction_op<mean>("ReduceMean"),
      reduction_op<combine<Minimum>>("ReduceMin"),
      reduction_op<product>("ReduceProd"),
      reduction_op<sum>("ReduceSum"),
      reduction_op<sum_of_squares>("ReduceSumSquare"),
      {"Softmax", {1, "axis"}, along_classes<softmax>},
  };
}

}  // namespace isoform::formats::onnx
