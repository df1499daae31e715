// Random ops. Each element is a function of the seed, the call, the node and its own position.

#include <bit>
#include <numbers>

#include "formats/indexing.h"
#include "formats/onnx/call.h"
#include "formats/onnx/import.h"
#include "formats/random_bits.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

using enum ElementType;

/// Four ui32 for each element.
Terms random_words(const Call& call, const Affines& shape) {
  const Term noise = call.importer.noise();
  Term key = noise.at(0, 0);
  if (call.has("seed")) {
    const NodeAttribute& seed = call.attribute("seed");  // Dropout's is an integer.
    key = key.like_integer(seed.reals.empty() ? call.integer("seed")
                                              : std::bit_cast<int64_t>(call.real("seed", 0)));
  }
  for (const Term number : call.importer.next_draw()) {
    const Terms mixed = threefry(key, number);
    key = double_word(mixed[0], mixed[1]);
  }
  const Term positions = shape.empty() ? key.scalar(0) : positions_in(key, shape).to(U64);
  return philox(key, positions, noise.at(0, 1));
}

/// In [0, 1), with all the digits of f64, or else of f32.
Term fraction(Term low, Term high, ElementType type) {
  return type == F64 ? (double_word(low, high) >> 11).as(I64).to(F64) * 0x1p-53
                     : (high >> 8).as(I32).to(F32) * 0x1p-24;
}

Term uniform(const Call& call, const Affines& shape, ElementType type) {
  const Terms words = random_words(call, shape);
  return fraction(words[0], words[1], type);
}

ElementType type_or(const Call& call, ElementType fallback) {
  return call.has("dtype") ? element_type(call.integer("dtype")) : fallback;
}

Term uniform_between(const Call& call, const Affines& shape, ElementType type) {
  const double low = call.real("low", 0), high = call.real("high", 1);
  const Term drawn = (uniform(call, shape, type) * (high - low) + low).to(type);
  return select(drawn == high, low, drawn);  // Rounding may reach the end, which is left out.
}

/// Box and Muller's transform.
Term normal(const Call& call, const Affines& shape, ElementType type) {
  const Terms words = random_words(call, shape);
  const Term radius = sqrt(log(1 - fraction(words[0], words[1], type)) * -2);
  const Term angle = (fraction(words[2], words[3], type) - 0.5) * (2 * std::numbers::pi);
  return (radius * angle.apply(ScalarOp::Cosine) * call.real("scale", 1) + call.real("mean", 0))
      .to(type);
}

using Distribution = Term (*)(const Call&, const Affines&, ElementType);

template <Distribution draw>
Term of_shape(const Call& call) {
  call.require("shape");
  return draw(call, ir::to_affines(call.integers("shape", {})), type_or(call, F32));
}

template <Distribution draw>
Term like_input(const Call& call) {
  return draw(call, call.input(0).extents(), type_or(call, call.input(0).element()));
}

Term bernoulli(const Call& call) {
  const Term p = call.input(0).widened();
  return (uniform(call, p.extents(), p.element()) < p).to(type_or(call, call.input(0).element()));
}

Term multinomial(const Call& call) {
  const Term logits = call.input(0, 2).to(F64);
  const Term totals =
      running_total(exp(logits - logits.reduce({1}, ScalarOp::Maximum).unsqueeze(1)), 1);
  const Term whole = totals.at(1, totals.extent(1) - 1).unsqueeze(1);
  const Term draws = uniform(call, {logits.extent(0), call.integer("sample_size", 1)}, F64) * whole;
  return (totals.unsqueeze(1) <= draws.unsqueeze(2))
      .to(I64)
      .reduce({2}, ScalarOp::Add)
      .to(type_or(call, I32));
}

Terms dropout(const Call& call) {
  const Term x = call.input(0);
  const auto is_zero = [&](size_t k) {
    const auto known = call.input(k).literal();
    return known && known->is_splat() && known->at(0).to_float() == 0;
  };
  if (!call.has_input(2) || is_zero(2) || (call.has_input(1) && is_zero(1)))
    return {x, x.like(ir::Scalar::of_int(call.opset() < 10 ? x.element() : I1, 1))};
  const Term real = x.widened();
  const Term ratio = select(
      call.input(2).reshape({}),
      call.has_input(1) ? call.input(1).reshape({}).to(real.element()) : real.scalar(0.5), 0);
  call.require_at_run_time((ratio >= 0) & (ratio < 1),
                           "the ratio must be at least 0, and less than 1");
  const Term stays = uniform(call, x.extents(), real.element()) >= ratio;
  return {select(stays, real / (1 - ratio), 0).to(x.element()), stays};
}

}  // namespace

OpTable random_ops() {
  return {
      {"Bernoulli", {1, "dtype seed"}, bernoulli},
      {"Dropout", {3, "ratio seed"}, dropout},
      {"Multinomial", {1, "dtype sample_size seed"}, multinomial},
      {"RandomNormal", {0, "dtype mean scale seed shape"}, of_shape<normal>},
      {"RandomNormalLike", {1, "dtype mean scale seed"}, like_input<normal>},
      {"RandomUniform", {0, "dtype high low seed shape"}, of_shape<uniform_between>},
      {"RandomUniformLike", {1, "dtype high low seed"}, like_input<uniform_between>},
  };
}

}  // namespace isoform::formats::onnx
