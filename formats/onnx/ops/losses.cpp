// Losses of classifiers.

#include "formats/onnx/call.h"
#include "formats/onnx/ops/reductions.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

Term loss_of(const Call& call, Term log_probabilities) {
  const Term labels = call.input(1, log_probabilities.rank() - 1).to(ElementType::I64);
  const Term counts = call.has("ignore_index")
                          ? labels != labels.like_integer(call.integer("ignore_index"))
                          : labels.like(ir::Scalar::of_int(ElementType::I1, 1));
  const Term classes = select(counts, labels, 0);
  const Term picked =
      call.as("GatherElements", {log_probabilities, classes.unsqueeze(1)}, {{"axis", {1}}})[0].at(
          1, 0);
  const Term weights = select(
      counts, call.has_input(2) ? call.input(2, 1).widened().gather(classes, 0) : picked.scalar(1),
      0);
  if (call.has_input(2) && !ir::agree(call.input(2).extent(0), log_probabilities.extent(1)))
    fail("there must be a weight for each class");
  Term loss = select(counts, -picked * weights, 0);
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") loss = loss.reduce_all(ScalarOp::Add);
  if (reduction == "mean") loss = loss / weights.reduce_all(ScalarOp::Add);
  return loss.to(call.input(0).element());
}

Term negative_log_likelihood(const Call& call) { return loss_of(call, call.input(0).widened()); }

Terms softmax_cross_entropy(const Call& call) {
  const Term scores = call.input(0), logarithms = log_softmax(scores.widened(), {scores.axis(1)});
  return {loss_of(call, logarithms), logarithms.to(scores.element())};
}

}  // namespace

OpTable loss_ops() {
  return {
      {"NegativeLogLikelihoodLoss", {3, "ignore_index reduction"}, negative_log_likelihood},
      {"SoftmaxCrossEntropyLoss", {3, "ignore_index reduction"}, softmax_cross_entropy},
  };
}

}  // namespace isoform::formats::onnx
