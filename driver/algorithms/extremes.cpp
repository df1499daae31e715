// A fold that only finds where the first extreme is, as JAX spells argmax, takes one element a
// step. Plain reductions take a vector.

#include "driver/algorithms/algorithms.h"
#include "formats/indexing.h"
#include "ir/interpreter.h"

namespace isoform::driver {
namespace {

using formats::Term;
using ir::ScalarOp;

/// Such a body can tell nothing of its arguments but their order, and which are NaN.
bool only_compares(const ir::Program& body) {
  return std::ranges::all_of(body.nodes(), [&](const ir::Node& node) {
    const std::optional<ScalarOp> op = node.op->scalar;
    const bool is_logic = node.type.element == ElementType::I1 &&
                          (op == ScalarOp::And || op == ScalarOp::Or || op == ScalarOp::Not);
    return node.is(ir::kArgument) || node.is(ir::kCompare) || op == ScalarOp::Select || is_logic;
  });
}

/// Whether a value can reach an index or be compared with one, or the other way round.
bool mixes_values_and_indices(const ir::Program& body) {
  std::vector<int> kinds;
  for (const ir::Node& node : body.nodes()) {
    const size_t count = node.operands.size();
    if (count >= 2 && kinds[node.operands[count - 2]] != kinds[node.operands[count - 1]])
      return true;
    kinds.push_back(node.is(ir::kArgument)                ? node.number("index") % 2
                    : node.op->scalar == ScalarOp::Select ? kinds[node.operands[1]]
                                                          : -1);
  }
  return kinds[body.results()[0]] != 0 || kinds[body.results()[1]] != 1;
}

/// Tries every order. The index so far is never above the next, and a NaN beats all.
bool keeps_first_extreme(const ir::Program& body, ScalarOp combiner) {
  const ElementType element = body[0].type.element;
  const auto value = [&](double x) { return ir::Tensor(ir::Scalar::of_float(element, x)); };
  const auto index = [&](int k) { return ir::Tensor(ir::Scalar::of_int(body[1].type.element, k)); };
  const std::vector<double> values =
      ir::is_float(element) ? std::vector<double>{1, 2, NAN} : std::vector<double>{0, 1};
  for (const double best : values) {
    for (const double next : values) {
      for (const int at : {0, 1}) {
        const bool is_beaten =
            !std::isnan(best) &&
            (std::isnan(next) || (combiner == ScalarOp::Maximum ? next > best : next < best));
        const std::vector wanted{value(is_beaten ? next : best), index(is_beaten ? at : 0)};
        if (ir::interpret(body, std::vector{value(best), index(0), value(next), index(at)}) !=
            wanted)
          return false;
      }
    }
  }
  return true;
}

/// Finds the first block that holds the extreme, and searches only that again.
Term by_blocks(Term x, int64_t axis, ScalarOp combiner) {
  constexpr int64_t kBlock = 1024;
  const Term rows = x.move_axis(axis, -1);
  const int64_t last = rows.rank() - 1, length = rows.size(last), whole = length / kBlock;
  Term extremes =
      rows.slice(last, 0, whole * kBlock).split(last, whole, kBlock).reduce({last + 1}, combiner);
  if (length % kBlock != 0) {
    const Term rest = rows.slice(last, length - kBlock, length).reduce({last}, combiner);
    extremes = formats::concatenate({extremes, rest.unsqueeze(last)}, last);
  }
  const Term start = minimum(first_extreme(extremes, last, combiner) * kBlock, length - kBlock);
  return start + first_extreme(windows_from(rows, start, kBlock), last, combiner);
}

}  // namespace

Algorithms extreme_algorithms(const ir::Program& program, ir::Value fold) {
  constexpr int64_t kLeastInBlocks = 4096;
  const ir::Node& node = program[fold];
  const ir::Program& body = *node.bodies()[0];
  if (node.operands.size() != 4 || node.ints("axes").size() != 1 ||
      is_result_read(program, fold, 0))
    return {};
  const int64_t axis = node.ints("axes")[0];
  const ir::Type& type = program[node.operands[0]].type;
  const ElementType index = program[node.operands[1]].type.element;
  if (!counts_along(program, node.operands[1], axis) ||
      ir::uniform_value(program, node.operands[3]) != ir::Scalar{index, 0} ||
      type.extent(axis).is_open() || !only_compares(body) || mixes_values_and_indices(body))
    return {};

  Algorithms all;
  for (const ScalarOp combiner : {ScalarOp::Maximum, ScalarOp::Minimum}) {
    if (ir::uniform_value(program, node.operands[2]) != ir::identity(combiner, type.element) ||
        !keeps_first_extreme(body, combiner))
      continue;
    const auto with = [&](Term (*find)(Term, int64_t, ScalarOp)) {
      return [=](ir::Builder& b, const ir::Values& xs) {
        const Term x(b, xs[0]), keys = x.element() == ElementType::I1 ? x.to(ElementType::U8) : x;
        const ir::Value found = find(keys, axis, combiner).to(index).value();
        return ir::Values{found, found};  // Nothing reads the first.
      };
    };
    all.push_back({"an extreme is found first, and then its place", with(formats::first_extreme)});
    if (type.shape[axis] >= kLeastInBlocks)
      all.push_back({"an extreme is found block by block", with(by_blocks)});
  }
  return all;
}

}  // namespace isoform::driver
