// StableHLO's products, convolutions and batch norms.

#include <algorithm>

#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/dialects/stablehlo.h"
#include "formats/mlir/dialects/stablehlo_accuracy.h"
#include "formats/mlir/syntax/literal.h"

namespace isoform::formats::mlir {
namespace {

/// Axes of the left and of the right operand.
using AxisPairs = std::array<Ints, 2>;

Value dot_general(Site& s, const std::array<Value, 2>& operands, const AxisPairs& batch,
                  const AxisPairs& summed) {
  if (batch[0].size() != batch[1].size() || summed[0].size() != summed[1].size()) {
    fail("both operands need the same number of batching and of contracting dimensions");
  }
  AxisPairs labels;
  int64_t next = std::ssize(batch[0]);
  for (const int side : {0, 1}) {
    const int rank = s.b.rank(operands[side]);
    const Ints paired = ir::join(batch[side], summed[side]);
    s.check_axes(paired, rank, "the batching and contracting dimensions");
    labels[side].resize(rank);
    for (int64_t k = 0; k < std::ssize(batch[side]); ++k) labels[side][batch[side][k]] = k;
    for (int64_t k = 0; k < std::ssize(summed[side]); ++k) labels[side][summed[side][k]] = -1 - k;
    for (const int64_t axis : ir::other_axes(rank, paired)) labels[side][axis] = next++;
  }
  take_precision(s);
  auto [a, b] = operands;
  const ElementType result = s.result_element();
  const ElementType working =
      type_for_algorithm(s, s.b.element(a), s.b.element(b)).value_or(result);
  if (working != result && working == ElementType::F64) {
    a = s.b.convert(a, working);
    b = s.b.convert(b, working);
  }
  return s.b.convert(s.b.dot(a, b, labels[0], labels[1], working), result);
}

AxisPairs dot_axes(Site& s, std::string_view role) {
  if (const Attr* numbers = s.find({"dot_dimension_numbers"})) {
    const auto side = [&](std::string_view name) {
      const std::string key = fmt::format("{}_{}_dimensions", name, role);
      return s.optional_ints(find(s.in.fields(*numbers), {key}));
    };
    return {side("lhs"), side("rhs")};
  }
  const Attr* pair = s.find({fmt::format("{}_dims", role)});
  if (!pair) return {};
  if (pair->items.size() != 2) s.in.source().fail(pair->at, "expected two lists, as in [1] x [0]");
  return {s.ints(pair->items[0]), s.ints(pair->items[1])};
}

Results read_dot_general(Site& s) {
  return dot_general(s, s.operands<2>(), dot_axes(s, "batching"), dot_axes(s, "contracting"));
}

Results read_dot(Site& s) {
  const auto operands = s.operands<2>();
  return dot_general(s, operands, {}, {Ints{s.b.rank(operands[0]) - 1}, Ints{0}});
}

/// The permutation that takes a layout such as [b, f, 0, 1] to the order of `names`.
Ints axes_in_order(Site& s, const Attr& layout, const std::vector<std::string>& names) {
  Ints axes;
  for (const std::string& name : names) {
    axes.push_back(std::ranges::find(layout.items, name, &Attr::text) - layout.items.begin());
  }
  if (layout.items.size() != names.size() || !ir::is_permutation(axes)) {
    s.in.source().fail(layout.at, fmt::format("expected a layout of rank {}", names.size()));
  }
  return axes;
}

/// For the input, the kernel and the result: their axes in the order of ir::kConvolution.
using ConvolutionLayouts = std::array<Ints, 3>;

/// From `#stablehlo.conv<raw ...>`, which leaves out the fields that are 0 or empty.
ConvolutionLayouts raw_layouts(Site& s, const Attr& numbers, int rank) {
  const auto axes = [&](Keys keys) {
    Ints all;
    for (const std::string_view key : keys) {
      const Attr* field = find(s.in.fields(numbers), {key});
      if (key.ends_with("dimensions")) {
        all = ir::join(all, s.optional_ints(field));
      } else {
        all.push_back(field ? s.number(*field) : 0);
      }
    }
    if (std::ssize(all) != rank || !ir::is_permutation(all)) {
      s.in.source().fail(numbers.at, "the dimension numbers must name each axis once");
    }
    return all;
  };
  return {
      axes({"input_batch_dimension", "input_spatial_dimensions", "input_feature_dimension"}),
      axes({"kernel_spatial_dimensions", "kernel_input_feature_dimension",
            "kernel_output_feature_dimension"}),
      axes({"output_batch_dimension", "output_spatial_dimensions", "output_feature_dimension"})};
}

ConvolutionLayouts convolution_layouts(Site& s, int spatial) {
  const Attr& numbers = s.attr({"dim_numbers", "dimension_numbers"});
  std::span<const Attr> fields = s.in.fields(numbers);
  if (!fields.empty() && fields[0].text == "raw") return raw_layouts(s, numbers, spatial + 2);
  if (fields.size() == 1) fields = fields[0].items;
  if (fields.size() != 3) s.in.source().fail(numbers.at, "expected [b, 0, f]x[0, i, o]->[b, 0, f]");
  std::vector<std::string> space;
  for (int k = 0; k < spatial; ++k) space.push_back(std::to_string(k));
  const std::vector<std::string> image = ir::join(ir::join({"b"}, space), {"f"});
  return {axes_in_order(s, fields[0], image),
          axes_in_order(s, fields[1], ir::join(space, {"i", "o"})),
          axes_in_order(s, fields[2], image)};
}

/// Moves the groups of the batch axis into the feature axis.
Value batch_groups_as_features(ir::Builder& b, Value x, int64_t groups) {
  Ints shape = b.shape(x);
  const int rank = b.rank(x);
  if (shape[0] % groups != 0) fail("batch_group_count must divide the batch size");
  shape[0] /= groups;
  x = b.transpose(b.reshape(x, ir::join({groups}, shape)), ir::join(ir::range(1, rank), {0, rank}));
  shape.back() *= groups;
  return b.reshape(x, shape);
}

Results read_convolution(Site& s) {
  const bool has_padding_operand = s.op.name == "stablehlo.dynamic_conv";
  s.require_operands(2 + has_padding_operand);
  const Values operands = s.operands();
  const int spatial = s.b.rank(operands[0]) - 2;
  if (spatial < 0 || s.b.rank(operands[1]) != spatial + 2) {
    fail("the input and the kernel need one rank, of at least 2");
  }
  const auto [x_axes, w_axes, result_axes] = convolution_layouts(s, spatial);
  Value x = s.b.transpose(operands[0], x_axes);
  Value w = s.b.transpose(operands[1], w_axes);

  take_precision(s);
  const Attr* pretty = s.find({"window"});
  const auto amounts = [&](Keys keys) {
    return s.optional_ints(find(pretty ? s.in.fields(*pretty) : s.op.attrs, keys));
  };
  ir::Window window{.stride = amounts({"stride", "window_strides"}),
                    .x_dilation = amounts({"lhs_dilate", "lhs_dilation"}),
                    .window_dilation = amounts({"rhs_dilate", "rhs_dilation"})};
  set_padding(window, has_padding_operand ? s.amounts(operands[2])
                                          : ir::to_affines(amounts({"pad", "padding"})));

  const Ints reversal = amounts({"reverse", "window_reversal"});
  if (!reversal.empty() && std::ssize(reversal) != spatial) {
    fail("the window's reversal needs an entry for each spatial axis");
  }
  Ints reversed;
  for (int64_t axis = 0; axis < std::ssize(reversal); ++axis) {
    if (reversal[axis]) reversed.push_back(axis);
  }
  if (!reversed.empty()) w = s.b.reverse(w, reversed);

  const int64_t feature_groups = s.number_or({"feature_group_count"}, 1);
  const int64_t batch_groups = s.number_or({"batch_group_count"}, 1);
  if (std::min(feature_groups, batch_groups) != 1) {
    fail("the group counts must be positive, and one of them 1");
  }
  if (batch_groups > 1) x = batch_groups_as_features(s.b, x, batch_groups);
  const Value y = s.b.convolution(x, w, window, feature_groups * batch_groups, s.result_element());
  return s.b.transpose(y, ir::inverse(result_axes));
}

/// The operand of a batch norm, and the ways between it and one value for each feature.
class Features {
 public:
  Features(Site& s, Term operand)
      : shape_(operand.shape()),
        axis_(s.number({"feature_index"})),
        epsilon_(parse_scalar(s.attr({"epsilon"}).text, ElementType::F32).to_float()) {
    s.check_axes({axis_}, operand.rank(), "feature_index");
  }

  Term spread(Term x) const {
    if (x.shape() != Ints{shape_[axis_]}) {
      fail("expected one value for each of {} features", shape_[axis_]);
    }
    return x.broadcast(shape_, {axis_});
  }
  Term sum(Term x) const {
    if (x.shape() != shape_) {
      fail("expected the shape {}, but found {}", ir::str(shape_), ir::str(x.shape()));
    }
    return x.reduce(ir::other_axes(x.rank(), {axis_}), ScalarOp::Add);
  }
  Term mean(Term x) const {
    const int64_t terms = ir::product(shape_) / std::max<int64_t>(shape_[axis_], 1);
    return sum(x) / static_cast<double>(terms);
  }
  Term deviation(Term variance) const { return spread(sqrt(variance + epsilon_)); }
  Term normalize(Term x, Term mean, Term variance) const {
    return (x - spread(mean)) / deviation(variance);
  }

 private:
  Ints shape_;
  int64_t axis_;
  double epsilon_;
};

Results read_batch_norm_inference(Site& s) {
  const auto [x, scale, offset, mean, variance] = s.terms<5>();
  const Features f(s, x);
  return f.spread(scale) * f.normalize(x, mean, variance) + f.spread(offset);
}

Results read_batch_norm_training(Site& s) {
  const auto [x, scale, offset] = s.terms<3>();
  const Features f(s, x);
  const Term mean = f.mean(x);
  const Term centred = x - f.spread(mean);
  const Term variance = f.mean(centred * centred);
  const Term y = f.spread(scale) * f.normalize(x, mean, variance) + f.spread(offset);
  return Values{y.value(), mean.value(), variance.value()};
}

Results read_batch_norm_grad(Site& s) {
  const auto [x, scale, mean, variance, dy] = s.terms<5>();
  const Features f(s, x);
  const Term normal = f.normalize(x, mean, variance);
  const Term dx = f.spread(scale) / f.deviation(variance) *
                  (dy - f.spread(f.mean(dy)) - normal * f.spread(f.mean(dy * normal)));
  return Values{dx.value(), f.sum(dy * normal).value(), f.sum(dy).value()};
}

}  // namespace

void set_padding(ir::Window& window, const Amounts& pairs) {
  if (pairs.size() % 2 != 0) fail("padding needs a low and a high amount for each axis");
  for (size_t i = 0; i < pairs.size(); i += 2) {
    window.low.push_back(pairs[i]);
    window.high.push_back(pairs[i + 1]);
  }
}

void add_stablehlo_algebra_readers(OpReaders& readers) {
  readers.insert(readers.end(), {
                                    {"stablehlo.batch_norm_grad", read_batch_norm_grad},
                                    {"stablehlo.batch_norm_inference", read_batch_norm_inference},
                                    {"stablehlo.batch_norm_training", read_batch_norm_training},
                                    {"stablehlo.convolution", read_convolution},
                                    {"stablehlo.dot", read_dot},
                                    {"stablehlo.dot_general", read_dot_general},
                                    {"stablehlo.dynamic_conv", read_convolution},
                                });
}

}  // namespace isoform::formats::mlir
