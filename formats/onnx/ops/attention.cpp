// Attention and rotary embeddings.

#include <algorithm>
#include <cmath>

#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// The positions of the inputs.
enum AttentionInput { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

/// [batch, sequence, heads * size] as [batch, sequence, heads, size].
Term split_heads(Term x, int64_t heads) {
  if (heads < 1 || x.size(2) % heads != 0) fail("{} does not have {} heads", x.type().str(), heads);
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads});
}

Term merge_heads(Term x) { return x.reshape({x.size(0), x.size(1), ir::product(x.sizes(2, 4))}); }

/// Adds the masks to scores of shape [batch, heads, queries, keys].
Term mask_scores(const Call& call, Term scores) {
  const int64_t queries = scores.size(2), keys = scores.size(3);
  const auto bias = [&](Term allowed) { return select(allowed, scores.scalar(0), -kInfinity); };
  const auto add = [&](Term term) { scores = scores + term.broadcast_to(scores.shape()); };
  if (call.has_input(kMask)) {
    Term mask = call.input(kMask);
    mask = mask.element() == ElementType::I1 ? bias(mask) : mask.to(scores.element());
    // From opset 24 a short mask hides the keys beyond it; before, it could only broadcast.
    if (call.opset() >= 24 && mask.size(-1) < keys) {
      mask = mask.pad(-1, 0, keys - mask.size(-1), mask.scalar(-kInfinity));
    }
    add(mask);
  }
  if (call.flag("is_causal")) {
    const int64_t past = call.has_input(kPastKey) ? call.input(kPastKey).size(2) : 0;
    add(bias(scores.iota({queries, keys}, 1) <= scores.iota({queries, keys}, 0) + past));
  }
  if (call.has_input(kKeyCounts)) {
    add(bias(scores.iota({keys}, 0) < call.input(kKeyCounts).reshape({scores.size(0), 1, 1, 1})));
  }
  return scores;
}

/// The product of each head of `a` with one of `b`. Neighbouring heads of `a` may share a head of
/// `b`, which is not copied for them.
Term multiply_heads(Term a, Term b, const Ints& b_labels) {
  const int64_t batch = a.size(0), heads = a.size(1), queries = a.size(2), shared = b.size(1);
  if (shared == 0 || heads % shared != 0) {
    fail("{} query heads cannot share {} key heads", heads, shared);
  }
  const Term rows = a.reshape({batch, shared, heads / shared * queries, a.size(3)});
  const Term y = dot(rows, {0, 1, 2, -1}, b.to(a.element()), b_labels);
  return y.reshape({batch, heads, queries, y.size(3)});
}

Terms attention(const Call& call) {
  const ElementType element = call.input(kQuery).element();
  const bool heads_are_merged = call.input(kQuery).rank() == 3;
  const auto by_head = [&](size_t k, std::string_view heads) {
    if (!heads_are_merged) return call.input(k, 4);
    return split_heads(call.input(k, 3), call.integer(heads)).move_axis(2, 1);
  };
  const auto after_past = [&](size_t k, Term x) {
    return call.has_input(k) ? concatenate({call.input(k, 4), x}, 2) : x;
  };
  const Term q = by_head(kQuery, "q_num_heads");
  const Term k = after_past(kPastKey, by_head(kKey, "kv_num_heads"));
  const Term v = after_past(kPastValue, by_head(kValue, "kv_num_heads"));

  const double scale = call.has("scale") ? call.real("scale", 1) : 1 / std::sqrt(q.size(3));
  const double cap = call.real("softcap", 0);
  const Term scores = multiply_heads(q.widened(), k, {0, 1, 3, -1}) * scale;
  const Term masked = mask_scores(call, scores);
  // A hidden key stays hidden: capped to -cap, it would get a share of the weight.
  const Term capped =
      cap > 0 ? select(masked == -kInfinity, masked, tanh(masked / cap) * cap) : masked;
  const ElementType precision =
      std::max(capped.element(), element_type(call.integer("softmax_precision", 1)));
  const Term weights = softmax(capped.to(precision), {3}).to(capped.element());
  Term y = multiply_heads(weights, v, {0, 1, -1, 3}).to(element);
  if (heads_are_merged) y = merge_heads(y.move_axis(1, 2));

  const Terms stages{scores, masked, capped, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail("qk_matmul_output_mode {} is unknown", stage);
  return {y, k, v, stages[stage].to(element)};
}

Term rotary_embedding(const Call& call) {
  const Term given = call.input(0);
  const bool heads_are_merged = given.rank() == 3;
  const Term x =
      heads_are_merged ? split_heads(given, call.integer("num_heads")) : call.input(0, 4);
  const int64_t wanted = call.integer("rotary_embedding_dim", 0);
  const int64_t width = wanted == 0 ? x.size(3) : wanted, half = width / 2;
  if (width < 0 || width > x.size(3) || width % 2 != 0) {
    fail("cannot rotate {} of {} elements in pairs", width, x.size(3));
  }
  const bool interleaved = call.flag("interleaved");
  const Term a = (interleaved ? x.slice(3, 0, width, 2) : x.slice(3, 0, half)).widened();
  const Term b = (interleaved ? x.slice(3, 1, width, 2) : x.slice(3, half, width)).widened();
  const auto table = [&](size_t k) {
    const Term rows = call.has_input(3) ? call.input(k, 2).gather(call.input(3), 0) : call.input(k);
    return rows.widened().spread(a, {heads_are_merged ? 2 : 1});
  };
  const Term cosine = table(1), sine = table(2);
  const Term real = cosine * a - sine * b, imaginary = sine * a + cosine * b;
  const Ints column = ir::join(a.shape(), {1});
  const Term rotated = interleaved
                           ? concatenate({real.reshape(column), imaginary.reshape(column)}, 4)
                                 .reshape(ir::join(x.sizes(0, 3), {width}))
                           : concatenate({real, imaginary}, 3);
  return concatenate({rotated.to(x.element()), x.slice(3, width, x.size(3))}, 3)
      .reshape(given.shape());
}

}  // namespace

OpTable attention_ops() {
  return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}};
}

}  // namespace isoform::formats::onnx
