// ONNX Runtime's attention ops. Heads are [batch, heads, sequence, size] throughout.

#include <cmath>

#include "formats/einsum.h"
#include "formats/onnx/call.h"
#include "formats/onnx/import.h"
#include "formats/onnx/ops/attention.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

using enum ElementType;

Term heads_of(Term x, int64_t heads) { return split_heads(x, heads).move_axis(2, 1); }
Term merged(Term heads) { return heads.move_axis(1, 2).merge(2); }

void refuse_inputs(const Call& call, std::initializer_list<size_t> positions) {
  for (const size_t k : positions) {
    if (call.has_input(k)) fail("input {} ('{}') is not supported", k, call.node.inputs[k]);
  }
}

Term scaled_scores(const Call& call, Term q, Term k) {
  const double given = call.real("scale", 0);
  return multiply_heads(q.widened(), k, true) * (given != 0 ? given : 1 / std::sqrt(q.size(3)));
}

Term plus_bias(const Call& call, Term scores, size_t k) {
  return call.has_input(k) ? scores + call.input(k, 4).widened().broadcast_to(scores.extents())
                           : scores;
}

/// From lengths, from ends and starts, or from a flag for each key or each score.
Term is_seen(Term mask, Term scores) {
  const Affine batch = scores.extent(0);
  if (mask.rank() == 2) return (mask > 0).broadcast({batch, 1, 1, scores.extent(3)}, {0, 3});
  if (mask.rank() == 3) return (mask > 0).unsqueeze(1);
  if (mask.rank() != 1 ||
      (!ir::decide(equal(mask.extent(0), batch)) && !ir::agree(mask.extent(0), batch * 2)))
    fail("a mask that is {} is not supported", mask.type().str());
  const Term key = scores.iota({scores.extent(3)}, 0);
  const auto bound = [&](const Affine& first) {
    return mask.slice(0, first, first + batch).to(I64).reshape({batch, 1, 1, 1});
  };
  return mask.extent(0) == batch ? key < bound(0) : (key < bound(0)) & (key >= bound(batch));
}

/// The weights of Attention and MultiHeadAttention. The last keys are the queries' own.
Term masked_weights(const Call& call, Term q, Term k, size_t mask, size_t bias,
                    const Affine& past) {
  Term scores = plus_bias(call, scaled_scores(call, q, k), bias);
  if (call.has_input(mask))
    scores = scores + select(is_seen(call.input(mask), scores), scores.scalar(0),
                             call.real("mask_filter_value", -10000))
                          .broadcast_to(scores.extents());
  if (call.flag("unidirectional") && q.extent(2) != 1) {
    const Term key = q.iota(scores.extents(2, 4), 1), query = q.iota(scores.extents(2, 4), 0);
    scores = scores + select(key <= query + query.number(past), scores.scalar(0), -kInfinity);
  }
  return softmax(scores, {3});
}

/// From the three projections side by side.
Terms attend_to_projections(const Call& call,
                            const std::function<Term(int64_t, int64_t)>& projection, size_t mask,
                            size_t past, size_t bias) {
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) {
    if (call.flag(name)) fail("{} is not supported", name);
  }
  const int64_t width = call.input(1, 2).size(1), heads = call.integer("num_heads");
  const Ints sizes = call.integers("qkv_hidden_sizes", Ints(3, width / 3));
  if (sizes.size() != 3 || sizes[0] != sizes[1] || sizes[0] < 1 || sizes[0] > width ||
      sizes[2] != width - 2 * sizes[0])
    fail("the weights {} are not those of queries, keys and values", call.input(1).type().str());
  const auto part = [&](int k) {
    return heads_of(projection(k * sizes[0], k * sizes[0] + sizes[k]), heads);
  };
  const auto after_past = [&](int k) {
    return call.has_input(past)
               ? concatenate({call.input(past, 5).widened().at(0, k - 1), part(k)}, 2)
               : part(k);
  };
  const Term q = part(0), k = after_past(1), v = after_past(2);
  const Term y = merged(
      multiply_heads(masked_weights(call, q, k, mask, bias, k.extent(2) - q.extent(2)), v, false));
  return call.wants_output(1) ? Terms{y, stack({k, v}, 0)} : Terms{y};
}

Terms in_type(Terms terms, ElementType type) {
  for (Term& term : terms) term = term.to(type);
  return terms;
}

Terms projecting_attention(const Call& call) {
  const auto projection = [&](int64_t begin, int64_t end) {
    const Term y = matmul(call.input(0, 3).widened(), call.input(1).slice(1, begin, end).widened());
    return call.has_input(2) ? y + call.input(2, 1).slice(0, begin, end).widened() : y;
  };
  return in_type(attend_to_projections(call, projection, 3, 4, 5), call.input(0).element());
}

Terms quantized_attention(const Call& call) {
  const auto projection = [&](int64_t begin, int64_t end) {
    const auto columns = [&](size_t k) -> std::optional<Term> {
      return call.has_input(k) && call.input(k).count() > 1 ? call.input(k).slice(-1, begin, end)
                                                            : call.optional_input(k);
    };
    return call
        .as("com.microsoft.MatMulIntegerToFloat",
            {call.input(0, 3), columns(1), call.input(3), columns(4), call.optional_input(6),
             columns(7), columns(2)})[0]
        .widened();
  };
  return in_type(attend_to_projections(call, projection, 5, 8, kAnyNumber),
                 call.input(2).element());
}

Terms multi_head_attention(const Call& call) {
  enum Input { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue };
  const int64_t heads = call.integer("num_heads"), width = call.input(kQuery, 3).size(2);
  const auto part = [&](size_t k) {
    if (call.input(k).rank() == 4) return call.input(k).widened();  // Projected in an earlier call.
    const Term x = call.input(k, 3).widened();
    const auto first = static_cast<int64_t>(k) * width;
    return heads_of(call.has_input(kBias)
                        ? x + call.input(kBias, 1).slice(0, first, first + x.size(2)).widened()
                        : x,
                    heads);
  };
  const ElementType element = call.input(kQuery).element();
  const auto after_past = [&](size_t k, size_t past) {
    return call.has_input(past) ? concatenate({call.input(past, 4), part(k).to(element)}, 2)
                                : part(k);
  };
  const Term k = after_past(kKey, kPastKey), v = after_past(kValue, kPastValue);
  const Term weights =
      masked_weights(call, part(kQuery), k, kMask, kScoreBias, k.extent(2) - part(kKey).extent(2));
  return in_type({merged(multiply_heads(weights, v, false)), k, v}, element);
}

/// Rotates [batch, sequence, heads * size] or heads, as far as the tables reach.
Term rotated(const Call& call, Term x, int64_t heads, Term positions, size_t tables,
             bool is_interleaved) {
  const Term cosines = call.input(tables, 2);
  const Affines rows{x.extent(0), x.extent(x.rank() - 2)};
  return call.as("RotaryEmbedding",
                 {x, cosines, call.input(tables + 1, 2), positions.to(I64).broadcast_to(rows)},
                 {{"num_heads", {heads}},
                  {"interleaved", {is_interleaved}},
                  {"rotary_embedding_dim", {2 * cosines.size(1)}}})[0];
}

Term rotary_by_position(const Call& call) {
  if (call.flag("is_packed_batching")) fail("is_packed_batching is not supported");
  if (call.real("scale", 1) != 1) fail("a scale is not supported");
  const Term x = call.input(0), given = call.input(1);
  const int64_t width = 2 * call.input(2, 2).size(1),
                asked = call.integer("rotary_embedding_dim", 0);
  if (width == 0 || (asked != 0 && asked != width))
    fail("rotary_embedding_dim is {}, but the tables rotate {}", asked, width);
  const Term positions =
      given.rank() == 2 ? given : x.iota({x.extent(-2)}, 0) + given.reshape({}).to(I64);
  return rotated(call, x, call.flag("num_heads") ? call.integer("num_heads") : x.size(-1) / width,
                 positions, 2, call.flag("interleaved"));
}

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Call& call)
      : call_(call),
        heads_(call.integer("num_heads")),
        shared_(call.integer("kv_num_heads")),
        x_(call.input(kQuery, 3)),
        new_(x_.extent(1)),
        room_(call.has_input(kPastKey) ? call.input(kPastKey, 4).extent(2) : 0),
        total_(call.amount(kTotal)),
        lengths_(call.input(kLengths).reshape({x_.extent(0)}).to(I64) + 1),
        old_(lengths_) {
    refuse_inputs(call, {kKeyScale, kValueScale});
    for (const std::string_view name : {"k_quant_type", "v_quant_type"})
      call.choice(name, {"NONE"});
    for (const std::string_view name : {"qk_output", "sliding_window_cache"}) {
      if (call.flag(name)) fail("{} is not supported", name);
    }
    if (heads_ < 1 || shared_ < 1 || shared_ > heads_ || heads_ > x_.size(2))
      fail("{} and {} heads do not fit {}", heads_, shared_, x_.type().str());
    is_dense_ = ir::decide(equal(total_, room_ + new_)) && has_no_padding();
    if (is_dense_) {
      old_ = lengths_.number(room_).reshape({1});
      return;
    }
    // A first prompt may be padded at its end.
    old_ = select(lengths_.number(total_ - new_) == 0, 0, lengths_ - lengths_.number(new_));
    call.require_at_run_time((lengths_ >= 1) & (lengths_ <= lengths_.number(total_)) & (old_ >= 0) &
                                 (old_ <= old_.number(room_)),
                             "seqlens_k does not fit the cache and total_sequence_length");
  }

  Terms results() const {
    const Term q = positioned(projection(kQuery), heads_, kQueryNorm);
    const Term k = cache(kPastKey, positioned(projection(kKey), shared_, kKeyNorm));
    const Term v = cache(kPastValue, heads_of(projection(kValue), shared_));
    const Term y = multiply_heads(weights(scaled_scores(call_, q, k.slice(2, 0, total_))),
                                  v.slice(2, 0, total_), false);
    return {merged(y).to(x_.element()), k, v};
  }

 private:
  enum Input {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLengths,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm
  };

  /// The cache then only grows at its end, which is worth a stage to find out.
  bool has_no_padding() const {
    if (!call_.importer.may_wait_for_speed()) return false;
    const Term is_full = (lengths_ == lengths_.number(total_)).reduce_all(ScalarOp::And);
    const Term known = call_.importer.settled(
        {call_.node.inputs[kLengths], "all are " + call_.node.inputs[kTotal]}, {is_full})[0];
    return call_.sizes.numbers(known.value()).value().at(0).bits != 0;
  }

  Term projection(Input k) const {
    if (call_.has_input(kKey)) return call_.input(k, 3);
    const Term all = split_heads(x_, heads_ + 2 * shared_);
    const int64_t first = k == kQuery ? 0 : heads_ + (k - kKey) * shared_;
    return all.slice(2, first, first + (k == kQuery ? heads_ : shared_)).merge(2);
  }

  Term positioned(Term x, int64_t heads, Input norm) const {
    if (call_.has_input(norm)) {
      const Term wide = split_heads(x, heads).widened();
      const double epsilon = call_.real(norm == kQueryNorm ? "q_norm_epsilon" : "k_norm_epsilon",
                                        call_.real("qk_norm_epsilon", 1e-6f));
      const Term inverse =
          1 / sqrt(square(wide).reduce({3}, ScalarOp::Add) / wide.size(3) + epsilon);
      x = (wide * inverse.unsqueeze(3) * call_.input(norm, 1).widened()).merge(2).to(x.element());
    }
    if (!call_.flag("do_rotary")) return heads_of(x, heads);
    const Term positions = call_.has_input(kPositions) ? call_.input(kPositions, 2)
                                                       : old_.unsqueeze(1) + x.iota({new_}, 0);
    return heads_of(rotated(call_, x, heads, positions, kCosines, call_.flag("rotary_interleaved")),
                    heads);
  }

  /// Each sequence's old rows, its new ones, and then zeros.
  Term cache(Input past, Term fresh) const {
    const Term both = call_.has_input(past) ? concatenate({call_.input(past, 4), fresh}, 2) : fresh;
    if (is_dense_) return both;
    const Affines shape{both.extent(0), shared_, ir::settled(max(total_, room_)), both.extent(3)};
    const Term row = both.iota(shape, 2), old = old_.broadcast(shape, {0});
    const Term source = minimum(select(row < old, row, row - old + row.number(room_)),
                                row.number(room_ + new_ - 1));
    return select(row < old + row.number(new_),
                  call_.as("GatherElements", {both, source}, {{"axis", {2}}})[0], 0);
  }

  Term weights(Term scores) const {
    if (const double cap = call_.real("softcap", 0); cap > 0) scores = tanh(scores / cap) * cap;
    scores = plus_bias(call_, scores, kBias);
    const Affines square = scores.extents(2, 4);
    const auto each = [](Term t) { return t.reshape({t.extent(0), 1, 1, 1}); };
    const Term key = scores.iota(square, 1), row = scores.iota(square, 0);
    // A query in the padding of a prompt sees what the last real one does.
    const Term query =
        is_dense_ ? row + key.number(room_) : minimum(row + each(old_), each(lengths_) - 1);
    const int64_t window = call_.integer("local_window_size", -1);
    const bool is_causal = call_.flag("causal", true);
    if (!is_causal && window != -1) fail("local_window_size needs causal attention");
    Term sees = is_causal ? key <= query : key < each(lengths_);
    if (window > 0) sees = sees & (query - key < key.like_integer(window));
    if (!is_causal || new_ != 1 || !is_dense_ || window > 0)
      scores = scores + select(sees, scores.scalar(0), -kInfinity);
    if (!call_.has_input(kSinks) && call_.integer("smooth_softmax", 0) != 1)
      return softmax(scores, {3});
    // A sink is one more score, which has no value.
    const Term sink = call_.has_input(kSinks)
                          ? call_.input(kSinks, 1).widened().reshape({heads_, 1, 1})
                          : scores.scalar(0);
    const Term largest = maximum(scores.reduce({3}, ScalarOp::Maximum).unsqueeze(3), sink),
               shares = exp(scores - largest);
    return shares / (shares.reduce({3}, ScalarOp::Add).unsqueeze(3) + exp(sink - largest));
  }

  const Call& call_;
  int64_t heads_, shared_;
  Term x_;
  Affine new_, room_,
      total_;  ///< The rows that are given, that the past has room for, and that are attended to.
  Term lengths_, old_;     ///< Of each sequence: all its rows, and those in the past.
  bool is_dense_ = false;  ///< Every sequence fills the past.
};

}  // namespace

OpTable fused_attention_ops() {
  return {
      {"com.microsoft.Attention",
       {6,
        "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes scale "
        "unidirectional"},
       projecting_attention},
      {"com.microsoft.GroupQueryAttention",
       {16,
        "causal do_rotary k_norm_epsilon k_quant_type kv_num_heads local_window_size num_heads "
        "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache "
        "smooth_softmax softcap v_quant_type"},
       [](const Call& call) { return GroupQueryAttention(call).results(); }},
      {"com.microsoft.MultiHeadAttention",
       {8, "mask_filter_value num_heads scale unidirectional"},
       multi_head_attention},
      {"com.microsoft.QAttention",
       {9, "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
       quantized_attention},
      {"com.microsoft.RotaryEmbedding",
       {4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
       rotary_by_position},
  };
}

}  // namespace isoform::formats::onnx
