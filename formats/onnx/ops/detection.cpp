// The ops of object detectors.

#include <algorithm>

#include "formats/indexing.h"
#include "formats/loop_builder.h"
#include "formats/onnx/call.h"
#include "formats/onnx/ops/selection.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

struct Boxes {
  Terms low, high;  ///< Along the two axes of the image.

  Boxes map(const Bring& function) const {
    return {{function(low[0]), function(low[1])}, {function(high[0]), function(high[1])}};
  }
  Term area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Boxes boxes_of(Term corners, bool has_centers) {
  Boxes boxes;
  for (const int k : {0, 1}) {
    const Term a = corners.at(-1, k), b = corners.at(-1, k + 2);
    boxes.low.push_back(has_centers ? a - b / 2 : minimum(a, b));
    boxes.high.push_back(has_centers ? a + b / 2 : maximum(a, b));
  }
  return boxes;
}

Term overlap_exceeds(const Boxes& a, const Boxes& b, Term threshold) {
  const auto side = [&](int k) {
    return maximum(minimum(a.high[k], b.high[k]) - maximum(a.low[k], b.low[k]), 0);
  };
  const Term common = side(0) * side(1);
  return (common > 0) & (common / (a.area() + b.area() - common) > threshold);
}

/// [batch, class, most]: the boxes that are kept, best first, and then -1. Each turn takes the best
/// that is left of every class.
Term kept_boxes(const Call& call, const Affine& most) {
  const Term corners = call.input(0, 3), scores = call.input(1, 3);
  const Term threshold = call.has_input(3) ? call.input(3).reshape({}) : scores.scalar(0);
  call.require_at_run_time((threshold >= 0) & (threshold <= 1),
                           "iou_threshold must be from 0 to 1");
  LoopBuilder loop(call.builder);
  const Term zero = scores.indices({0}).reshape({}), turn = loop.carry(zero);
  const Term is_left =
      loop.carry(call.has_input(4) ? scores > call.input(4).reshape({}) : ~is_nan(scores));
  const Term kept = loop.carry((zero - 1).broadcast_to(ir::join({most}, scores.extents(0, 2))));

  const Term left = select(is_left, loop.bring(scores), -kInfinity);
  const Term best =
      first_position(is_left & (left == left.reduce({2}, ScalarOp::Maximum).unsqueeze(2)), 2);
  const Term count = best.number(scores.extent(2)),
             place = best.iota(best.extents(), 0) * count + minimum(best, count - 1);
  const Boxes all = boxes_of(corners, call.flag("center_point_box")).map([&](Term side) {
    return loop.bring(side);
  });
  const Term goes = overlap_exceeds(
      all.map([](Term side) { return side.unsqueeze(1); }),
      all.map([&](Term side) { return side.flatten().gather(place, 0).unsqueeze(2); }),
      loop.bring(threshold));
  loop.hand_on(turn, turn + 1);
  loop.hand_on(is_left, is_left & ~goes & (left.iota(left.extents(), 2) != best.unsqueeze(2)));
  loop.hand_on(kept, with_row(kept, turn, select(best < count, best, -1)));
  loop.finish((turn < turn.number(most)) & is_left.reduce_all(ScalarOp::Or));
  return loop.last(kept).move_axis(0, 2);
}

Term non_max_suppression(const Call& call) {
  const Term corners = call.input(0, 3), scores = call.input(1, 3);
  if (!ir::agree(corners.extents(), {scores.extent(0), scores.extent(2), 4}))
    fail("boxes {} do not fit scores {}", corners.type().str(), scores.type().str());
  Affine most = call.has_input(2) ? call.amount(2) : 0;
  most = ir::settled(max(min(most, scores.type().shape[2]), 0));
  if (most == 0 || scores.is_empty()) return scores.indices({}).reshape({0, 3});
  Terms kept{kept_boxes(call, most)};
  const Affine count = call.size_from(count_of(kept[0] >= 0), &kept);
  const Term positions = true_positions(kept[0] >= 0, count);
  Terms columns = coordinates_of(positions, kept[0].extents());
  columns[2] = kept[0].flatten().gather(positions, 0);
  return stack(columns, 1);
}

/// The two pixels beside each sample along one axis, as [region, bin, sample].
struct Neighbours {
  Terms positions, weights;
  Term counts;  ///< Whether the bin has that sample.
};

class RegionSampler {
 public:
  explicit RegionSampler(const Call& call) : call_(call), x_(call.input(0, 4)) {
    const Term regions = call.input(1, 2).widened() * call.real("spatial_scale", 1);
    if (regions.size(1) != 4)
      fail("regions are {}, but need four numbers each", regions.type().str());
    const bool is_centered =
        call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const int64_t ratio = call.integer("sampling_ratio", 0);
    bins_ = {call.integer("output_height", 1), call.integer("output_width", 1)};
    if (ratio < 0 || bins_[0] < 1 || bins_[1] < 1)
      fail("the output's sizes or sampling_ratio are out of range");
    for (const int k : {0, 1}) {
      const auto corner = [&](int column) {
        return regions.at(1, column) - (is_centered ? 0.5 : 0);
      };
      const Term size = corner(3 - k) - corner(1 - k);
      starts_.push_back(corner(1 - k));
      steps_.push_back((is_centered ? size : maximum(size, 1)) / bins_[k]);
      samples_.push_back(ratio > 0 ? size.like(ratio) : steps_[k].apply(ScalarOp::Ceil));
    }
    most_samples_ = ratio > 0
                        ? ratio
                        : call.size_from(maximum(
                              maximum(samples_[0], samples_[1]).reduce_all(ScalarOp::Maximum), 1));
  }

  Term result() const {
    const Neighbours rows = neighbours(0), columns = neighbours(1);
    const Term images = call_.input(2, 1).to(ElementType::I64);
    call_.require_at_run_time((images >= 0) & (images < images.number(x_.extent(0))),
                              "a batch index is out of range");
    // Samples are [region, bin, bin, sample, sample, channel].
    const Affines grid{images.extent(0), bins_[0], bins_[1], most_samples_, most_samples_};
    const auto down = [&](Term t) { return t.broadcast(grid, {0, 1, 3}); };
    const auto across = [&](Term t) { return t.broadcast(grid, {0, 2, 4}); };
    const Term pixels = x_.widened().move_axis(1, -1).merge(0).merge(0);
    const bool is_mean = call_.choice("mode", {"avg", "max"}) == "avg";
    const ScalarOp combiner = is_mean ? ScalarOp::Add : ScalarOp::Maximum;
    std::optional<Term> sample;
    for (const int corner : {0, 1, 2, 3}) {
      const Term line = images.broadcast(grid, {0}) * images.number(x_.extent(2)) +
                        down(rows.positions[corner / 2]);
      const Term weight = down(rows.weights[corner / 2]) * across(columns.weights[corner % 2]);
      const Term share =
          pixels.gather(line * line.number(x_.extent(3)) + across(columns.positions[corner % 2]),
                        0) *
          weight.unsqueeze(-1);
      sample = sample ? sample->apply(combiner, share) : share;
    }
    const Term counts = (down(rows.counts) & across(columns.counts)).unsqueeze(-1);
    const Term all = select(counts, *sample, is_mean ? 0 : -kInfinity).reduce({3, 4}, combiner);
    const Term count = (maximum(samples_[0], 0) * maximum(samples_[1], 0)).spread(all, {1, 2, 3});
    return select(count > 0, is_mean ? all / count : all, 0).to(x_.element()).move_axis(-1, 1);
  }

 private:
  Neighbours neighbours(int k) const {
    const Affines shape{starts_[k].extent(0), bins_[k], most_samples_};
    const auto each = [&](Term t) { return t.broadcast(shape, {0}); };
    const auto index = [&](int axis) { return x_.iota(shape, axis).to(starts_[k].element()); };
    const Term step = each(steps_[k]), size = step.number(x_.extent(2 + k));
    const Term wanted =
        each(starts_[k]) + index(1) * step + (index(2) + 0.5) * step / each(samples_[k]);
    const Term at = clamp(0, wanted, size - 1), below = floor(at),
               is_inside = (wanted >= -1) & (wanted <= size);
    return {{below.to(ElementType::I64), minimum(below + 1, size - 1).to(ElementType::I64)},
            {select(is_inside, 1 - (at - below), 0), select(is_inside, at - below, 0)},
            index(2) < each(samples_[k])};
  }

  const Call& call_;
  Term x_;
  Ints bins_;
  Terms starts_, steps_, samples_;  ///< Along each axis, for each region.
  Affine most_samples_;
};

}  // namespace

OpTable detection_ops() {
  return {
      {"NonMaxSuppression", {5, "center_point_box"}, non_max_suppression},
      {"RoiAlign",
       {3,
        "coordinate_transformation_mode mode output_height output_width sampling_ratio "
        "spatial_scale"},
       [](const Call& call) { return RegionSampler(call).result(); }},
  };
}

}  // namespace isoform::formats::onnx
