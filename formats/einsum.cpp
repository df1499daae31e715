#include "formats/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "support/error.h"

namespace isoform::formats {
namespace {

/// A tensor with a name for each axis, as in Einstein's notation.
struct Labeled {
  Term term;
  Ints labels;

  int64_t axis_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  /// Takes the diagonal wherever a label repeats.
  Labeled without_repeats() const {
    Labeled result{term, {}};
    Affines shape;
    ir::Affines map;
    for (int k = 0; k < term.rank(); ++k) {
      if (!ir::contains(result.labels, labels[k])) {
        result.labels.push_back(labels[k]);
        shape.push_back(term.extent(k));
      }
      const int64_t axis = result.axis_of(labels[k]);
      if (!ir::agree(shape[axis], term.extent(k)))
        fail("a diagonal of {} is not square", term.type().str());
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
      if (!ir::contains(other.labels, labels[k])) return false;
      const Affine own = term.extent(k), others = other.term.extent(other.axis_of(labels[k]));
      return others != 1 && (own == 1 || (!ir::agree(own, others) && ir::decide(equal(own, 1))));
    });
    return {term.reshape(ir::pick(term.extents(), kept)), ir::pick(labels, kept)};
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

struct Equation {
  std::vector<Labeled> operands;
  Ints output;
};

Equation parse_equation(std::string text, const Terms& inputs) {
  std::erase(text, ' ');
  const size_t arrow = std::min(text.find("->"), text.size());
  if (std::count(text.begin(), text.begin() + arrow, ',') + 1 != inputs.size()) {
    fail("'{}' is not an equation for {} inputs", text, inputs.size());
  }

  Equation equation;
  std::map<int64_t, int> uses;
  int64_t batch_rank = 0;
  size_t start = 0;
  for (const Term& input : inputs) {
    const size_t end = std::min(text.find(',', start), arrow);
    const std::string_view part = std::string_view(text).substr(start, end - start);
    const int64_t unnamed = input.rank() - std::ssize(parse_subscripts(part, 0));
    const Ints labels = parse_subscripts(part, unnamed);
    if (labels.size() != input.rank()) fail("'{}' does not fit {}", part, input.type().str());
    for (const int64_t label : labels) ++uses[label];
    equation.operands.push_back(Labeled{input, labels}.without_repeats());
    batch_rank = std::max(batch_rank, unnamed);
    start = end + 1;
  }

  if (arrow == text.size()) {  // The ellipsis, then the letters that occur once, in order.
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) equation.output.push_back(label);
    }
    return equation;
  }
  equation.output = parse_subscripts(text.substr(arrow + 2), batch_rank);
  for (const int64_t label : equation.output) {
    if (!uses.contains(label) || std::ranges::count(equation.output, label) > 1) {
      fail("the output of '{}' has a subscript that repeats or that no input has", text);
    }
  }
  return equation;
}

}  // namespace

Term matmul(Term a, Term b) {
  if (!ir::agree(a.extent(-1), b.extent(b.rank() == 1 ? 0 : -2))) {
    fail("cannot multiply {} by {}", a.type().str(), b.type().str());
  }
  const Ints a_labels =
      a.rank() == 1 ? Ints{'k'} : ir::join(batch_labels(a.rank() - 2), {'m', 'k'});
  const Ints b_labels =
      b.rank() == 1 ? Ints{'k'} : ir::join(batch_labels(b.rank() - 2), {'k', 'n'});
  const Ints result = ir::join(batch_labels(std::max(a.rank(), b.rank()) - 2), {'m', 'n'});
  return contract({a, a_labels}, {b, b_labels}, result).term;
}

Term einsum(std::string_view equation, const Terms& inputs) {
  auto [operands, output] = parse_equation(std::string(equation), inputs);
  if (operands.size() > 2) {  // So that the products in between are not rounded to 16 bits.
    for (Labeled& operand : operands) operand.term = operand.term.widened();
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
  return result.term.transpose(output).to(inputs[0].element());
}

}  // namespace isoform::formats
