// Reductions, windows and contractions.

#include <algorithm>

#include "ir/ops/families.h"

namespace isoform::ir {
namespace {

ScalarOp combiner_of(const OpView& op) { return static_cast<ScalarOp>(op.number("combiner")); }

void require_combinable(const OpView& op) {
  require_fill(op, 1);
  op.require((info(combiner_of(op)).accepts & type_class(op.element(0))) != 0,
             "the combiner is not defined for this element type");
}

/// The second operand, combined with `term` over a box whose dimensions follow those of `out`.
Expr combine_over(const OpView& op, const Affines& out, Affines sizes, const Expr& term) {
  const ScalarOp combiner = combiner_of(op);
  const ElementType kept = combiner == ScalarOp::Add ? accumulator_type(term->type) : term->type;
  return Expr::convert(
      term->type, Expr::reduce(combiner, static_cast<int>(out.size()), std::move(sizes),
                               Expr::convert(kept, op.read(1, {})), Expr::convert(kept, term)));
}

Expr sum_of_products(const OpView& op, const Affines& out, Affines sizes, Expr a, Expr b) {
  const ElementType kept = accumulator_type(element_attr(op));
  const Expr term = Expr::apply(
      ScalarOp::Multiply, {Expr::convert(kept, std::move(a)), Expr::convert(kept, std::move(b))});
  return Expr::convert(element_attr(op),
                       Expr::reduce(ScalarOp::Add, static_cast<int>(out.size()), std::move(sizes),
                                    Expr::constant({kept, 0}), term));
}

/// The amounts that slide a window along some axes.
struct Sliding {
  Sliding(const OpView& op, size_t axes, std::string_view window_dilation_attr)
      : stride(checked_amounts(op, "stride", axes, 1)),
        low(checked_amounts(op, "low", axes)),
        high(checked_amounts(op, "high", axes)),
        x_dilation(checked_amounts(op, "x_dilation", axes, 1)),
        window_dilation(checked_amounts(op, window_dilation_attr, axes, 1)) {}

  /// How many places the window has along axis k.
  Affine places(size_t k, const Affine& size, const Affine& window) const {
    const Affine padded = low[k] + dilated(size, x_dilation[k]) + high[k];
    return max(floordiv(padded - dilated(window, window_dilation[k]), stride[k]) + 1, 0);
  }

  /// The input's index for a place of the window and an offset in it.
  Affine source(size_t k, const Affine& size, const Affine& place, const Affine& offset,
                Guard& inside) const {
    const Affine position = place * stride[k] + offset * window_dilation[k] - low[k];
    const Affine index = undilate(position, size, x_dilation[k], inside);
    // Bounds cannot show that a window ends within an open size, but the lack of padding does.
    if (size.is_open() && at_least(0, high[k]).decided() == true)
      inside.erase(std::ranges::find(inside, at_least((size - 1) * x_dilation[k], position)));
    return index;
  }

  Affines stride, low, high, x_dilation, window_dilation;
};

/// The size that a label stands for, or nothing if the operand lacks it.
std::optional<Affine> labelled_size(const OpView& op, int operand, int64_t label) {
  const Ints& labels = op.ints(operand == 0 ? "a_labels" : "b_labels");
  const auto found = std::ranges::find(labels, label);
  if (found == labels.end()) return std::nullopt;
  return op.shape(operand)[found - labels.begin()];
}

Ints summed_labels(Ints labels) {
  std::erase_if(labels, [](int64_t label) { return label >= 0; });
  return labels;
}

SymbolicType infer_dot(const OpView& op) {
  const Ints &a = op.ints("a_labels"), &b = op.ints("b_labels");
  op.require(a.size() == op.rank(0) && b.size() == op.rank(1), "each axis needs a label");
  op.require(op.element(0) == op.element(1), "the element types differ");
  int64_t last = -1;
  for (const int64_t label : join(a, b)) {
    const auto in_a = labelled_size(op, 0, label), in_b = labelled_size(op, 1, label);
    op.require(label >= 0 || (in_a && in_b), "a summed label must be in both operands");
    if (in_a && in_b) op.require(equal(*in_a, *in_b), "axes with one label differ in size");
    last = std::max(last, label);
  }
  Affines shape;
  for (int64_t label = 0; label <= last; ++label) {
    const auto size = labelled_size(op, contains(a, label) ? 0 : 1, label);
    op.require(size.has_value(), "an axis of the result is in neither operand");
    shape.push_back(*size);
  }
  return {element_attr(op), std::move(shape)};
}

Expr define_dot(const OpView& op, const Affines& out) {
  const Ints summed = summed_labels(op.ints("a_labels"));
  const auto read = [&](int operand, const Ints& labels) {
    Affines index;
    for (const int64_t label : labels) {
      const auto position = std::ranges::find(summed, label) - summed.begin();
      index.push_back(label >= 0 ? out[label] : Affine::dim(out.size() + position));
    }
    return op.read(operand, std::move(index));
  };
  Affines sizes;
  for (const int64_t label : summed) sizes.push_back(*labelled_size(op, 0, label));
  return sum_of_products(op, out, std::move(sizes), read(0, op.ints("a_labels")),
                         read(1, op.ints("b_labels")));
}

void renumber_summed_labels(std::vector<Attribute>& attrs) {
  const Ints summed = summed_labels(get<Ints>(attrs[0]));
  if (!std::ranges::is_permutation(summed, summed_labels(get<Ints>(attrs[1])))) return;
  for (Attribute& labels : std::span(attrs).first(2)) {
    for (int64_t& label : get<Ints>(labels)) {
      if (label < 0) label = summed.begin() - std::ranges::find(summed, label) - 1;
    }
  }
}

/// The scales and then the offsets, each for a and then for b.
std::optional<SymbolicType> next_of_block_dot(std::span<const SymbolicType> earlier) {
  if (earlier.size() < 2 || earlier[earlier.size() % 2].shape.empty()) return std::nullopt;
  const auto& [element, shape] = earlier[earlier.size() % 2];
  return {{earlier.size() < 4 ? ElementType::F32 : element, {shape.begin(), shape.end() - 1}}};
}

SymbolicType infer_block_dot(const OpView& op) {
  const Affines &a = op.shape(0), &b = op.shape(1);
  op.require(a.size() >= 2 && b.size() == 3, "the factors must end in blocks of terms");
  require_same_shape(op, {a.end() - 2, a.end()}, {b[1], b[2]});
  const ElementType scale = op.element(2);
  op.require(scale == ElementType::F32 || scale == ElementType::F64,
             "the scales must be f32 or f64");
  op.require(op.element(0) == op.element(1) &&
                 (op.element(0) == scale || op.element(0) == ElementType::I32),
             "the factors must both be i32, or of the scales' type");
  for (std::vector types{op.type(0), op.type(1)}; types.size() < op.operand_count();) {
    const int k = static_cast<int>(types.size());
    types.push_back(next_of_block_dot(types).value());
    op.require(op.element(k) == (k < 4 ? scale : op.element(0)),
               "the scales must be of one type, and the offsets of the factors'");
    require_same_shape(op, op.shape(k), types[k].shape);
  }
  return {scale, join({a.begin(), a.end() - 2}, Affines{b[0]})};
}

Expr define_block_dot(const OpView& op, const Affines& out) {
  using enum ScalarOp;
  const int rank = static_cast<int>(out.size());
  const Affine block = Affine::dim(rank), term = Affine::dim(rank + 1);
  const auto product_of = [&](int first, const Affines& inner) {
    return Expr::apply(Multiply, {op.read(first, join({out.begin(), out.end() - 1}, inner)),
                                  op.read(first + 1, join({out.back()}, inner))});
  };
  const auto sum_of = [&](int dim, const Expr& e) {
    return Expr::reduce(Add, rank + dim, {op.shape(1)[1 + dim]}, Expr::constant({e->type, 0}), e);
  };
  const Expr within =
      Expr::apply(Subtract, {sum_of(1, product_of(0, {block, term})), product_of(4, {block})});
  return sum_of(
      0, Expr::apply(Multiply, {Expr::convert(op.element(2), within), product_of(2, {block})}));
}

SymbolicType infer_convolution(const OpView& op) {
  op.require(op.rank(0) >= 2 && op.rank(1) == op.rank(0), "the ranks must be equal and at least 2");
  op.require(op.element(0) == op.element(1), "the element types differ");
  const size_t space = op.rank(0) - 2;
  const Affines &x = op.shape(0), &w = op.shape(1);
  const Affine groups = checked_amounts(op, "groups", 1, 1)[0];
  op.require(equal(x.back(), w[space] * groups), "the input features do not match the kernel's");
  op.require(equal(mod(w.back(), groups), 0), "the groups do not divide the output features");
  const Sliding sliding(op, space, "w_dilation");
  Affines shape{x[0]};
  for (size_t k = 0; k < space; ++k) shape.push_back(sliding.places(k, x[k + 1], w[k]));
  shape.push_back(w.back());
  return {element_attr(op), std::move(shape)};
}

Expr define_convolution(const OpView& op, const Affines& out) {
  const int space = op.rank(0) - 2;
  const Affines &x = op.shape(0), &w = op.shape(1);
  const Affines offset = dims(space + 1, op.rank(0));
  const Sliding sliding(op, space, "w_dilation");
  Guard inside;
  Affines index{out[0]};
  for (int k = 0; k < space; ++k) {
    index.push_back(sliding.source(k, x[k + 1], out[k + 1], offset[k], inside));
  }
  const Affine groups = op.amounts("groups")[0];
  const Affine group = groups == 1 ? 0 : floordiv(out.back(), max(floordiv(w.back(), groups), 1));
  index.push_back(group * w[space] + offset[space]);
  const Expr padded = Expr::if_else(inside, op.read(0, index), Expr::constant({op.element(0), 0}));
  return sum_of_products(op, out, {w.begin(), w.end() - 1}, padded,
                         op.read(1, join(offset, {out.back()})));
}

}  // namespace

const OpDef kReduce{
    .name = "reduce",
    .operands = {"x", {"initial", Role::Filler}},
    .attrs = {{"axes", AttrKind::Axes}, {"combiner", AttrKind::Combiner}},
    .infer =
        [](const OpView& op) {
          require_combinable(op);
          require_axes(op, "axes", op.rank(0));
          return SymbolicType{op.element(0),
                              pick(op.shape(0), other_axes(op.rank(0), op.ints("axes")))};
        },
    .define =
        [](const OpView& op, const Affines& out) {
          const Ints& axes = op.ints("axes");
          const Ints kept_then_reduced = join(other_axes(op.rank(0), axes), axes);
          return combine_over(op, out, pick(op.shape(0), axes),
                              op.read(0, pick(dims(op.rank(0)), inverse(kept_then_reduced))));
        },
    .canonicalize = [](std::vector<Attribute>& attrs) { std::ranges::sort(get<Ints>(attrs[0])); },
};

const OpDef kReduceWindow{
    .name = "reduce_window",
    .operands = {"x", {"initial", Role::Filler}},
    .attrs = {{"window", AttrKind::Amounts},
              {"stride", AttrKind::Amounts},
              {"low", AttrKind::Amounts},
              {"high", AttrKind::Amounts},
              {"x_dilation", AttrKind::Amounts},
              {"window_dilation", AttrKind::Amounts},
              {"combiner", AttrKind::Combiner}},
    .infer =
        [](const OpView& op) {
          require_combinable(op);
          const Affines window = checked_amounts(op, "window", op.rank(0), 1);
          const Sliding sliding(op, op.rank(0), "window_dilation");
          Affines shape = op.shape(0);
          for (size_t k = 0; k < shape.size(); ++k) {
            shape[k] = sliding.places(k, shape[k], window[k]);
          }
          return SymbolicType{op.element(0), std::move(shape)};
        },
    .define =
        [](const OpView& op, const Affines& out) {
          const Sliding sliding(op, op.rank(0), "window_dilation");
          Guard inside;
          Affines index;
          for (int k = 0; k < op.rank(0); ++k) {
            index.push_back(
                sliding.source(k, op.shape(0)[k], out[k], Affine::dim(op.rank(0) + k), inside));
          }
          return combine_over(op, out, op.amounts("window"),
                              Expr::if_else(inside, op.read(0, index), op.read(1, {})));
        },
};

const OpDef kDot{
    .name = "dot",
    .operands = {"a", "b"},
    .attrs = {{"a_labels", AttrKind::Labels},
              {"b_labels", AttrKind::Labels},
              {"type", AttrKind::Element}},
    .infer = infer_dot,
    .define = define_dot,
    .canonicalize = renumber_summed_labels,
};

const OpDef kBlockDot{
    .name = "block_dot",
    .operands = {"a", "b", "a_scales", "b_scales", "a_offsets", "b_offsets"},
    .infer = infer_block_dot,
    .define = define_block_dot,
    .next_operand = next_of_block_dot,
};

const OpDef kConvolution{
    .name = "convolution",
    .operands = {"x", "w"},
    .attrs = {{"stride", AttrKind::Amounts, Length::Space},
              {"low", AttrKind::Amounts, Length::Space},
              {"high", AttrKind::Amounts, Length::Space},
              {"x_dilation", AttrKind::Amounts, Length::Space},
              {"w_dilation", AttrKind::Amounts, Length::Space},
              {"groups", AttrKind::Amounts, Length::One},
              {"type", AttrKind::Element}},
    .infer = infer_convolution,
    .define = define_convolution,
};

OpList reduction_ops() { return {&kReduce, &kReduceWindow, &kDot, &kBlockDot, &kConvolution}; }

}  // namespace isoform::ir
