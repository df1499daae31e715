// Matrix products, Einsum and attention.

#include <algorithm>
#include <cctype>
#include <cmath>

#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// A tensor with a name for each axis, as in Einstein's notation.
struct Labeled {
  Term term;
  Ints labels;

  int64_t axis_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  /// Takes the diagonal wherever a label repeats.
  Labeled without_repeats() const {
    Labeled result{term, {}};
    Ints shape;
    ir::Affines map;
    for (int k = 0; k < term.rank(); ++k) {
      if (!ir::contains(result.labels, labels[k])) {
        result.labels.push_back(labels[k]);
        shape.push_back(term.size(k));
      }
      const int64_t axis = result.axis_of(labels[k]);
      if (shape[axis] != term.size(k)) fail("a diagonal of {} is not square", term.type().str());
      map.push_back(ir::Affine::dim(axis));
    }
    if (shape.size() < labels.size()) {
      result.term = term.sibling(term.builder().reindex(term.value(), shape, map));
    }
    return result;
  }

  /// Drops the axes of size 1 that broadcast against a longer axis of `other`.
  Labeled broadcast_against(const Labeled& other) const {
    Ints kept = ir::range(0, term.rank());
    std::erase_if(kept, [&](int64_t k) {
      return term.size(k) == 1 && ir::contains(other.labels, labels[k]) &&
             other.term.size(other.axis_of(labels[k])) != 1;
    });
    return {term.reshape(ir::pick(term.shape(), kept)), ir::pick(labels, kept)};
  }

  Labeled summed_except(const Ints& needed) const {
    Ints summed = ir::range(0, term.rank());
    std::erase_if(summed, [&](int64_t k) { return ir::contains(needed, labels[k]); });
    return {term.reduce(summed, ScalarOp::Add),
            ir::pick(labels, ir::other_axes(term.rank(), summed))};
  }
};

/// One dot, whose axes are those of `wanted` that either operand has, in that order.
Labeled contract(Labeled a, Labeled b, const Ints& wanted) {
  a = a.broadcast_against(b);
  b = b.broadcast_against(a).summed_except(ir::join(wanted, a.labels));
  a = a.summed_except(ir::join(wanted, b.labels));
  Ints kept;
  for (const int64_t label : wanted) {
    const bool occurs = ir::contains(a.labels, label) || ir::contains(b.labels, label);
    if (occurs && !ir::contains(kept, label)) kept.push_back(label);
  }
  const auto numbered = [&](Ints labels) {
    for (int64_t& label : labels) {
      const auto axis = std::ranges::find(kept, label);
      label = axis != kept.end() ? axis - kept.begin() : -1 - a.axis_of(label);
    }
    return labels;
  };
  return {dot(a.term, numbered(a.labels), b.term, numbered(b.labels)), kept};
}

/// Labels for axes that broadcast from the right: ..., -2, -1.
Ints batch_labels(int64_t count) { return ir::range(-std::max<int64_t>(count, 0), 0); }

Term matmul(const Call& call) {
  const Term a = call.input(0), b = call.input(1);
  if (a.size(-1) != b.size(b.rank() == 1 ? 0 : -2)) {
    fail("cannot multiply {} by {}", a.type().str(), b.type().str());
  }
  const Ints a_labels =
      a.rank() == 1 ? Ints{'k'} : ir::join(batch_labels(a.rank() - 2), {'m', 'k'});
  const Ints b_labels =
      b.rank() == 1 ? Ints{'k'} : ir::join(batch_labels(b.rank() - 2), {'k', 'n'});
  const Ints result = ir::join(batch_labels(std::max(a.rank(), b.rank()) - 2), {'m', 'n'});
  return contract({a, a_labels}, {b, b_labels}, result).term;
}

Term gemm(const Call& call) {
  const Term a = call.input(0, 2), b = call.input(1, 2);
  const double alpha = call.real("alpha", 1), beta = call.real("beta", 1);
  const auto scaled = [](Term x, double factor) {
    if (factor == 1) return x;
    if (ir::is_float(x.element()) || factor == std::trunc(factor)) return x * factor;
    return (x.to(ElementType::F64) * factor).to(x.element());
  };
  const Term y = scaled(dot(a, call.flag("transA") ? Ints{-1, 0} : Ints{0, -1}, b,
                            call.flag("transB") ? Ints{1, -1} : Ints{-1, 1}),
                        alpha);
  if (!call.has_input(2) || beta == 0) return y;
  return y + scaled(call.input(2), beta).broadcast_to(y.shape());
}

/// The labels of one part of an equation, where "..." stands for `batch_rank` axes.
Ints parse_subscripts(std::string_view text, int64_t batch_rank) {
  const size_t ellipsis = std::min(text.find("..."), text.size());
  Ints labels;
  for (size_t at = 0; at < text.size(); ++at) {
    if (at == ellipsis) {
      labels = ir::join(labels, batch_labels(batch_rank));
      at += 2;
    } else if (std::isalpha(static_cast<unsigned char>(text[at]))) {
      labels.push_back(text[at]);
    } else {
      fail("'{}' is not a list of subscripts", text);
    }
  }
  return labels;
}

Term einsum(const Call& call) {
  const std::vector<std::string>& texts = call.attribute("equation").texts;
  std::string equation = texts.empty() ? "" : texts[0];
  std::erase(equation, ' ');
  const size_t arrow = std::min(equation.find("->"), equation.size());
  if (std::count(equation.begin(), equation.begin() + arrow, ',') + 1 != call.given.size()) {
    fail("'{}' is not an equation for {} inputs", equation, call.given.size());
  }

  std::vector<Labeled> operands;
  std::map<int64_t, int> uses;
  int64_t batch_rank = 0;
  size_t start = 0;
  for (const Term& input : call.inputs()) {
    const size_t end = std::min(equation.find(',', start), arrow);
    const std::string_view text = std::string_view(equation).substr(start, end - start);
    const int64_t unnamed = input.rank() - std::ssize(parse_subscripts(text, 0));
    const Ints labels = parse_subscripts(text, unnamed);
    if (labels.size() != input.rank()) fail("'{}' does not fit {}", text, input.type().str());
    for (const int64_t label : labels) ++uses[label];
    operands.push_back(Labeled{input, labels}.without_repeats());
    batch_rank = std::max(batch_rank, unnamed);
    start = end + 1;
  }

  Ints output;
  if (arrow < equation.size()) {
    output = parse_subscripts(equation.substr(arrow + 2), batch_rank);
  } else {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) output.push_back(label);
    }
  }
  for (const int64_t label : output) {
    if (!uses.contains(label) || std::ranges::count(output, label) > 1) {
      fail("the output of '{}' has a subscript that repeats or that no input has", equation);
    }
  }

  // From left to right: the optimizer finds a better order.
  Labeled result = operands[0];
  for (size_t k = 1; k < operands.size(); ++k) {
    Ints wanted = output;
    for (size_t later = k + 1; later < operands.size(); ++later) {
      wanted = ir::join(std::move(wanted), operands[later].labels);
    }
    result = contract(result, operands[k], wanted);
  }
  result = result.summed_except(output);
  for (int64_t& label : output) label = result.axis_of(label);
  return result.term.transpose(output);
}

/// [batch, sequence, heads * size] as [batch, sequence, heads, size].
Term split_heads(Term x, int64_t heads) {
  if (heads < 1 || x.size(2) % heads != 0) fail("{} does not have {} heads", x.type().str(), heads);
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads});
}

/// Adds the masks to scores of shape [batch, heads, queries, keys].
Term mask_scores(const Call& call, Term scores) {
  const int64_t queries = scores.size(2), keys = scores.size(3);
  const auto bias = [&](Term allowed) { return select(allowed, scores.scalar(0), -kInfinity); };
  const auto add = [&](Term term) { scores = scores + term.broadcast_to(scores.shape()); };
  if (call.has_input(3)) {
    Term mask = call.input(3);
    mask = mask.element() == ElementType::I1 ? bias(mask) : mask.to(scores.element());
    // From opset 24 a short mask hides the keys beyond it; before, it could only broadcast.
    if (call.opset >= 24 && mask.size(-1) < keys) {
      mask = mask.pad(-1, 0, keys - mask.size(-1), mask.scalar(-kInfinity));
    }
    add(mask);
  }
  if (call.flag("is_causal")) {
    const int64_t past = call.has_input(4) ? call.input(4).size(2) : 0;
    add(bias(scores.iota({queries, keys}, 1) <= scores.iota({queries, keys}, 0) + past));
  }
  if (call.has_input(6)) {
    add(bias(scores.iota({keys}, 0) < call.input(6).reshape({scores.size(0), 1, 1, 1})));
  }
  return scores;
}

Terms attention(const Call& call) {
  const ElementType element = call.input(0).element();
  const bool heads_are_merged = call.input(0).rank() == 3;
  const auto by_head = [&](size_t k, std::string_view heads) {
    if (!heads_are_merged) return call.input(k, 4);
    return split_heads(call.input(k, 3), call.integer(heads)).move_axis(2, 1);
  };
  const auto after_past = [&](size_t k, Term x) {
    return call.has_input(k) ? concatenate({call.input(k, 4), x}, 2) : x;
  };
  const Term q = by_head(0, "q_num_heads");
  const Term k = after_past(4, by_head(1, "kv_num_heads"));
  const Term v = after_past(5, by_head(2, "kv_num_heads"));

  // Neighbouring query heads may share one head of keys and values, which is not copied for them.
  const int64_t batch = q.size(0), heads = q.size(1), queries = q.size(2), shared = k.size(1);
  if (shared == 0 || heads % shared != 0)
    fail("{} query heads cannot share {} key heads", heads, shared);
  const auto multiply = [&](Term a, Term b, const Ints& b_labels) {
    const Term rows = a.reshape({batch, shared, heads / shared * queries, a.size(3)});
    const Term y = dot(rows, {0, 1, 2, -1}, b.widened().to(a.element()), b_labels);
    return y.reshape({batch, heads, queries, y.size(3)});
  };

  const double scale = call.has("scale") ? call.real("scale", 1) : 1 / std::sqrt(q.size(3));
  const double cap = call.real("softcap", 0);
  const Term scores = multiply(q.widened(), k, {0, 1, 3, -1}) * scale;
  const Term masked = mask_scores(call, scores);
  // A hidden key stays hidden: capped to -cap, it would get a share of the weight.
  const Term capped =
      cap > 0 ? select(masked == -kInfinity, masked, tanh(masked / cap) * cap) : masked;
  const ElementType precision =
      std::max(capped.element(), element_type(call.integer("softmax_precision", 1)));
  const Term weights = softmax(capped.to(precision), {3}).to(capped.element());
  Term y = multiply(weights, v, {0, 1, -1, 3}).to(element);
  if (heads_are_merged)
    y = y.move_axis(1, 2).reshape({batch, queries, ir::product(Ints{heads, y.size(3)})});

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

OpTable contraction_ops() {
  return {
      {"Attention", attention},
      {"Einsum", einsum},
      {"Gemm", gemm},
      {"MatMul", matmul},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace isoform::formats::onnx
