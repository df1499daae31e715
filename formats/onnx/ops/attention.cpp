// Attention and rotary embeddings.

#include "formats/onnx/ops/attention.h"

#include <algorithm>
#include <cmath>

#include <span>
#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// The positions of the inputs.
enum AttentionInput { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

/// What is added to scores of shape [batch, heads, queries, keys], to each of which it broadcasts.
Terms score_biases(const Call& call, Term scores) {
  const Affine batch = scores.extent(0), queries = scores.extent(2), keys = scores.extent(3);
  Terms biases;
  const auto allow = [&](Term seen) {
    biases.push_back(select(seen, scores.scalar(0), -kInfinity));
  };
  if (call.has_input(kMask)) {
    const Term given = call.input(kMask);
    given.element() == ElementType::I1 ? allow(given)
                                       : biases.push_back(given.to(scores.element()));
    // A short mask hides the keys beyond it. Before opset 24, one of size 1 broadcasts.
    const Affine size = given.rank() > 0 ? given.extent(-1) : keys;
    const bool broadcasts = call.opset() < 24 && size == 1;
    if (!broadcasts && !ir::agree(size, keys) && ir::decide(below(size, keys)) &&
        (call.opset() >= 24 || ir::decide(below(1, size)))) {
      biases[0] = biases[0].pad(-1, 0, keys - size, scores.scalar(-kInfinity));
    }
  }
  // Queries stand at the end of the keys that are in a cache.
  const Term key = scores.iota({queries, keys}, 1);
  Term query = scores.iota({queries, keys}, 0);
  if (call.has_input(kPastKey)) query = query + query.number(call.input(kPastKey).extent(2));
  if (call.has_input(kKeyCounts)) {
    if (call.has_input(kPastKey)) fail("nonpad_kv_seqlen cannot be given with past_key");
    const Term counts = call.input(kKeyCounts).reshape({batch, 1, 1, 1});
    query = query + (counts - counts.number(queries));
    allow(scores.iota({keys}, 0) < counts);
  }
  if (call.flag("is_causal")) allow(key <= query);
  for (const std::string_view side : {"left_window_size", "right_window_size"}) {
    const int64_t reach = call.integer(side, -1);
    if (reach < -1) fail("{} is {}, but must be -1 or more", side, reach);
    const Term distance = side.starts_with("left") ? query - key : key - query;
    if (reach >= 0) allow(distance <= distance.like_integer(reach));
  }
  return biases;
}

/// Zeros the rows of `x` whose queries see no key, and so have a softmax of NaN.
Term without_blind_rows(const Call& call, Term x, const Terms& biases) {
  const bool sees_first_key = biases.size() == size_t{call.flag("is_causal")};
  if (sees_first_key) return x;
  Term total = biases[0];
  for (const Term bias : std::span(biases).subspan(1)) total = total + bias;
  if (total.rank() == 0) total = total.reshape({1});
  const Affines row = ir::join(total.extents(0, total.rank() - 1), {1});
  const Term best = total.reduce({total.rank() - 1}, ScalarOp::Maximum).reshape(row);
  return select(best == -kInfinity, 0, x);
}

Terms attention(const Call& call) {
  const ElementType element = call.input(kQuery).element();
  const bool heads_are_merged = call.input(kQuery).rank() == 3;
  const auto by_head = [&](size_t k, std::string_view heads) {
    if (heads_are_merged) return split_heads(call.input(k, 3), call.integer(heads)).move_axis(2, 1);
    const Term x = call.input(k, 4);
    if (call.integer(heads, x.size(1)) != x.size(1))
      fail("{} is not that of {}", heads, x.type().str());
    return x;
  };
  const auto after_past = [&](size_t k, Term x) {
    return call.has_input(k) ? concatenate({call.input(k, 4), x}, 2) : x;
  };
  const Term q = by_head(kQuery, "q_num_heads");
  const Term k = after_past(kPastKey, by_head(kKey, "kv_num_heads"));
  const Term v = after_past(kPastValue, by_head(kValue, "kv_num_heads"));

  const double scale = call.has("scale") ? call.real("scale", 1) : 1 / std::sqrt(q.size(3));
  const double cap = call.real("softcap", 0);
  const Term scores = multiply_heads(q.widened(), k, true) * scale;
  const Term capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Terms biases = score_biases(call, scores);
  Term masked = capped;
  for (const Term bias : biases) masked = masked + bias.broadcast_to(scores.extents());
  const ElementType asked = element_type(call.integer("softmax_precision", 1));
  const bool widens = ir::is_float(asked) && ir::bit_width(asked) > ir::bit_width(masked.element());
  const ElementType precision = widens ? asked : masked.element();
  const Term weights = softmax(masked.to(precision), {3}).to(masked.element());
  Term y = without_blind_rows(call, multiply_heads(weights, v, false), biases).to(element);
  if (heads_are_merged) y = y.move_axis(1, 2).merge(2);

  const Terms stages{scores, capped, masked, without_blind_rows(call, weights, biases)};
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
  if (call.has_input(3)) {
    const Affine count = call.input(1, 2).extent(0);
    call.require_at_run_time(
        (call.input(3) >= 0) & (call.input(3) < call.input(3).number(count)),
        count.is_open() ? "a position is out of range for its table"
                        : fmt::format("a position is out of range for a table of {}", count.str()));
  }
  const auto table = [&](size_t k) {
    const Term rows = call.has_input(3) ? call.input(k, 2).gather(call.input(3), 0) : call.input(k);
    return rows.widened().spread(a, {heads_are_merged ? 2 : 1});
  };
  const Term cosine = table(1), sine = table(2);
  const Term real = cosine * a - sine * b, imaginary = sine * a + cosine * b;
  const Affines column = ir::join(a.extents(), {1});
  const Term rotated = interleaved
                           ? concatenate({real.reshape(column), imaginary.reshape(column)}, 4)
                                 .reshape(ir::join(x.extents(0, 3), {width}))
                           : concatenate({real, imaginary}, 3);
  return concatenate({rotated.to(x.element()), x.slice(3, width, x.size(3))}, 3)
      .reshape(given.extents());
}

}  // namespace

Term split_heads(Term x, int64_t heads) {
  if (heads < 1 || x.size(2) % heads != 0) fail("{} does not have {} heads", x.type().str(), heads);
  return x.split(2, heads, x.size(2) / heads);
}

Term multiply_heads(Term a, Term b, bool sums_last_axis) {
  const int64_t heads = a.size(1), shared = b.size(1);
  if (shared == 0 || heads % shared != 0)
    fail("{} query heads cannot share {} key heads", heads, shared);
  b = b.to(a.element());
  if (shared == heads)
    return dot(a, {0, 1, 2, -1}, b, sums_last_axis ? Ints{0, 1, 3, -1} : Ints{0, 1, -1, 3});
  return dot(a.split(1, shared, heads / shared), {0, 1, 2, 3, -1}, b,
             sums_last_axis ? Ints{0, 1, 4, -1} : Ints{0, 1, -1, 4})
      .merge(1);
}

OpTable attention_ops() {
  return {{"Attention",
           {7,
            "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
            "right_window_size scale softcap softmax_precision"},
           attention},
          {"RotaryEmbedding", {4, "interleaved num_heads rotary_embedding_dim"}, rotary_embedding}};
}

}  // namespace isoform::formats::onnx
