// The part of the Emitter that lowers a Reduce: with a sum in each lane where the lanes are points
// of the nest, and otherwise with the lanes along its own last loop.

#include <bit>

#include "codegen/llvm/control.h"
#include "codegen/llvm/emitter.h"
#include "codegen/llvm/totals.h"
#include "codegen/plan/instantiate.h"
#include "codegen/plan/survey.h"

namespace isoform::codegen {
namespace {

using ir::Expr;
using ir::ScalarOp;

std::vector<Expr> terms_of(const std::vector<Expr>& reductions) {
  std::vector<Expr> terms;
  for (const Expr& e : reductions) terms.push_back(e->args[1]);
  return terms;
}

Lanes identity_of(const Module& m, const Expr& reduction, int lanes) {
  return constant(m, ir::identity(reduction->op, reduction->type), lanes);
}

using Sums = std::vector<Lanes>;

Registers untyped(const Sums& sums) {
  Registers registers;
  for (const Lanes& x : sums) registers.push_back(x.value);
  return registers;
}

Sums typed_like(Sums sums, const Registers& registers) {
  for (size_t k = 0; k < sums.size(); ++k) sums[k].value = registers[k];
  return sums;
}

/// Totals for the sums of floats among `sums`, if their loops make them long. The accumulators are
/// those of `reductions`, once or several times over.
std::optional<Totals> totals_for(Module& m, const std::vector<Expr>& reductions, const Sums& sums,
                                 const ir::Ints& rounds) {
  std::optional<Totals> totals;
  for (size_t k = 0; k < sums.size(); ++k) {
    const Expr& e = reductions[k % reductions.size()];
    const std::optional<SumBlocks> blocks = sum_blocks(e->type, rounds, kLoopChain);
    if (!blocks || e->op != ScalarOp::Add) continue;
    if (!totals) totals.emplace(m, *blocks);
    totals->add(k, e->type, sums[k].count(), stack_slot(m, LLVMTypeOf(sums[k].value), kCacheLine));
  }
  if (totals) totals->clear();
  return totals;
}

Sums finished(const std::optional<Totals>& totals, const Sums& sums) {
  return totals ? typed_like(sums, totals->finish(untyped(sums))) : sums;
}

/// Loop number `loop` of a reduction, from 0.
Sums carry(Module& m, const std::optional<Totals>& totals, int loop, LLVMValueRef end, int64_t step,
           const Sums& sums, const std::function<Sums(LLVMValueRef, const Sums&)>& body) {
  const auto round = [&](LLVMValueRef index, const Registers& carried) {
    return untyped(body(index, typed_like(sums, carried)));
  };
  return typed_like(sums, totals && totals->blocks().loop == loop
                              ? totals->loop(end, step, untyped(sums), round)
                              : emit_loop(m, m.i64(0), end, step, untyped(sums), round));
}

}  // namespace

void Emitter::reduce_together(const std::vector<Expr>& given) {
  // One of them may be needed for another's initial value, or be a constant part of its term.
  for (const Expr& e : given) value(e->args[0]);
  hoist(terms_of(given), dims_from(given[0]->first_dim));
  std::vector<Expr> reductions = given;
  std::erase_if(reductions, [&](const Expr& e) { return known_.contains(e); });
  if (reductions.empty()) return;

  const Expr& first = reductions[0];
  // A last point that is alone in its vector sums in the same order as the others. Where tiles
  // overlap, two threads may compute it, one at each end of a tile.
  const bool is_of_points =
      varies(first) ||
      (state_.vector_dim >= 0 && (free_dims_(first) & dim_bit(state_.vector_dim)) != 0);
  const int lanes =
      is_of_points || state_.mask != nullptr ? 1 : reduction_lanes(first, m_.target());
  Sums sums;
  if (lanes > 1) {
    sums = first->index.back().is_open() ? reduce_across_open_lanes(reductions, lanes)
                                         : reduce_across_lanes(reductions, lanes);
  } else {
    for (const Expr& e : reductions) {
      sums.push_back(splat(m_, value(e->args[0]), varies(e) ? state_.width : 1));
    }
    const auto totals = totals_for(m_, reductions, sums, ir::bounds_on(first->index));
    sums = accumulate(reductions, totals, 0, static_cast<int>(first->index.size()), sums,
                      [&](const Sums& carried) { return add_terms(reductions, carried); });
    sums = finished(totals, sums);
  }
  for (size_t k = 0; k < reductions.size(); ++k) define(reductions[k], sums[k]);
}

Emitter::Sums Emitter::accumulate(const std::vector<Expr>& reductions,
                                  const std::optional<Totals>& totals, int loop, int loop_end,
                                  const Sums& sums, const std::function<Sums(const Sums&)>& inner) {
  if (loop == loop_end) return inner(sums);
  const int dim = reductions[0]->first_dim + loop;
  return carry(m_, totals, loop, index(reductions[0]->index[loop]), 1, sums,
               [&](LLVMValueRef index, const Sums& carried) {
                 const Scope scope(*this);
                 bind(dim, index);
                 if (loop + 1 < std::ssize(reductions[0]->index)) {
                   hoist(terms_of(reductions), dims_from(dim + 1));
                 }
                 return accumulate(reductions, totals, loop + 1, loop_end, carried, inner);
               });
}

Emitter::Sums Emitter::add_terms(const std::vector<Expr>& reductions, Sums sums) {
  const auto fuses = [](const Expr& e) {
    return e->op == ScalarOp::Add && is_fusable_product(e->args[1]);
  };
  std::vector<Expr> needed;
  for (const Expr& e : reductions) {
    needed = ir::join(needed, fuses(e) ? e->args[1]->args : std::vector{e->args[1]});
  }
  values(needed);
  for (size_t k = 0; k < sums.size(); ++k) {
    const Expr& e = reductions[k];
    const Expr& term = e->args[1];
    sums[k] = fuses(e) ? multiply_add(m_, value(term->args[0]), value(term->args[1]), sums[k])
                       : apply(m_, e->op, {sums[k], value(term)});
  }
  return sums;
}

Emitter::Sums Emitter::add_vector(const std::vector<Expr>& reductions, LLVMValueRef index,
                                  int lanes, const Sums& sums, LLVMValueRef mask) {
  const int dim = reductions[0]->first_dim + static_cast<int>(reductions[0]->index.size()) - 1;
  const Scope scope(*this);
  bind(dim, index);
  vectorize(dim, lanes, lanes);
  state_.mask = mask;
  Sums next = add_terms(reductions, sums);
  for (size_t k = 0; mask != nullptr && k < next.size(); ++k)
    next[k] = apply(m_, ScalarOp::Select, {{mask, ElementType::I1}, next[k], sums[k]});
  return next;
}

/// What is left of a row is one more vector, under a mask.
Emitter::Sums Emitter::reduce_across_open_lanes(const std::vector<Expr>& reductions, int lanes) {
  const int last = static_cast<int>(reductions[0]->index.size()) - 1;
  const int dim = reductions[0]->first_dim + last;
  const ir::Affine& size = reductions[0]->index[last];
  Sums sums;
  for (const Expr& e : reductions) sums.push_back(identity_of(m_, e, lanes));
  ir::Ints rounds = ir::bounds_on(reductions[0]->index);
  rounds.back() = blocks_of(rounds.back(), lanes);
  const auto long_sums = totals_for(m_, reductions, sums, rounds);
  {
    const Scope uniform(*this);
    vectorize(dim, 1, 1);
    LLVMValueRef whole = index(floordiv(size, lanes) * lanes);
    sums = accumulate(reductions, long_sums, 0, last, sums, [&](const Sums& carried) {
      const Sums next = carry(m_, long_sums, last, whole, lanes, carried,
                              [&](LLVMValueRef at, const Sums& before) {
                                return add_vector(reductions, at, lanes, before);
                              });
      const auto add_rest = [&] {
        const Scope scope(*this);
        bind(dim, whole);
        vectorize(dim, lanes, lanes);
        return untyped(add_vector(reductions, whole, lanes, next,
                                  holds({below(ir::Affine::dim(dim), size)}).value));
      };
      return typed_like(
          next, emit_if(m_, m_.less(whole, index(size)), add_rest, [&] { return untyped(next); }));
    });
  }
  sums = finished(long_sums, sums);
  for (size_t k = 0; k < sums.size(); ++k) {
    const Expr& e = reductions[k];
    sums[k] = apply(m_, e->op, {value(e->args[0]), reduce_lanes(m_, e->op, sums[k])});
  }
  return sums;
}

Emitter::Sums Emitter::reduce_across_lanes(const std::vector<Expr>& reductions, int lanes) {
  const size_t count = reductions.size();
  const int last = static_cast<int>(reductions[0]->index.size()) - 1;
  const int dim = reductions[0]->first_dim + last;
  const int64_t size = reductions[0]->index[last].constant();
  const int rest = static_cast<int>(size % lanes);
  const int rest_lanes = static_cast<int>(std::bit_ceil<unsigned>(rest));

  // The sums over whole vectors, then those over what is left of each row.
  Sums sums;
  for (const int width : {lanes, rest_lanes}) {
    for (const Expr& e : reductions) sums.push_back(identity_of(m_, e, width));
  }
  ir::Ints rounds = ir::bounds_on(reductions[0]->index);
  rounds.back() = std::max<int64_t>(size / lanes, 1);
  const auto long_sums = totals_for(m_, reductions, sums, rounds);
  {
    const Scope uniform(*this);
    vectorize(dim, 1, 1);
    const auto whole_vector = [&](LLVMValueRef index, Sums carried) {
      std::ranges::copy(
          add_vector(reductions, index, lanes, {carried.begin(), carried.begin() + count}),
          carried.begin());
      return carried;
    };
    sums = accumulate(reductions, long_sums, 0, last, sums, [&](const Sums& carried) {
      Sums next = carry(m_, long_sums, last, m_.i64(size - rest), lanes, carried, whole_vector);
      if (rest == 0) return next;
      const Sums before(next.begin() + count, next.end());
      next.resize(count);
      const Scope scope(*this);
      bind(dim, m_.i64(size - rest));
      vectorize(dim, rest_lanes, rest);
      const Sums after = add_terms(reductions, before);
      for (size_t k = 0; k < count; ++k) {
        next.push_back(rest == rest_lanes
                           ? after[k]
                           : apply(m_, ScalarOp::Select, {active_lanes(), after[k], before[k]}));
      }
      return next;
    });
  }

  sums = finished(long_sums, sums);
  Sums totals;
  for (size_t k = 0; k < count; ++k) {
    const Expr& e = reductions[k];
    Lanes total = size < lanes ? sums[count + k] : sums[k];
    if (size > lanes && rest > 0) {
      for (int half = lanes / 2; half >= rest_lanes; half /= 2) {
        total =
            apply(m_, e->op, {slice_lanes(m_, total, 0, half), slice_lanes(m_, total, half, half)});
      }
      total = apply(m_, e->op, {total, sums[count + k]});
    }
    totals.push_back(apply(m_, e->op, {value(e->args[0]), reduce_lanes(m_, e->op, total)}));
  }
  return totals;
}

}  // namespace isoform::codegen
