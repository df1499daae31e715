// A sort whose comparison is that of integer keys, as every framework's is, needs no comparisons.

#include "driver/algorithms/algorithms.h"
#include "formats/indexing.h"
#include "ir/compose.h"
#include "ir/rebuild.h"
#include "ir/routine.h"

namespace isoform::driver {
namespace {

using formats::Term;
using ir::ScalarOp;

/// Finds the keys of a body such as `f(a) < f(b) or (f(a) == f(b) and g(a) < g(b))`.
class KeyFinder {
 public:
  explicit KeyFinder(const ir::Program& body) : body_(body) {
    ir::Builder b;
    copies_ = b.arguments_like(body);
    for (ir::Value v = 0; v < body.size(); ++v) {
      const ir::Node& node = body[v];
      const bool is_argument = v < body.argument_count();
      if (!is_argument) copies_.push_back(b.copy(node, ir::pick(copies_, node.operands)));
      reads_second_.push_back(is_argument ? v % 2 == 1
                                          : std::ranges::any_of(node.operands, [&](ir::Value x) {
                                              return reads_second_[x];
                                            }));
    }
    for (ir::Value v = 0; v < body.size(); ++v)
      mirror_.push_back(
          v < body.argument_count() ? v ^ 1 : b.copy(body[v], ir::pick(mirror_, body[v].operands)));
  }

  /// Each takes an element of every operand, and gives a ui32 or ui64. The first counts most.
  std::vector<ir::Body> keys(ir::Value before) const {
    const ir::Node& node = body_[before];
    if (compares_keys(before, ScalarOp::Lt) || compares_keys(before, ScalarOp::Gt))
      return {key(node)};
    if (node.op->scalar != ScalarOp::Or) return {};
    const ir::Node& tie = body_[node.operands[1]];
    if (tie.op->scalar != ScalarOp::And || !compares_keys(tie.operands[0], ScalarOp::Eq) ||
        body_[tie.operands[0]].operands != body_[node.operands[0]].operands)
      return {};
    const std::vector<ir::Body> first = keys(node.operands[0]), rest = keys(tie.operands[1]);
    return first.empty() || rest.empty() ? std::vector<ir::Body>() : ir::join(first, rest);
  }

 private:
  bool compares_keys(ir::Value v, ScalarOp direction) const {
    const ir::Node& node = body_[v];
    if (!node.is(ir::kCompare) || node.scalar_op("direction") != direction) return false;
    const ir::Value x = node.operands[0], y = node.operands[1];
    return !ir::is_float(body_[x].type.element) && mirror_[x] == copies_[y] &&
           reads_second_[x] != reads_second_[y];
  }

  ir::Body key(const ir::Node& comparison) const {
    const bool is_swapped = reads_second_[comparison.operands[0]];
    ir::Builder b;
    ir::Copies copies;
    for (ir::Value k = 0; k < body_.argument_count(); k += 2) copies[k] = b.argument(body_[k].type);
    Term x(b, ir::copy_needed(b, body_, {comparison.operands[is_swapped ? 1 : 0]}, copies)[0]);
    if (ir::is_signed(x.element())) x = unsigned_bits(x ^ x.like(ir::Scalar::lowest(x.element())));
    if ((comparison.scalar_op("direction") == ScalarOp::Gt) != is_swapped) x = ~x;
    return ir::make_body(b.finish({x.to(std::max(x.element(), ElementType::U32)).value()}));
  }

  const ir::Program& body_;
  ir::Values copies_, mirror_;  ///< Each node as it is, and with the two elements exchanged.
  std::vector<bool> reads_second_;
};

/// How many of the first elements of each row are read.
int64_t wanted_count(const ir::Program& program, ir::Value sort) {
  const int64_t axis = program[sort].number("axis"),
                length = program[program[sort].operands[0]].type.shape[axis];
  const auto is_sorted = [&](ir::Value x) {
    return program[x].is(ir::kResult) && program[x].operands[0] == sort;
  };
  if (std::ranges::any_of(program.results(), is_sorted)) return length;
  int64_t count = 1;
  for (const ir::Node& user : program.nodes()) {
    if (std::ranges::none_of(user.operands, is_sorted)) continue;
    if (!user.is(ir::kSlice) || user.amounts("limit")[axis].is_open()) return length;
    count = std::max(count, user.amounts("limit")[axis].constant());
  }
  return count;
}

/// Gives the i32 positions of the least keys along an axis.
using Ordering = Term (*)(Term keys, int64_t axis, int64_t count);

Term by_routine(Term keys, int64_t axis, int64_t count) {
  using enum ir::RoutineCall::Argument::Kind;
  const Term rows = keys.move_axis(axis, -1);
  const int64_t length = rows.size(-1), bytes = ir::byte_size(keys.element());
  const auto levels = static_cast<int64_t>(std::log2(count) + 1);
  const int64_t instructions =
      ir::RoutineCall::selects(length, count)
          ? length / 2 +
                count * static_cast<int64_t>(std::log(length / count) + 2) * (16 * levels + 40)
          : bytes * (12 * length + 1000);
  const ir::RoutineCall call{
      ir::RoutineCall::kOrder,
      rows.rank() - 1,
      {{Input, 0},
       {Updated, 1},
       {Integer, length},
       {Integer, count},
       {Scratch, ir::RoutineCall::order_scratch_bytes(keys.element(), length, count)}},
      instructions};
  const ir::Value room = keys.builder().splat({ElementType::I32, 0},
                                              ir::join(rows.extents(0, rows.rank() - 1), {count}));
  return keys.sibling(call.add_to(keys.builder(), {rows.value(), room})[0]).move_axis(-1, axis);
}

Term positions_along(Term x, int64_t axis) {
  return x.sibling(x.builder().iota(x.type().with(ElementType::I32), axis));
}

/// An element's place is the number of those that go before it.
Term by_counting(Term keys, int64_t axis, int64_t count) {
  ir::Affines pairs = keys.extents();
  pairs.insert(pairs.begin() + axis, keys.extent(axis));
  const Term other = keys.unsqueeze(axis + 1).broadcast_to(pairs), own = keys.unsqueeze(axis);
  const Term is_earlier = positions_along(other, axis) < positions_along(other, axis + 1);
  const Term places = ((other < own) | ((other == own) & is_earlier))
                          .to(ElementType::I32)
                          .reduce({axis}, ScalarOp::Add);
  pairs[axis + 1] = count;
  const Term place = places.unsqueeze(axis + 1).broadcast_to(pairs);
  return select(place == positions_along(place, axis + 1), positions_along(place, axis), 0)
      .reduce({axis}, ScalarOp::Add);
}

}  // namespace

Algorithms sorting_algorithms(const ir::Program& program, ir::Value sort) {
  constexpr int64_t kLongestCounted = 512;
  const ir::Program& body = *program[sort].bodies()[0];
  const std::vector<ir::Body> keys = KeyFinder(body).keys(body.results()[0]);
  const int64_t axis = program[sort].number("axis"),
                length = program[program[sort].operands[0]].type.shape[axis];
  if (keys.empty() || length > INT32_MAX / 2) return {};
  const auto with = [&](Ordering ordering) {
    return [=, count = wanted_count(program, sort)](ir::Builder& b, const ir::Values& xs) {
      std::optional<Term> order;
      for (size_t k = keys.size(); k-- > 0;) {
        const Term key(b, ir::map_body(b, *keys[k], xs, b.extents(xs[0]))[0]);
        const Term next =
            ordering(order ? taken_along(key, *order, axis) : key, axis, k == 0 ? count : length);
        order = order ? taken_along(*order, next, axis) : next;
      }
      ir::Values sorted;
      for (const Term x : formats::terms_of(b, xs))
        sorted.push_back((counts_along(b, x.value(), axis) ? order.value().to(x.element())
                                                           : taken_along(x, order.value(), axis))
                             .value());
      return sorted;
    };
  };
  const bool selects = ir::RoutineCall::selects(length, wanted_count(program, sort));
  Algorithms all{{selects ? "a sort selects its first elements with a heap"
                          : "a sort goes by the digits of its keys",
                  with(by_routine)}};
  if (length <= kLongestCounted)
    all.push_back({"a sort counts the lesser keys", with(by_counting)});
  return all;
}

}  // namespace isoform::driver
