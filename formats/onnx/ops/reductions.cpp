// Reductions, and the softmaxes and normalizations that are made of them.

#include <algorithm>

#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// A running sum costs this many additions an element, at each level of blocks.
constexpr int64_t kScanBlock = 16;

Affines with_unit_axes(Affines shape, const Ints& axes) {
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape;
}

/// Integers go through functions of real numbers in f64.
Term as_real(Term x) { return ir::is_float(x.element()) ? x.widened() : x.to(ElementType::F64); }

template <ScalarOp combiner>
Term combine(Term x, const Ints& axes) {
  return x.reduce(axes, combiner);
}

Term sum(Term x, const Ints& axes) { return x.reduce(axes, ScalarOp::Add); }
Term mean(Term x, const Ints& axes) {
  const Affine count = ir::product(ir::pick(x.extents(), axes));
  if (ir::is_float(x.element())) return sum(x.widened(), axes) / x.widened().number(count);
  const Term wide = x.to(ir::integer_type(64, ir::is_signed(x.element())));
  return sum(wide, axes) / wide.number(ir::simplify(max(count, 1)));
}
Term product(Term x, const Ints& axes) { return x.widened().reduce(axes, ScalarOp::Multiply); }
Term sum_of_squares(Term x, const Ints& axes) { return sum(square(x.widened()), axes); }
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

/// Two plain reductions, which vectorize: the extreme, then where it is. A NaN wins, as in NumPy.
template <ScalarOp combiner>
Term arg_extreme(const Call& call) {
  const Term x = call.input(0);
  const Ints axes{x.axis(call.integer("axis", 0))};
  const Affine size = x.extent(axes[0]);
  if (!ir::decide(at_least(size, 1), ir::Undecided::Need::Truth)) fail("axis {} is empty", axes[0]);
  Term found = x == x.reduce(axes, combiner).spread(x, axes);
  if (ir::is_float(x.element())) found = found | is_nan(x);
  const Term positions = x.iota(x.extents(), axes[0]);
  const Term y =
      call.flag("select_last_index")
          ? select(found, positions, 0).reduce(axes, ScalarOp::Maximum)
          : select(found, positions, positions.number(size)).reduce(axes, ScalarOp::Minimum);
  return call.flag("keepdims", true) ? y.reshape(with_unit_axes(x.extents(), axes)) : y;
}

Term shifted_by_one(Term x, int64_t axis) { return x.pad(axis, 1, -1, x.scalar(0)); }

/// Sums within blocks, then adds the running sum of the blocks before: linear work in all.
Term running_sum(Term x, int64_t axis) {
  if (x.extent(axis).is_open() || x.size(axis) <= 2 * kScanBlock) {
    if (ir::decide(equal(x.extent(axis), 0))) return x;
    Affines window(x.rank(), 1), low(x.rank());
    window[axis] = x.extent(axis);
    low[axis] = x.extent(axis) - 1;
    return x.sibling(x.builder().reduce_window(x.value(), x.scalar(0).value(), window, {.low = low},
                                               ScalarOp::Add));
  }
  const int64_t size = x.size(axis);
  const int64_t blocks = (size + kScanBlock - 1) / kScanBlock;
  const Term padded = x.pad(axis, 0, blocks * kScanBlock - size, x.scalar(0));
  Affines split = x.extents();
  split[axis] = kScanBlock;
  split.insert(split.begin() + axis, blocks);
  const Term within = running_sum(padded.reshape(split), axis + 1);
  const Term before = shifted_by_one(running_sum(within.at(axis + 1, kScanBlock - 1), axis), axis);
  return (within + before.spread(within, {axis + 1}))
      .reshape(padded.extents())
      .slice(axis, 0, size);
}

Term cumulative_sum(const Call& call) {
  const Term x = call.input(0);
  const int64_t axis = x.axis(call.constant_scalar(1).to_int());
  if (x.is_empty()) return x;
  const auto oriented = [&](Term t) { return call.flag("reverse") ? t.reverse({axis}) : t; };
  const Term sums = running_sum(oriented(x).widened(), axis).to(x.element());
  return oriented(call.flag("exclusive") ? shifted_by_one(sums, axis) : sums);
}

Term log_softmax(Term x, const Ints& axes) {
  const Term shifted = x - x.reduce(axes, ScalarOp::Maximum).spread(x, axes);
  return shifted - log(sum(exp(shifted), axes)).spread(x, axes);
}

template <Term (*function)(Term, const Ints&)>
Term along_classes(const Call& call) {
  const Term x = call.input(0);
  // Before opset 13 the input counts as a matrix, whose rows start at the axis.
  const Ints axes = call.opset() < 13 ? ir::range(x.axis(call.integer("axis", 1)), x.rank())
                                      : Ints{x.axis(call.integer("axis", -1))};
  return function(x.widened(), axes).to(x.element());
}

Term lp_normalization(const Call& call) {
  const Term x = call.input(0).widened();
  const Ints axes{x.axis(call.integer("axis", -1))};
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) fail("p is {}, but must be 1 or 2", p);
  const Term norm = (p == 1 ? l1_norm : l2_norm)(x, axes).spread(x, axes);
  return select(norm == 0, 0, x / norm).to(call.input(0).element());
}

/// The input in the type that its statistics are kept in, which is at least f32.
Term stashed(const Call& call) {
  const Term x = call.input(0).widened();
  if (!ir::is_float(x.element())) fail("the input is {}, but must hold floats", x.type().str());
  return x.to(std::max(x.element(), element_type(call.integer("stash_type", 1))));
}

Term inverse_root_mean_square(const Call& call, Term x, const Ints& axes) {
  return 1 / sqrt(mean(square(x), axes) + call.real("epsilon", 1e-5f));
}

struct Standardized {
  Term values, mean, inverse_deviation;
};

/// The variance takes a second pass: E[x^2] - E[x]^2 loses every digit when the mean is large.
Standardized standardize(const Call& call, Term x, const Ints& axes) {
  const Term center = mean(x, axes), centered = x - center.spread(x, axes);
  const Term inverse = inverse_root_mean_square(call, centered, axes);
  return {centered * inverse.spread(x, axes), center, inverse};
}

/// A parameter with an entry for each channel, broadcast over `x`.
Term per_channel(Term parameter, Term x) {
  return parameter.to(x.element()).broadcast(x.extents(), ir::range(1, 1 + parameter.rank()));
}

Term scale_and_shift_channels(const Call& call, Term x) {
  return x * per_channel(call.input(1, 1), x) + per_channel(call.input(2, 1), x);
}

Term batch_normalization(const Call& call) {
  if (call.flag("training_mode") || call.wants_output(1)) fail("training mode is not supported");
  const Term given = call.input(0);
  const Term x = (given.rank() == 1 ? given.reshape({given.extent(0), 1}) : given).widened();
  const Term factor = call.input(1).to(x.element()) /
                      sqrt(call.input(4).to(x.element()) + call.real("epsilon", 1e-5f));
  const Term y =
      (x - per_channel(call.input(3), x)) * per_channel(factor, x) + per_channel(call.input(2), x);
  return y.to(given.element()).reshape(given.extents());
}

Term instance_normalization(const Call& call) {
  const Term x = stashed(call);
  const Term y = standardize(call, x, ir::range(x.axis(1) + 1, x.rank())).values;
  return scale_and_shift_channels(call, y).to(call.input(0).element());
}

Term group_normalization(const Call& call) {
  const Term x = stashed(call);
  const int64_t groups = call.integer("num_groups"), channels = x.size(1);
  if (groups < 1 || channels % groups != 0) {
    fail("{} groups do not divide {} channels", groups, channels);
  }
  const Term grouped =
      x.reshape(ir::join({x.extent(0), groups, channels / groups}, x.extents(2, x.rank())));
  const Term y = standardize(call, grouped, ir::range(2, grouped.rank())).values;
  // Before opset 21 the scale and bias have an entry for each group.
  const bool by_group = call.opset() < 21 && call.input(1).count() == groups;
  return scale_and_shift_channels(call, by_group ? y : y.reshape(x.extents()))
      .reshape(x.extents())
      .to(call.input(0).element());
}

Terms layer_normalization(const Call& call) {
  const Term x = stashed(call);
  const Ints axes = ir::range(x.axis(call.integer("axis", -1)), x.rank());
  const auto [values, center, inverse] = standardize(call, x, axes);
  const auto parameter = [&](size_t k) {
    return call.input(k).to(x.element()).broadcast_to(x.extents());
  };
  const auto statistic = [&](Term s) {
    return s.to(element_type(call.integer("stash_type", 1)))
        .reshape(with_unit_axes(x.extents(), axes));
  };
  const Term scaled = values * parameter(1);
  const Term y = call.has_input(2) ? scaled + parameter(2) : scaled;
  return {y.to(call.input(0).element()), statistic(center), statistic(inverse)};
}

Term rms_normalization(const Call& call) {
  const Term x = stashed(call), scale = call.input(1);
  const Ints axes = ir::range(x.axis(call.integer("axis", -1)), x.rank());
  const Term y = x * inverse_root_mean_square(call, x, axes).spread(x, axes);
  return (y * scale.to(x.element()).broadcast_to(x.extents())).to(scale.element());
}

template <Term (*reduce)(Term, const Ints&)>
OpTable::value_type reduction_op(const char* name) {
  return {name, {2, "axes keepdims noop_with_empty_axes"}, reduction<reduce>, {{1, "axes"}}};
}

}  // namespace

OpTable reduction_ops() {
  using enum ScalarOp;
  return {
      {"ArgMax", {1, "axis keepdims select_last_index"}, arg_extreme<Maximum>},
      {"ArgMin", {1, "axis keepdims select_last_index"}, arg_extreme<Minimum>},
      {"BatchNormalization", {5, "epsilon momentum spatial training_mode"}, batch_normalization},
      {"CumSum", {2, "exclusive reverse"}, cumulative_sum, {{1, "axis"}}},
      {"GlobalAveragePool", {1}, global_pool<mean>},
      {"GlobalMaxPool", {1}, global_pool<combine<Maximum>>},
      {"GroupNormalization", {3, "epsilon num_groups stash_type"}, group_normalization},
      {"InstanceNormalization", {3, "epsilon"}, instance_normalization},
      {"LayerNormalization", {3, "axis epsilon stash_type"}, layer_normalization},
      {"LogSoftmax", {1, "axis"}, along_classes<log_softmax>},
      {"LpNormalization", {1, "axis p"}, lp_normalization},
      {"RMSNormalization", {2, "axis epsilon stash_type"}, rms_normalization},
      reduction_op<l1_norm>("ReduceL1"),
      reduction_op<l2_norm>("ReduceL2"),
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
