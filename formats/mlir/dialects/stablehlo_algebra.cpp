// StableHLO's products, convolutions, batch norms and linear algebra.

#include <algorithm>

#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/dialects/stablehlo.h"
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
  return s.b.dot(operands[0], operands[1], labels[0], labels[1], s.result_element());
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
std::array<Ints, 3> convolution_layouts(Site& s, int spatial) {
  const Attr& numbers = s.attr({"dim_numbers", "dimension_numbers"});
  std::span<const Attr> fields = s.in.fields(numbers);
  if (!fields.empty() && fields[0].text == "raw") {
    const auto axes = [&](Keys keys) {
      Ints all;
      for (const std::string_view key : keys) {
        const Attr* field = find(fields, {key});
        if (key.ends_with("dimensions")) {
          all = ir::join(all, s.optional_ints(field));
        } else {
          all.push_back(field ? s.number(*field) : 0);
        }
      }
      if (std::ssize(all) != spatial + 2 || !ir::is_permutation(all)) {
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
  const bool has_padding_operand = s.reader.variant;
  s.require_operands(2 + has_padding_operand);
  const Values operands = s.operands();
  const int spatial = s.b.rank(operands[0]) - 2;
  if (spatial < 0 || s.b.rank(operands[1]) != spatial + 2) {
    fail("the input and the kernel need one rank, of at least 2");
  }
  const auto [x_axes, w_axes, result_axes] = convolution_layouts(s, spatial);
  Value x = s.b.transpose(operands[0], x_axes);
  Value w = s.b.transpose(operands[1], w_axes);

  const Attr* pretty = s.find({"window"});
  const auto amounts = [&](Keys keys) {
    return s.optional_ints(find(pretty ? pretty->items : s.op.attrs, keys));
  };
  ir::Window window{.stride = amounts({"stride", "window_strides"}),
                    .x_dilation = amounts({"lhs_dilate", "lhs_dilation"}),
                    .window_dilation = amounts({"rhs_dilate", "rhs_dilation"})};
  set_padding(window,
              has_padding_operand ? s.known_ints(operands[2]) : amounts({"pad", "padding"}));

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
  Features(Site& s, Value operand)
      : b_(s.b), shape_(s.b.shape(operand)), axis_(s.number({"feature_index"})) {
    s.check_axes({axis_}, s.b.rank(operand), "feature_index");
    const std::string_view text = s.attr({"epsilon"}).text;
    epsilon_ = parse_scalar(text, ElementType::F32).to_float();
  }

  Term spread(Term x) const {
    if (x.shape() != Ints{shape_[axis_]})
      fail("expected one value for each of {} features", shape_[axis_]);
    return {b_, b_.broadcast(x.value(), shape_, {axis_})};
  }
  Term sum(Term x) const {
    const Ints axes = ir::other_axes(static_cast<int>(shape_.size()), {axis_});
    return {b_, b_.reduce(x.value(), axes, ir::ScalarOp::Add)};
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
  ir::Builder& b_;
  Ints shape_;
  int64_t axis_;
  double epsilon_;
};

template <size_t... I>
std::array<Term, sizeof...(I)> operand_terms(Site& s, std::index_sequence<I...>) {
  const auto values = s.operands<sizeof...(I)>();
  return {Term(s.b, values[I])...};
}

Results read_batch_norm_inference(Site& s) {
  const auto [x, scale, offset, mean, variance] = operand_terms(s, std::make_index_sequence<5>());
  const Features f(s, x.value());
  return f.spread(scale) * f.normalize(x, mean, variance) + f.spread(offset);
}

Results read_batch_norm_training(Site& s) {
  const auto [x, scale, offset] = operand_terms(s, std::make_index_sequence<3>());
  const Features f(s, x.value());
  const Term mean = f.mean(x);
  const Term centred = x - f.spread(mean);
  const Term variance = f.mean(centred * centred);
  const Term y = f.spread(scale) * f.normalize(x, mean, variance) + f.spread(offset);
  return Values{y.value(), mean.value(), variance.value()};
}

Results read_batch_norm_grad(Site& s) {
  const auto [x, scale, mean, variance, dy] = operand_terms(s, std::make_index_sequence<5>());
  const Features f(s, x.value());
  const Term normal = f.normalize(x, mean, variance);
  const Term dx = f.spread(scale) / f.deviation(variance) *
                  (dy - f.spread(f.mean(dy)) - normal * f.spread(f.mean(dy * normal)));
  return Values{dx.value(), f.sum(dy * normal).value(), f.sum(dy).value()};
}

// The two factorizations treat the last two axes as a matrix, and eliminate a column a step.

constexpr int kRows = 2, kColumns = 1;  ///< Counted from the last axis.

Value swap_matrix_axes(ir::Builder& b, Value x) {
  const int rank = b.rank(x);
  return b.transpose(x, ir::join(ir::range(0, rank - 2), {rank - 1, rank - 2}));
}

/// Row or column `position` of `x`, without that axis.
Value line_of(ir::Builder& b, Value x, Value position, int from_end) {
  return b.gather(x, position, b.rank(x) - from_end);
}

/// Repeats `line` along the rows or columns of `shape`.
Term repeat_line(ir::Builder& b, Value line, const Ints& shape, int from_end) {
  const int rank = static_cast<int>(shape.size());
  return {b, b.broadcast(line, shape, ir::other_axes(rank, {rank - from_end}))};
}

Term positions(ir::Builder& b, const Ints& shape, int from_end) {
  return {b, b.iota({ElementType::I64, shape}, std::ssize(shape) - from_end)};
}

Value square_size(Site& s, Value a) {
  const Ints& shape = s.b.shape(a);
  if (shape.size() < 2 || shape.back() != shape.end()[-2] || !ir::is_float(s.b.element(a))) {
    fail("{} takes square matrices of floats, not {}", s.op.name, s.b.type(a).str());
  }
  return s.b.scalar(ir::Scalar::of_int(ElementType::I64, shape.back()));
}

Results read_cholesky(Site& s) {
  const auto [a] = s.operands<1>();
  const Value steps = square_size(s, a);
  if (s.b.type(a).count() == 0) return a;
  const bool is_lower = s.number_or({"lower"}, 0);
  const Ints shape = s.b.shape(a);
  const Values factored = s.in.add_counted_loop(
      steps, {is_lower ? a : swap_matrix_axes(s.b, a)}, [&](const Values& state) {
        ir::Builder& b = s.in.builder();
        const Term rest(b, state[1]), step(b, b.broadcast(state[0], shape, {}));
        const Value column = line_of(b, state[1], state[0], kColumns);
        const Term pivot =
            repeat_line(b, line_of(b, column, state[0], kColumns), b.shape(column), kColumns);
        const Value scaled = (Term(b, column) / sqrt(pivot)).value();
        const Term down = repeat_line(b, scaled, shape, kColumns);
        const Term across = repeat_line(b, scaled, shape, kRows);
        const Term at = positions(b, shape, kColumns);
        return Values{
            select(at > step, rest - down * across, select(at == step, down, rest)).value()};
      });
  const Term in_triangle = positions(s.b, shape, kRows) >= positions(s.b, shape, kColumns);
  const Value lower = select(in_triangle, Term(s.b, factored[0]), 0.0).value();
  return is_lower ? lower : swap_matrix_axes(s.b, lower);
}

Results read_triangular_solve(Site& s) {
  auto [a, rhs] = s.operands<2>();
  const Value steps = square_size(s, a);
  const bool is_left = s.number({"left_side"}), has_unit_diagonal = s.number({"unit_diagonal"});
  if (s.b.rank(rhs) != s.b.rank(a)) fail("the operands need one rank");
  if (s.b.type(rhs).count() == 0) return rhs;
  // x a = b is solved as a' x' = b'.
  const bool is_transposed = (s.word(s.attr({"transpose_a"})) != "NO_TRANSPOSE") == is_left;
  const bool is_lower = (s.number({"lower"}) != 0) != is_transposed;
  const Binding matrix = s.in.bind(is_transposed ? swap_matrix_axes(s.b, a) : a);
  if (!is_left) rhs = swap_matrix_axes(s.b, rhs);
  const Ints shape = s.b.shape(rhs);
  if (!std::equal(shape.begin(), shape.end() - 1, s.b.shape(a).begin())) {
    fail("the right-hand side does not match the matrix {}", s.b.type(a).str());
  }

  const Values solved = s.in.add_counted_loop(steps, {rhs}, [&](const Values& state) {
    ir::Builder& b = s.in.builder();
    const Term count(b, state[0]), rest(b, state[1]);
    const Value i = (is_lower ? count : count.like_integer(shape.end()[-2] - 1) - count).value();
    const Value column = line_of(b, s.in.value(matrix), i, kColumns);
    Term row(b, line_of(b, rest.value(), i, kRows));
    if (!has_unit_diagonal)
      row = row / repeat_line(b, line_of(b, column, i, kColumns), row.shape(), kColumns);
    const Term known = repeat_line(b, row.value(), shape, kRows);
    const Term at = positions(b, shape, kRows), step(b, b.broadcast(i, shape, {}));
    const Term updated = rest - repeat_line(b, column, shape, kColumns) * known;
    return Values{
        select(is_lower ? at > step : at < step, updated, select(at == step, known, rest)).value()};
  });
  return is_left ? solved[0] : swap_matrix_axes(s.b, solved[0]);
}

}  // namespace

void set_padding(ir::Window& window, const Ints& pairs) {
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
                                    {"stablehlo.cholesky", read_cholesky},
                                    {"stablehlo.convolution", read_convolution},
                                    {"stablehlo.dot", read_dot},
                                    {"stablehlo.dot_general", read_dot_general},
                                    {"stablehlo.dynamic_conv", read_convolution, 1},
                                    {"stablehlo.triangular_solve", read_triangular_solve},
                                });
}

}  // namespace isoform::formats::mlir
