// Normalizations, with those that ONNX Runtime fuses.

#include <algorithm>

#include "formats/onnx/call.h"
#include "formats/onnx/ops/reductions.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

Term lp_normalization(const Call& call) {
  const Term x = call.input(0).widened();
  const Ints axes{x.axis(call.integer("axis", -1))};
  const int64_t p = call.integer("p", 2);
  if (p != 1 && p != 2) fail("p is {}, but must be 1 or 2", p);
  const Term norm =
      (p == 1 ? abs(x).reduce(axes, ScalarOp::Add) : sqrt(square(x).reduce(axes, ScalarOp::Add)))
          .spread(x, axes);
  return select(norm == 0, 0, x / norm).to(call.input(0).element());
}

/// The input in the type that its statistics are kept in, which is at least f32.
Term stashed(const Call& call) {
  const Term x = call.input(0).widened();
  if (!ir::is_float(x.element())) fail("the input is {}, but must hold floats", x.type().str());
  return x.to(std::max(x.element(), element_type(call.integer("stash_type", 1))));
}

double epsilon_of(const Call& call) {
  return call.real("epsilon", is_default_domain(call.node.domain) ? 1e-5f : 1e-12f);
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
  const Term y = standardize(x, ir::range(x.axis(1) + 1, x.rank()), epsilon_of(call)).values;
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
  const Term y = standardize(grouped, ir::range(2, grouped.rank()), epsilon_of(call)).values;
  // Before opset 21 the scale and bias have an entry for each group.
  const bool by_group = call.opset() < 21 && call.input(1).count() == groups;
  return scale_and_shift_channels(call, by_group ? y : y.reshape(x.extents()))
      .reshape(x.extents())
      .to(call.input(0).element());
}

Terms layer_normalization(const Call& call) {
  const Term x = stashed(call);
  const Ints axes = ir::range(x.axis(call.integer("axis", -1)), x.rank());
  const auto [values, center, inverse] = standardize(x, axes, epsilon_of(call));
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

Terms rms_normalization(const Call& call) {
  const Term x = stashed(call), scale = call.input(1);
  const Ints axes = ir::range(x.axis(call.integer("axis", -1)), x.rank());
  const Term inverse = inverse_root_mean_square(x, axes, epsilon_of(call)),
             y = x * inverse.spread(x, axes);
  return {(y * scale.to(x.element()).broadcast_to(x.extents())).to(scale.element()),
          inverse.reshape(with_unit_axes(x.extents(), axes))};
}

Term mean_variance_normalization(const Call& call) {
  const Term x = stashed(call);
  Ints axes = x.axes(call.integers("axes", {0, 2, 3}));
  std::ranges::sort(axes);
  const Term centered = x - mean(x, axes).spread(x, axes);
  const Term deviation = sqrt(mean(square(centered), axes)) + call.real("epsilon", 1e-9f);
  return (centered / deviation.spread(x, axes)).to(call.input(0).element());
}

/// The input, the skip and any bias, added up.
Term with_skip(const Call& call, size_t bias) {
  const Term x = call.input(0),
             sum = x.widened() + call.input(1).widened().broadcast_to(x.extents());
  if (call.wants_output(1) || call.wants_output(2))
    fail("the outputs for training are not supported");
  return call.has_input(bias) ? sum + call.input(bias, 1).widened() : sum;
}

Terms skip_normalization(const Call& call) {
  const Term sum = with_skip(call, 4);
  const Term y =
      call.as("LayerNormalization", {sum, call.input(2, 1), call.optional_input(3)})[0].to(
          call.input(0).element());
  return {y, y, y, sum.to(y.element())};
}

Terms skip_rms_normalization(const Call& call) {
  const Term sum = with_skip(call, 3);
  const Term y = call.as("RMSNormalization", {sum, call.input(2, 1)})[0];
  return {y, y, y, sum.to(y.element())};
}

Terms embedding_normalization(const Call& call) {
  enum Input {
    kWords,
    kSegments,
    kWordTable,
    kPositionTable,
    kSegmentTable,
    kScale,
    kShift,
    kMask,
    kPositions
  };
  const Term words = call.input(kWords, 2);
  const auto rows = [&](size_t table, Term ids) {
    call.require_at_run_time(ids >= 0, "an id is negative");
    return call.as("Gather", {call.input(table, 2), ids})[0].widened();
  };
  const Term table = call.input(kPositionTable, 2);
  if (!call.has_input(kPositions) &&
      !ir::decide(at_least(table.extent(0), words.extent(1)), ir::Undecided::Need::Truth))
    fail("{} words are more than the {} positions", words.extent(1).str(), table.extent(0).str());
  Term sum = rows(kWordTable, words) + (call.has_input(kPositions)
                                            ? rows(kPositionTable, call.input(kPositions, 2))
                                            : table.slice(0, 0, words.extent(1)).widened());
  if (call.has_input(kSegments) || call.has_input(kSegmentTable))
    sum = sum + rows(kSegmentTable, call.input(kSegments, 2));
  const Term y =
      call.as("LayerNormalization", {sum, call.input(kScale, 1), call.input(kShift, 1)})[0];
  const Term is_seen = call.has_input(kMask) ? call.input(kMask, 2) == 1 : words.like(0.0);
  return {y.to(table.element()), is_seen.to(ElementType::I32).reduce({1}, ScalarOp::Add),
          sum.to(table.element())};
}

}  // namespace

OpTable normalization_ops() {
  return {
      {"BatchNormalization", {5, "epsilon momentum spatial training_mode"}, batch_normalization},
      {"GroupNormalization", {3, "epsilon num_groups stash_type"}, group_normalization},
      {"InstanceNormalization", {3, "epsilon"}, instance_normalization},
      {"LayerNormalization", {3, "axis epsilon stash_type"}, layer_normalization},
      {"LpNormalization", {1, "axis p"}, lp_normalization},
      {"RMSNormalization", {2, "axis epsilon stash_type"}, rms_normalization},
      {"MeanVarianceNormalization", {1, "axes epsilon"}, mean_variance_normalization},
      {"SimplifiedLayerNormalization", {2, "axis epsilon stash_type"}, rms_normalization},
      {"com.microsoft.EmbedLayerNormalization",
       {9, "epsilon mask_index_type"},
       embedding_normalization},
      {"com.microsoft.SkipLayerNormalization", {5, "epsilon"}, skip_normalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization", {4, "epsilon"}, skip_rms_normalization},
  };
}

}  // namespace isoform::formats::onnx
