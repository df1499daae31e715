#include "formats/loop_builder.h"

namespace isoform::formats {

Term LoopBuilder::carry(Term initial) {
  const ir::Value carried = body_.builder().argument(initial.type());
  initial_[carried] = initial.value();
  return {body_.builder(), carried};
}

void LoopBuilder::hand_on(Term carried, Term next) { next_[carried.value()] = next.value(); }

void LoopBuilder::finish(Term goes_on) {
  for (size_t k = 0; k < body_.captures().size(); ++k)
    initial_[body_.captures()[k]] = body_.captured()[k];
  ir::Values operands, results;
  for (const auto& [carried, initial] : initial_) {
    operands.push_back(initial);
    results.push_back(next_.contains(carried) ? next_[carried] : carried);
  }
  ir::Builder& inner = body_.builder();
  const ir::Body turn = ir::make_body(inner.finish(results));
  inner.take_requirements();
  const ir::Values ends = outer_.add_opaque(
      ir::kWhile, operands, {ir::Bodies{ir::make_body(inner.finish({goes_on.value()})), turn}});
  for (const auto& [carried, initial] : initial_) last_.emplace(carried, ends[last_.size()]);
}

Terms repeat(const Affine& count, Terms state, const LoopStep& step, int64_t most_unrolled) {
  const auto counter_at = [&](int64_t k) {
    return state[0].sibling(state[0].builder().size(k, ElementType::I64));
  };
  if (count.is_constant() && count.constant() <= most_unrolled) {
    for (int64_t k = 0; k < count.constant(); ++k)
      state = step(counter_at(k), state, std::identity());
    return state;
  }
  LoopBuilder loop(state[0].builder());
  const Term counter = loop.carry(counter_at(0));
  loop.hand_on(counter, counter + 1);
  for (Term& term : state) term = loop.carry(term);
  const Terms next = step(counter, state, [&](Term x) { return loop.bring(x); });
  for (size_t k = 0; k < state.size(); ++k) loop.hand_on(state[k], next[k]);
  loop.finish(counter < counter.number(count));
  for (Term& term : state) term = loop.last(term);
  return state;
}

}  // namespace isoform::formats
