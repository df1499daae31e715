// Resize and GridSample: interpolation at positions known at compile time, and at run time.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/onnx/call.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// A sample of at most this many neighbours is a written-out sum, which fuses with its consumer.
constexpr int64_t kMaxUnrolledTaps = 4;
constexpr int kMaxSampledAxes = 5;

// Keys' cubic convolution kernel, at distances in [0, 1] and in [1, 2].
template <class T>
T cubic_near(T d, double a) {
  return ((a + 2) * d - (a + 3)) * d * d + 1;
}
template <class T>
T cubic_far(T d, double a) {
  return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

Term as_samples(Term x) {
  if (ir::is_float(x.element())) return x.widened();
  return x.to(ir::byte_size(x.element()) <= 2 ? ElementType::F32 : ElementType::F64);
}

/// Until opset 11, Resize was Upsample under a new name: it had scales and a mode, and no more.
bool is_upsample(const Call& call) { return call.opset() < 11 || call.node.op_type == "Upsample"; }

struct ResizedAxis {
  int64_t axis, from, to;
  /// The scale is length / from. With `scales`, the length is not rounded down as `to` is.
  double length;
  double crop_start = 0, crop_end = 1;
};

std::vector<ResizedAxis> resized_axes(const Call& call) {
  const Term x = call.input(0);
  const Ints axes = x.axes(call.integers("axes", ir::range(0, x.rank())));
  const std::vector<double> scales =
      call.has("scales") ? call.reals("scales") : call.constant_reals(is_upsample(call) ? 1 : 2);
  const std::vector<double> sizes = call.constant_reals(3);
  if ((sizes.empty() ? scales : sizes).size() != axes.size() ||
      (!sizes.empty() && !scales.empty())) {
    fail("it needs either scales or sizes, with {} entries", axes.size());
  }
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<double> ratios;
  for (size_t k = 0; k < sizes.size(); ++k) ratios.push_back(sizes[k] / x.size(axes[k]));

  std::vector<ResizedAxis> resized;
  for (size_t k = 0; k < axes.size(); ++k) {
    const int64_t from = x.size(axes[k]);
    double length, to;
    if (sizes.empty()) {
      length = from * scales[k];
      to = std::floor(static_cast<float>(length));  // In f32, so that 10 * 0.7f is 7.
    } else if (policy == "stretch") {
      to = length = sizes[k];
    } else {
      length =
          from * (policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios));
      to = std::round(length);
    }
    if (!(to >= 0 && to <= ir::kMaxElements) || (from == 0 && to > 0)) {
      fail("cannot resize an axis from {} to {}", from, to);
    }
    resized.push_back({axes[k], from, static_cast<int64_t>(to), length});
  }
  return resized;
}

void read_crops(const Call& call, std::vector<ResizedAxis>& axes) {
  const std::vector<double> roi = call.constant_reals(1);
  if (roi.size() != 2 * axes.size()) fail("roi must have {} entries", 2 * axes.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    axes[k].crop_start = roi[k];
    axes[k].crop_end = roi[axes.size() + k];
  }
}

/// For each position of a resized axis, where it lies on the input's axis.
std::vector<double> source_coordinates(const ResizedAxis& r, std::string_view transformation) {
  check_table_size(r.to);
  std::vector<double> coordinates(r.to);
  const double last = r.from - 1;
  for (int64_t i = 0; i < r.to; ++i) {
    const double centered = (i + 0.5) * r.from / r.length - 0.5;
    double& c = coordinates[i];
    if (transformation == "half_pixel") {
      c = centered;
    } else if (transformation == "half_pixel_symmetric") {
      // From the middle, with one division, so that a whole coordinate comes out exactly.
      c = last / 2 + (i - (r.to - 1) / 2.0) * r.from / r.length;
    } else if (transformation == "pytorch_half_pixel") {
      c = r.to > 1 ? centered : 0;
    } else if (transformation == "tf_half_pixel_for_nn") {
      c = centered + 0.5;
    } else if (transformation == "asymmetric") {
      c = static_cast<double>(i) * r.from / r.length;
    } else if (transformation == "align_corners") {
      c = r.to > 1 ? i * last / (r.to - 1) : 0;
    } else if (r.to > 1) {  // tf_crop_and_resize
      c = r.crop_start * last + i * (r.crop_end - r.crop_start) * last / (r.to - 1);
    } else {
      c = (r.crop_start + r.crop_end) / 2 * last;
    }
    if (!std::isfinite(c)) fail("roi is not finite");
  }
  return coordinates;
}

int64_t nearest_inside(double position, int64_t size) {
  return static_cast<int64_t>(std::clamp<double>(position, 0, size - 1));
}

Term resize_nearest(const Call& call, Term x, const ResizedAxis& r, std::string_view transformation,
                    const std::vector<double>& coordinates) {
  std::string_view rounding =
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (is_upsample(call) && !call.has("nearest_mode"))
    rounding = r.length < r.from ? "ceil" : "floor";
  // A scale is an f32, so the quotient by it is rounded to one too: 1.5 / 0.6f is 2.5.
  const bool is_exact = r.length == r.to && transformation != "tf_crop_and_resize";
  const double shift = transformation.ends_with("half_pixel") ? 0.5 : 0;
  Ints positions;
  for (const double coordinate : coordinates) {
    const double c = is_exact ? coordinate : static_cast<float>(coordinate + shift) - shift;
    const double rounded = rounding == "floor"               ? std::floor(c)
                           : rounding == "ceil"              ? std::ceil(c)
                           : rounding == "round_prefer_ceil" ? std::floor(c + 0.5)
                                                             : std::ceil(c - 0.5);
    positions.push_back(nearest_inside(rounded, r.from));
  }
  return x.take(positions, r.axis);
}

Term resize_filtered(const Call& call, Term x, const ResizedAxis& r,
                     const std::vector<double>& coordinates, bool cubic) {
  const double a = call.real("cubic_coeff_a", -0.75f);
  const bool exclude_outside = call.flag("exclude_outside");
  // Antialiasing widens the filter by the factor by which the axis shrinks.
  const double stretch = call.flag("antialias") ? std::max(r.from / r.length, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) * stretch)), taps = 2 * reach;
  check_table_size(taps * r.to);
  const auto filter = [&](double d) {
    if (!cubic) return std::max(1 - d, 0.0);
    return d <= 1 ? cubic_near(d, a) : d < 2 ? cubic_far(d, a) : 0;
  };

  Ints positions(taps * r.to);
  ir::Tensor weights(ir::Type{x.element(), {taps, r.to}});
  std::vector<double> row(taps);
  for (int64_t i = 0; i < r.to; ++i) {
    for (int64_t t = 0; t < taps; ++t) {
      const double p = std::floor(coordinates[i]) - reach + 1 + t;
      const bool excluded = exclude_outside && (p < 0 || p >= r.from);
      row[t] = excluded ? 0 : filter(std::abs(p - coordinates[i]) / stretch);
      positions[t * r.to + i] = nearest_inside(p, r.from);
    }
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (int64_t t = 0; t < taps; ++t) {
      weights.set(t * r.to + i, ir::Scalar::of_float(x.element(), row[t] / total));
    }
  }

  const Term table = x.sibling(call.builder.constant(weights));
  if (taps > kMaxUnrolledTaps) {
    const Term samples = x.gather(x.indices(positions).reshape({taps, r.to}), r.axis);
    return (samples * table.broadcast(samples.extents(), {r.axis, r.axis + 1}))
        .reduce({r.axis}, ScalarOp::Add);
  }
  const auto tap = [&](int64_t t) {
    const auto first = positions.begin() + t * r.to;
    const Term samples = x.take(Ints(first, first + r.to), r.axis);
    return samples * table.at(0, t).broadcast(samples.extents(), {r.axis});
  };
  Term y = tap(0);
  for (int64_t t = 1; t < taps; ++t) y = y + tap(t);
  return y;
}

/// One axis after another, since every filter is separable.
Term resize(const Call& call) {
  const std::string_view mode = call.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  const std::string_view transformation =
      is_upsample(call) && !call.has("coordinate_transformation_mode")
          ? "asymmetric"
          : call.choice(
                "coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const bool crops = transformation == "tf_crop_and_resize";
  std::vector<ResizedAxis> axes = resized_axes(call);
  if (crops) read_crops(call, axes);

  const ElementType element = call.input(0).element();
  Term x = mode == "nearest" ? call.input(0) : as_samples(call.input(0));
  std::vector<std::pair<int64_t, Ints>> inside;  // For each cropped axis, a flag a position.
  // The innermost axis is the slowest to index, so it goes first, before the others have grown.
  for (auto r = axes.rbegin(); r != axes.rend(); ++r) {
    if (r->length == r->from && r->crop_start == 0 && r->crop_end == 1) continue;
    const std::vector<double> coordinates = source_coordinates(*r, transformation);
    x = mode == "nearest" || r->to == 0
            ? resize_nearest(call, x, *r, transformation, coordinates)
            : resize_filtered(call, x, *r, coordinates, mode == "cubic");
    if (!crops) continue;
    Ints& flags = inside.emplace_back(r->axis, Ints{}).second;
    for (const double c : coordinates) flags.push_back(c >= 0 && c <= r->from - 1);
  }
  for (const auto& [axis, flags] : inside) {
    x = select(x.indices(flags).to(ElementType::I1).broadcast(x.extents(), {axis}), x,
               call.real("extrapolation_value", 0));
  }
  if (x.element() != element && !ir::is_float(element)) x = x.apply(ScalarOp::RoundNearestEven);
  return x.to(element);
}

/// One neighbour of each sample, along one axis.
struct GridTap {
  Term position;  ///< In range.
  Term exists;    ///< Whether it was in range before the padding mode moved it.
  std::optional<Term> weight;
};

class GridSampler {
 public:
  explicit GridSampler(const Call& call)
      : x_(call.input(0)),
        mode_(call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})),
        padding_(call.choice("padding_mode", {"zeros", "border", "reflection"})),
        align_corners_(call.flag("align_corners")) {
    const Term grid = call.input(1, x_.rank()).widened();
    const Ints space = x_.sizes(2, x_.rank());
    if (grid.size(0) != x_.size(0) || grid.size(-1) != space.size()) {
      fail("grid {} does not fit {}", grid.type().str(), x_.type().str());
    }
    if (space.size() > kMaxSampledAxes) fail("at most {} axes can be sampled", kMaxSampledAxes);
    for (size_t k = 0; k < space.size(); ++k) {  // The grid lists the innermost axis first.
      taps_.push_back(taps_around(grid.at(-1, space.size() - 1 - k), space[k]));
    }
    images_ = grid.iota(grid.sizes(0, grid.rank() - 1), 0);
    rows_ = (mode_ == "nearest" ? x_ : as_samples(x_))
                .move_axis(1, -1)
                .reshape({ir::product(ir::join(space, {x_.size(0)})), x_.size(1)});
  }

  Term result() const { return sample(0, *images_).to(x_.element()).move_axis(-1, 1); }

 private:
  std::vector<GridTap> taps_around(Term normalized, int64_t size) const {
    const Term c =
        align_corners_ ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
    if (mode_ == "nearest") return {tap(c.apply(ScalarOp::RoundNearestEven), size, {})};
    const Term below = c.apply(ScalarOp::Floor), t = c - below;
    if (mode_.ends_with("linear")) return {tap(below, size, 1 - t), tap(below + 1, size, t)};
    constexpr double a = -0.75;
    return {tap(below - 1, size, cubic_far(t + 1, a)), tap(below, size, cubic_near(t, a)),
            tap(below + 1, size, cubic_near(1 - t, a)), tap(below + 2, size, cubic_far(2 - t, a))};
  }

  GridTap tap(Term coordinate, int64_t size, std::optional<Term> weight) const {
    Term p = coordinate.to(ElementType::I64);
    if (padding_ == "reflection" && size > 1) {
      const int64_t period = align_corners_ ? 2 * size - 2 : 2 * size;
      p = (p % period + period) % period;
      p = minimum(p, (align_corners_ ? period : period - 1) - p);
    }
    const Term clamped = clamp(0, p, size - 1);
    return {clamped, p == clamped, weight};
  }

  /// Interpolates along `axis` and those after it. `row` indexes the axes before.
  Term sample(size_t axis, Term row) const {
    if (axis == taps_.size()) return rows_->gather(row, 0);
    std::optional<Term> sum;
    for (const auto& [position, exists, weight] : taps_[axis]) {
      Term value = sample(axis + 1, row * x_.size(axis + 2) + position);
      const Ints channels{value.rank() - 1};
      if (padding_ == "zeros") value = select(exists.spread(value, channels), value, 0);
      if (weight) value = value * weight->to(value.element()).spread(value, channels);
      sum = sum ? *sum + value : value;
    }
    return *sum;
  }

  Term x_;
  std::string_view mode_, padding_;
  bool align_corners_;
  std::vector<std::vector<GridTap>> taps_;
  std::optional<Term> images_;  ///< For each sample, its position in the batch.
  std::optional<Term> rows_;    ///< The input, with a row of channels for each pixel.
};

Term affine_grid(const Call& call) {
  const Term theta = call.input(0, 3).widened();
  const Affines size = call.amounts(1);
  const int64_t axes = theta.size(1);
  if (size.size() != axes + 2 || theta.size(2) != axes + 1 || !ir::agree(size[0], theta.extent(0)))
    fail("theta {} does not fit size {}", theta.type().str(), ir::str(size));
  const Affines space(size.begin() + 2, size.end());
  Terms coordinates;
  for (int64_t k = axes; k-- > 0;) {
    const Term index = theta.iota(space, k).to(theta.element()), count = index.number(space[k]);
    coordinates.push_back(call.flag("align_corners") ? index * 2 / maximum(count - 1, 1) - 1
                                                     : (index * 2 + 1) / count - 1);
  }
  coordinates.push_back(coordinates.at(0).like(1.0));
  return dot(theta, {0, axes + 1, -1}, stack(coordinates, axes),
             ir::join(ir::range(1, axes + 1), {-1}))
      .to(call.input(0).element());
}

}  // namespace

OpTable resampling_ops() {
  return {
      {"AffineGrid", {2, "align_corners"}, affine_grid},
      {"GridSample",
       {2, "align_corners mode padding_mode"},
       [](const Call& call) { return GridSampler(call).result(); }},
      {"Resize",
       {4,
        "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
        "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
       resize},
      {"Upsample", {2, "mode scales"}, resize},
  };
}

}  // namespace isoform::formats::onnx
