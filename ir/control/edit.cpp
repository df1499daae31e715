#include "ir/control/edit.h"

#include <algorithm>

#include "ir/rebuild.h"

namespace isoform::ir {

Program with_loops_edited(const Program& program, const EditLoop& edit, const IsGain& is_gain,
                          std::string_view what, Moves& moves) {
  const std::vector<bool> is_weight = constant_nodes(program);
  return replaced(program, [&](Builder& b, Value v, const Values& operands) -> Values {
    const Node& loop = program[v];
    if (!loop.is(kWhile)) return {};
    Builder alone;
    alone.set_location(loop.location);
    Copies copies;
    Values passed;
    for (size_t k = 0; k < operands.size(); ++k) {
      const Value x = loop.operands[k];
      if (is_weight[x] || copies.contains(x)) continue;
      copies[x] = alone.argument(program[x].type);
      passed.push_back(operands[k]);
    }
    const Values starts = copy_needed(alone, program, loop.operands, copies);
    Values edited = edit(alone, program, loop, starts);
    if (edited.empty()) return {};

    const Values written = alone.add_opaque(kWhile, starts, loop.attrs.values());
    const std::vector<bool> is_invariant = invariant_carries(*loop.bodies()[1]);
    Values changing;
    for (Value k = 0; k < is_invariant.size(); ++k) {
      if (!is_invariant[k]) changing.push_back(k);
    }
    if (!is_gain(alone.finish(pick(written, changing)), alone.finish(pick(edited, changing)))) {
      return {};
    }
    moves.push_back({std::string(what), loop.location});
    return b.call(alone.finish(edited), passed);
  });
}

Values add_longer_loop(Builder& b, const Node& loop, const Values& operands, Program body) {
  Builder test;
  Values carries = test.arguments_like(body);
  carries.resize(loop.operands.size());
  const Body condition = make_body(test.finish(test.call(*loop.bodies()[0], carries)));
  return b.add_opaque(kWhile, operands, {Bodies{condition, make_body(std::move(body))}});
}

}  // namespace isoform::ir
