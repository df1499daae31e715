// The transforms of Winograd's F(2x2, 3x3), which finds 2x2 results of a 3x3 convolution with 16
// products in place of 36. Along one axis, with inputs d and weights g:
//
//   m = (d0 - d2, d1 + d2, d2 - d1, d1 - d3) * (g0, (g0 + g1 + g2) / 2, (g0 - g1 + g2) / 2, g2)
//   y = (m0 + m1 + m2, m1 - m2 - m3)
//
// They are sums and differences, not products with a matrix, whose zeros would spread a NaN.

#include "ir/ops/winograd.h"

#include "ir/ops/families.h"

namespace isoform::ir {
namespace {

/// The elements along one axis of a tile.
using Line = std::function<Expr(int)>;
using Transform = std::vector<Expr> (*)(const Line&);

Expr sum_of(const Expr& a, const Expr& b) { return Expr::apply(ScalarOp::Add, {a, b}); }
Expr difference_of(const Expr& a, const Expr& b) { return Expr::apply(ScalarOp::Subtract, {a, b}); }

std::vector<Expr> input_line(const Line& d) {
  return {difference_of(d(0), d(2)), sum_of(d(1), d(2)), difference_of(d(2), d(1)),
          difference_of(d(1), d(3))};
}

std::vector<Expr> filter_line(const Line& g) {
  const Expr ends = sum_of(g(0), g(2));
  const auto halved = [](const Expr& e) {
    return Expr::apply(ScalarOp::Multiply, {e, Expr::constant(Scalar::of_float(e->type, 0.5))});
  };
  return {g(0), halved(sum_of(ends, g(1))), halved(difference_of(ends, g(1))), g(2)};
}

std::vector<Expr> output_line(const Line& m) {
  return {sum_of(sum_of(m(0), m(1)), m(2)), difference_of(difference_of(m(1), m(2)), m(3))};
}

Expr choice_among(const std::vector<Expr>& choices, const Affine& index) {
  Expr chosen = choices.back();
  for (int k = static_cast<int>(choices.size()) - 2; k >= 0; --k) {
    chosen = Expr::if_else({equal(index, k)}, choices[k], chosen);
  }
  return chosen;
}

/// Element (row, column) of a tile that is transformed along both axes.
Expr transform_tile(Transform transform, const std::function<Expr(int, int)>& tile,
                    const Affine& row, const Affine& column) {
  const auto across = [&](int i) {
    return choice_among(transform([&](int j) { return tile(i, j); }), column);
  };
  return choice_among(transform(across), row);
}

void require_floats(const OpView& op, int rank) {
  op.require(op.rank(0) == rank, "the rank is wrong");
  op.require(is_float(op.element(0)), "the elements must be floats");
}

SymbolicType infer_winograd_input(const OpView& op) {
  require_floats(op, 4);
  checked_amounts(op, "low", 2);
  const Affines tiles = checked_amounts(op, "tiles", 2, 0);
  return {op.element(0), {op.shape(0)[0], tiles[0], 4, 4, tiles[1], op.shape(0)[3]}};
}

Expr define_winograd_input(const OpView& op, const Affines& out) {
  const Affines low = op.amounts("low");
  const auto tile = [&](int i, int j) {
    Guard inside;
    const Affine row = undilate(out[1] * 2 + i - low[0], op.shape(0)[1], 1, inside);
    const Affine column = undilate(out[4] * 2 + j - low[1], op.shape(0)[2], 1, inside);
    return Expr::if_else(inside, op.read(0, {out[0], row, column, out[5]}),
                         Expr::constant({op.element(0), 0}));
  };
  return transform_tile(input_line, tile, out[2], out[3]);
}

SymbolicType infer_winograd_filter(const OpView& op) {
  require_floats(op, 4);
  for (const int axis : {0, 1}) op.require(equal(op.shape(0)[axis], 3), "the window must be 3x3");
  return {op.element(0), {4, 4, op.shape(0)[2], op.shape(0)[3]}};
}

Expr define_winograd_filter(const OpView& op, const Affines& out) {
  const auto tile = [&](int i, int j) { return op.read(0, {i, j, out[2], out[3]}); };
  return transform_tile(filter_line, tile, out[0], out[1]);
}

SymbolicType infer_winograd_output(const OpView& op) {
  require_floats(op, 6);
  const Affines& m = op.shape(0);
  const Affines size = checked_amounts(op, "size", 2, 0);
  for (const int axis : {2, 3}) op.require(equal(m[axis], 4), "a tile must be 4x4");
  op.require(at_least(m[1] * 2, size[0]), "there are too few tiles");
  op.require(at_least(m[4] * 2, size[1]), "there are too few tiles");
  return {op.element(0), {m[0], size[0], size[1], m[5]}};
}

Expr define_winograd_output(const OpView& op, const Affines& out) {
  const auto tile = [&](int i, int j) {
    return op.read(0, {out[0], floordiv(out[1], 2), i, j, floordiv(out[2], 2), out[3]});
  };
  return transform_tile(output_line, tile, mod(out[1], 2), mod(out[2], 2));
}

}  // namespace

const OpDef kWinogradInput{
    .name = "winograd_input",
    .operands = {"x"},
    .attrs = {{"low", AttrKind::Amounts, Length::Two}, {"tiles", AttrKind::Amounts, Length::Two}},
    .infer = infer_winograd_input,
    .define = define_winograd_input,
};

const OpDef kWinogradFilter{
    .name = "winograd_filter",
    .operands = {"w"},
    .infer = infer_winograd_filter,
    .define = define_winograd_filter,
};

const OpDef kWinogradOutput{
    .name = "winograd_output",
    .operands = {"products"},
    .attrs = {{"size", AttrKind::Amounts, Length::Two}},
    .infer = infer_winograd_output,
    .define = define_winograd_output,
};

OpList winograd_ops() { return {&kWinogradInput, &kWinogradFilter, &kWinogradOutput}; }

}  // namespace isoform::ir
