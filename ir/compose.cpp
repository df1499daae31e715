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

/// Each element combined with all before it: pairs first, and then the elements between them.
Values scanned(Builder& b, const Values& xs, int64_t axis, const Program& body) {
  const int64_t length = b.type(xs[0]).shape[axis], pairs = length / 2;
  if (length < 2) return xs;
  const auto every_other = [&](Values all, int64_t start, int64_t count, int64_t step = 2) {
    for (Value& x : all)
      x = b.slice_axis(x, axis, start, start + std::max<int64_t>(step * (count - 1) + 1, 0), step);
    return all;
  };
  const auto combined = [&](const Values& totals, const Values& next) {
    // Fused, the levels would repeat each other, and take seconds to compile.
    return b.add_opaque(kBarrier, map_body(b, body, join(totals, next), b.extents(next[0])), {});
  };
  const Values odd =
      scanned(b, combined(every_other(xs, 0, pairs), every_other(xs, 1, pairs)), axis, body);
  const int64_t later = (length - 1) / 2;
  const Values even =
      later == 0 ? Values() : combined(every_other(odd, 0, later, 1), every_other(xs, 2, later));
  Values results;
  for (size_t k = 0; k < xs.size(); ++k) {
    Affines shape = b.extents(odd[k]);
    shape.insert(shape.begin() + axis + 1, 1);
    const Value first = b.slice_axis(xs[k], axis, 0, 1),
                evens = later == 0 ? first : b.concatenate({first, even[k]}, axis);
    const Value both = b.concatenate(
        {b.reshape(b.slice_axis(evens, axis, 0, pairs), shape), b.reshape(odd[k], shape)},
        axis + 1);
    shape = b.extents(odd[k]);
    shape[axis] = 2 * pairs;
    results.push_back(b.reshape(both, shape));
    if (length % 2 == 1)
      results[k] = b.concatenate({results[k], b.slice_axis(evens, axis, pairs, pairs + 1)}, axis);
  }
  return b.add_opaque(kBarrier, results, {});
}

/// The window of a long running total would take quadratic time. Nothing for another window.
Values running_totals(Builder& b, Values xs, const Values& starts, const Node& sliding,
                      const Program& body) {
  constexpr int64_t kLongestAsWindows = 16;
  const Ints& sizes = sliding.ints("window");
  if (sizes.empty()) return {};
  const auto axis = std::ranges::max_element(sizes) - sizes.begin();
  const Ints ones(sizes.size(), 1), none(sizes.size(), 0);
  if (product(sizes) <= kLongestAsWindows || b.type(xs[0]).extent(axis) != product(sizes) ||
      sizes[axis] != product(sizes))
    return {};
  Ints reach = none;
  reach[axis] = sizes[axis] - 1;
  const bool is_backwards = sliding.ints("high") == reach;
  if (sliding.ints("low") != (is_backwards ? none : reach) ||
      (!is_backwards && sliding.ints("high") != none) || sliding.ints("stride") != ones ||
      sliding.ints("x_dilation") != ones || sliding.ints("window_dilation") != ones)
    return {};
  const auto oriented = [&](Values all) {
    for (Value& x : all) x = is_backwards ? b.reverse(x, {axis}) : x;
    return all;
  };
  // Backwards, the later element is the body's second argument still.
  Builder swapped;
  Values arguments = swapped.arguments_like(body);
  if (is_backwards) std::ranges::rotate(arguments, arguments.begin() + std::ssize(xs));
  xs = oriented(scanned(b, oriented(xs), axis, swapped.finish(swapped.call(body, arguments))));
  Values initials;
  for (const Value start : starts) initials.push_back(b.broadcast(start, b.extents(xs[0]), {}));
  return map_body(b, body, join(initials, xs), b.extents(xs[0]));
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
  const Node sliding = b[b.reduce_window(x, fill, sizes, window, ScalarOp::Maximum)];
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
    for (size_t k = 0; k < xs.size(); ++k)
      inputs[k] = b.reduce_window(inputs[k], starts[k], sizes, window, (*combiners)[k]);
    return inputs;
  }
  const Node sliding = b[b.reduce_window(inputs[0], starts[0], sizes, window, ScalarOp::Maximum)];
  if (Values totals = running_totals(b, inputs, starts, sliding, *body); !totals.empty())
    return totals;
  for (size_t k = 0; k < xs.size(); ++k) {
    inputs[k] = windows(b, inputs[k], starts[k], to_ints(sizes), window);
  }
  return reduce_with(b, inputs, starts, range(sizes.size(), 2 * sizes.size()), body);
}

}  // namespace isoform::ir
