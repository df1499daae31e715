// ONNX Runtime's fused products and activations.

#include "formats/einsum.h"
#include "formats/onnx/call.h"
#include "formats/onnx/ops/activations.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

template <bool by_tanh>
Term biased_gelu(const Call& call) {
  const Term x = call.input(0).widened();
  return gelu(call.has_input(1) ? x + call.input(1, 1).widened().broadcast_to(x.extents()) : x,
              by_tanh)
      .to(call.input(0).element());
}

Term quick_gelu(const Call& call) {
  const Term x = call.input(0).widened();
  return (x * logistic(x * call.real("alpha", 1.702f))).to(call.input(0).element());
}

Term fused_matmul(const Call& call) {
  const auto factor = [&](size_t k, const std::string& name) {
    Term x = call.input(k).widened();
    if (call.flag("transBatch" + name)) x = x.move_axis(0, -2);
    return call.flag("trans" + name) && x.rank() > 1 ? x.move_axis(-1, -2) : x;
  };
  call.check_same_element_type();
  const Term y = matmul(factor(0, "A"), factor(1, "B"));
  return (call.real("alpha", 1) == 1 ? y : y * call.real("alpha", 1)).to(call.input(0).element());
}

Term activated(const Call& call, Term x, ActivationParameters parameters) {
  const std::vector<std::string> names = call.texts("activation");
  if (names.size() > 1) fail("attribute 'activation' must be a string");
  if (names.empty() || names[0].empty()) return x;
  if (names[0] != "Clip") return activation(names[0], parameters)(x.widened()).to(x.element());
  if (parameters.alphas.empty() || parameters.betas.empty()) fail("Clip needs two parameters");
  return clamp(parameters.alphas[0], x, parameters.betas[0]);
}

Term fused_gemm(const Call& call) {
  const Term y = call.as("Gemm", {call.input(0), call.input(1), call.optional_input(2)})[0];
  return activated(call, y, {call.reals("activation_alpha"), call.reals("activation_beta")});
}

Term fused_convolution(const Call& call) {
  const Term y = call.as("Conv", {call.input(0), call.input(1), call.optional_input(2)})[0];
  const std::vector<double> given = call.reals("activation_params");
  const auto middle = given.begin() + (given.empty() ? 0 : 1);
  return activated(call, call.has_input(3) ? y + call.input(3) : y,
                   {{given.begin(), middle}, {middle, given.end()}});
}

}  // namespace

OpTable fused_ops() {
  return {
      {"com.microsoft.BiasGelu", {2}, biased_gelu<false>},
      {"com.microsoft.FastGelu", {2}, biased_gelu<true>},
      {"com.microsoft.FusedConv",
       {4, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
       fused_convolution},
      {"com.microsoft.FusedGemm",
       {3, "activation activation_alpha activation_beta alpha beta transA transB"},
       fused_gemm},
      {"com.microsoft.FusedMatMul",
       {2, "alpha transA transB transBatchA transBatchB"},
       fused_matmul},
      {"com.microsoft.Gelu", {1}, biased_gelu<false>},
      {"com.microsoft.QuickGelu", {1, "alpha"}, quick_gelu},
      {"com.microsoft.TransposeMatMul", {2, "alpha transA transB"}, fused_matmul},
  };
}

}  // namespace isoform::formats::onnx
