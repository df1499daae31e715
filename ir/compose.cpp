#include "ir/compose.h"

#include <algorithm>
#include "support/error.h"

namespace isoform::ir {
namespace {

/// The combiner of each input, if the body combines each with its own accumulator and no other.
std::optional<std::vector<ScalarOp>> combiners_in(const Program& body) {
  const auto count = static_cast<Value>(body.results().size());
  std::vector<ScalarOp> combiners;
  for (Value k = 0; k < count; ++k) {
    const Node& node = body[body.results()[k]];
    const bool plain = node.op->scalar && is_combiner(*node.op->scalar) && node.type.rank() == 0 &&
                       std::ranges::is_permutation(node.operands, Values{k, count + k});
    if (!plain) return std::nullopt;
    combiners.push_back(*node.op->scalar);
  }
  return combiners;
}

}  // namespace

Values map_body(Builder& b, const Program& body, const Values& operands, const Amounts& shape) {
  if (operands.size() != body.argument_count()) {
    fail("the body takes {} scalars, not {}", body.argument_count(), operands.size());
  }
  const std::vector<bool> constant = constant_nodes(body);
  Values mapped;  // Constant nodes keep their own shapes until something else uses them.
  const auto stretched = [&](Value v) {
    return constant[v] ? b.broadcast(mapped[v], shape, {}) : mapped[v];
  };
  for (Value v = 0; v < body.size(); ++v) {
    const Node& node = body[v];
    if (v < body.argument_count()) {
      if (node.type.rank() != 0 || b.type(operands[v]) != Type::of(node.type.element, shape)) {
        fail("the body takes {}, but is applied to {}", node.type.str(), b.type(operands[v]).str());
      }
      mapped.push_back(operands[v]);
      continue;
    }
    Values args = node.operands;
    for (Value& arg : args) arg = constant[v] ? mapped[arg] : stretched(arg);
    if (constant[v] || node.op->has(kElementwise)) {
      mapped.push_back(b.copy(node, args));
    } else if (node.op->has(kMovesData) && args.size() == 1 && node.type.count() == 1) {
      mapped.push_back(args[0]);
    } else {
      fail("'{}' is not supported in a body over scalars", node.op->name);
    }
  }
  Values results = body.results();
  for (Value& v : results) v = stretched(v);
  return results;
}

Values promoted(Builder& b, Values xs, const Program& body) {
  if (xs.empty() || body.argument_count() != 2 * xs.size() || body.results().size() != xs.size()) {
    fail("the body must take {} scalars and return {}", 2 * xs.size(), xs.size());
  }
  for (size_t k = 0; k < xs.size(); ++k) xs[k] = b.convert(xs[k], body[k].type.element);
  return xs;
}

Values reduce_with(Builder& b, const Values& xs, const Values& initials, const Ints& axes,
                   const Body& body) {
  const Values inputs = promoted(b, xs, *body), starts = promoted(b, initials, *body);
  const auto combiners = combiners_in(*body);
  const auto is_alike = [&](Value x) { return b.extents(x) == b.extents(inputs[0]); };
  if (!combiners || !std::ranges::all_of(inputs, is_alike)) {
    return b.add_opaque(kFold, join(inputs, starts), {axes, Bodies{body}});
  }
  Values results;
  for (size_t k = 0; k < inputs.size(); ++k) {
    results.push_back(b.reduce(inputs[k], starts[k], axes, (*combiners)[k]));
  }
  return results;
}

Value windows(Builder& b, Value x, Value fill, const Ints& sizes, const Window& window) {
  // The op that slides the same window checks the amounts and fills in their defaults.
  const Node& sliding = b[b.reduce_window(x, fill, sizes, window, ScalarOp::Maximum)];
  const int rank = b.rank(x);
  Ints interior = sliding.ints("x_dilation");
  for (int64_t& gap : interior) --gap;
  const Ints &low = sliding.ints("low"), &high = sliding.ints("high"), none(rank, 0);
  const Ints shape = join(sliding.type.fixed_shape(), sizes);
  if (product(shape) == 0) return b.broadcast(fill, shape, {});
  if (low != none || high != none || interior != none) x = b.pad(x, fill, low, high, interior);
  Affines map;
  for (int k = 0; k < rank; ++k) {
    map.push_back(Affine::dim(k) * sliding.ints("stride")[k] +
                  Affine::dim(rank + k) * sliding.ints("window_dilation")[k]);
  }
  return b.reindex(x, shape, std::move(map));
}

Values reduce_window_with(Builder& b, const Values& xs, const Values& initials,
                          const Amounts& sizes, const Window& window, const Body& body) {
  Values inputs = promoted(b, xs, *body);
  const Values starts = promoted(b, initials, *body);
  if (const auto combiners = combiners_in(*body)) {
    for (size_t k = 0; k < xs.size(); ++k) inputs[k] = b.reduce_window(inputs[k], starts[k], sizes, window, (*combiners)[k]);
    return inputs;
  }
  for (size_t k = 0; k < xs.size(); ++k) {
    inputs[k] = windows(b, inputs[k], starts[k], to_ints(sizes), window);
  }
  return reduce_with(b, inputs, starts, range(sizes.size(), 2 * sizes.size()), body);
}

}  // namespace isoform::ir
