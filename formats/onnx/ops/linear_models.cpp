// The numeric ops of ai.onnx.ml that linear pipelines are made of.

#include <cmath>
#include <numbers>

#include "formats/formulas.h"
#include "formats/indexing.h"
#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

using enum ElementType;

Term reals(const Call& call, std::string_view name, ElementType type = F32) {
  const std::vector<double> values = call.reals(name);
  ir::Tensor tensor(ir::Type{type, {std::ssize(values)}});
  for (size_t k = 0; k < values.size(); ++k) tensor.set(k, ir::Scalar::of_float(type, values[k]));
  return {call.builder, call.builder.constant(tensor)};
}

/// A list with one entry, or one for each feature.
Term per_feature(Term list, Term x) { return list.broadcast_to(x.extents()); }

Term as_rows(Term x) {
  if (x.rank() != 1 && x.rank() != 2)
    fail("the input is {}, but must have rank 1 or 2", x.type().str());
  return x.rank() == 1 ? x.unsqueeze(0) : x;
}

/// Integers and doubles are computed in f64, and rounded once.
Term real_input(const Call& call) {
  return call.input(0).to(call.input(0).element() == F32 ? F32 : F64);
}

Term scaler(const Call& call) {
  Term x = real_input(call);
  if (call.has("offset")) x = x - per_feature(reals(call, "offset", x.element()), x);
  if (call.has("scale")) x = x * per_feature(reals(call, "scale", x.element()), x);
  return x.to(F32);
}

Term scores_of(const Call& call, int64_t columns) {
  const Term x = as_rows(real_input(call)), weights = reals(call, "coefficients", x.element());
  if (columns < 1 || !ir::agree(x.extent(1) * columns, weights.count()))
    fail("{} coefficients do not fit {} results for the input {}", weights.count(), columns,
         x.type().str());
  const Term scores =
      dot(x, {0, -1}, weights.reshape({columns, weights.count() / columns}), {1, -1});
  return call.reals("intercepts").empty()
             ? scores
             : scores + reals(call, "intercepts", x.element()).reshape({columns});
}

Term transformed(const Call& call, Term scores) {
  const std::string_view how =
      call.choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"});
  if (how == "LOGISTIC") scores = logistic(scores);
  if (how == "SOFTMAX") scores = softmax(scores, {1});
  if (how == "SOFTMAX_ZERO")
    scores = select(scores == 0, 0, softmax(select(scores == 0, -kInfinity, scores), {1}));
  if (how == "PROBIT") scores = special_function("erf_inv")(scores * 2 - 1) * std::numbers::sqrt2;
  return scores.to(F32);
}

Term linear_regressor(const Call& call) {
  return transformed(call, scores_of(call, call.integer("targets", 1)));
}

Terms linear_classifier(const Call& call) {
  const Ints labels = call.integers("classlabels_ints", {});
  const Term scores = scores_of(call, std::ssize(labels));
  const Term best = first_position(scores == scores.reduce({1}, ScalarOp::Maximum).unsqueeze(1), 1);
  return {scores.indices(labels).gather(best, 0), transformed(call, scores)};
}

Term normalizer(const Call& call) {
  const Term x = as_rows(real_input(call));
  const std::string_view how = call.choice("norm", {"MAX", "L1", "L2"});
  const Term norm = how == "MAX"  ? x.reduce({1}, ScalarOp::Maximum)
                    : how == "L1" ? abs(x).reduce({1}, ScalarOp::Add)
                                  : sqrt(square(x).reduce({1}, ScalarOp::Add));
  return (x / select(norm == 0, 1, norm).unsqueeze(1)).to(F32).reshape(call.input(0).extents());
}

Term binarizer(const Call& call) {
  return (real_input(call) > call.real("threshold", 0)).to(call.input(0).element());
}

Term imputer(const Call& call) {
  const Term x = call.input(0);
  if (!ir::is_float(x.element())) {
    const Term values = x.indices(call.attribute("imputed_value_int64s").integers).to(x.element());
    return select(x.to(I64) == x.indices({call.integer("replaced_value_int64", 0)}).reshape({}),
                  per_feature(values, x), x);
  }
  const double replaced = call.real("replaced_value_float", 0);
  return select(std::isnan(replaced) ? is_nan(x) : x == replaced,
                per_feature(reals(call, "imputed_value_floats", x.element()), x), x);
}

Term feature_extractor(const Call& call) {
  const Term x = call.input(0), positions = call.input(1).flatten();
  call.require_at_run_time(positions >= 0, "an index is negative");
  return call.as("Gather", {x.rank() == 1 ? x.unsqueeze(0) : x, positions}, {{"axis", {-1}}})[0];
}

Term feature_vectorizer(const Call& call) {
  const Ints widths = call.attribute("inputdimensions").integers;
  Terms parts = call.inputs();
  if (widths.size() != parts.size()) fail("'inputdimensions' must have {} entries", parts.size());
  for (size_t k = 0; k < parts.size(); ++k) {
    const Term rows = as_rows(parts[k]).to(F32);
    parts[k] = rows.pad(1, 0, widths[k] - rows.extent(1), rows.scalar(0));
  }
  return concatenate(parts, 1);
}

Term one_hot_encoder(const Call& call) {
  const Term x = call.input(0).to(I64),
             is_hot = x.unsqueeze(-1) == x.indices(call.attribute("cats_int64s").integers);
  if (!call.flag("zeros", true))
    call.require_at_run_time(is_hot.reduce({x.rank()}, ScalarOp::Or), "a category is unknown");
  return is_hot.to(F32);
}

}  // namespace

OpTable linear_model_ops() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", {2}, feature_extractor},
      {"ai.onnx.ml.Binarizer", {1, "threshold"}, binarizer},
      {"ai.onnx.ml.FeatureVectorizer", {kAnyNumber, "inputdimensions"}, feature_vectorizer},
      {"ai.onnx.ml.Imputer",
       {1, "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
       imputer},
      {"ai.onnx.ml.LinearClassifier",
       {1, "classlabels_ints coefficients intercepts multi_class post_transform"},
       linear_classifier},
      {"ai.onnx.ml.LinearRegressor",
       {1, "coefficients intercepts post_transform targets"},
       linear_regressor},
      {"ai.onnx.ml.Normalizer", {1, "norm"}, normalizer},
      {"ai.onnx.ml.OneHotEncoder", {1, "cats_int64s zeros"}, one_hot_encoder},
      {"ai.onnx.ml.Scaler", {1, "offset scale"}, scaler},
  };
}

}  // namespace isoform::formats::onnx
