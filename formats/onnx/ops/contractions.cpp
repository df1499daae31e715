// Matrix products, Einsum and determinants.

#include "formats/einsum.h"
#include "formats/indexing.h"
#include "formats/loop_builder.h"
#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

Term plain_matmul(const Call& call) { return matmul(call.input(0), call.input(1)); }

Term gemm(const Call& call) {
  const Term a = call.input(0), b = call.input(1, 2);
  const int64_t kept = a.axis(-1);
  Ints a_labels = ir::join(ir::range(0, kept), {-1});
  if (call.flag("transA") && kept > 0) std::swap(a_labels[kept - 1], a_labels[kept]);
  const ElementType element = a.element();
  const double alpha = call.real("alpha", 1), beta = call.has_input(2) ? call.real("beta", 1) : 0;
  const auto is_exact = [&](double factor) {
    return ir::is_float(element) || ir::Scalar::of_float(element, factor).to_float() == factor;
  };
  const ElementType wide = ir::accumulator_type(element);
  const ElementType working = is_exact(alpha) && is_exact(beta) ? wide : ElementType::F64;
  const auto scaled = [&](Term x, double factor) {
    return factor == 1 ? x.to(working) : x.to(working) * factor;
  };

  call.check_same_element_type();
  const ir::Value product = call.builder.dot(
      a.value(), b.value(), a_labels, call.flag("transB") ? Ints{kept, -1} : Ints{-1, kept}, wide);
  Term y = scaled(a.sibling(product), alpha);
  if (beta != 0) y = y + scaled(call.input(2), beta).broadcast_to(y.extents());
  return y.to(element);
}

Term plain_einsum(const Call& call) {
  const std::vector<std::string> texts = call.texts("equation");
  if (texts.size() != 1) fail("attribute 'equation' must be a string");
  call.check_same_element_type();
  return einsum(texts[0], call.inputs());
}

/// Gaussian elimination, in which each column takes its largest entry among the rows not yet used.
Term determinant(const Call& call) {
  const Term x = call.input(0).to(ElementType::F64);
  const Affine n = x.extent(-1);
  if (!ir::agree(x.extent(-2), n)) fail("{} is not square", x.type().str());
  const int64_t rows = x.axis(-2);
  const Term ones = x.scalar(1).broadcast_to(x.extents(0, rows + 1));
  const Terms start{x, ones == 1, x.scalar(1).broadcast_to(x.extents(0, rows))};
  return repeat(
             n, start,
             [&](Term k, Terms state, const Bring&) {
               const Term a = state[0], is_free = state[1], column = a.gather(k, rows + 1);
               const Term size = select(is_free, abs(column), -1),
                          numbers = a.iota(column.extents(), rows);
               const Term best =
                   first_position((size == size.reduce({rows}, ScalarOp::Maximum).unsqueeze(-1)) |
                                      is_nan(size),
                                  rows)
                       .unsqueeze(-1);
               const Term pivot_row =
                   select((numbers == best).unsqueeze(-1), a, 0).reduce({rows}, ScalarOp::Add);
               const Term pivot = pivot_row.gather(k, rows);
               const Term factors =
                   select(pivot.unsqueeze(-1) == 0, 0, column / pivot.unsqueeze(-1));
               const Term is_odd = (is_free & (numbers < best)).reduce({rows}, ScalarOp::Xor);
               return Terms{a - factors.unsqueeze(-1) * pivot_row.unsqueeze(-2),
                            is_free & (numbers != best), state[2] * select(is_odd, -pivot, pivot)};
             })[2]
      .to(call.input(0).element());
}

}  // namespace

OpTable contraction_ops() {
  return {
      {"Det", {1}, determinant},
      {"Einsum", {kAnyNumber, "equation"}, plain_einsum},
      {"Gemm", {3, "alpha beta transA transB"}, gemm},
      {"MatMul", {2}, plain_matmul},
  };
}

}  // namespace isoform::formats::onnx
