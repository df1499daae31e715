#pragma once

#include <functional>
#include <map>

#include "formats/closed_body.h"

namespace isoform::formats {

/// Makes a `while` op. Terms are either outer ones, or those of its body.
class LoopBuilder {
 public:
  explicit LoopBuilder(ir::Builder& outer) : outer_(outer), body_(outer) {}

  Term bring(Term outer) { return body_.bring(outer); }
  /// A value of the body that starts as `initial`.
  Term carry(Term initial);
  void hand_on(Term carried, Term next);
  /// Adds the loop, which runs for as long as `goes_on`, a value of the body, is true at a turn's
  /// start.
  void finish(Term goes_on);
  /// After that: the outer value that a carried one ends as.
  Term last(Term carried) const { return {outer_, last_.at(carried.value())}; }

 private:
  ir::Builder& outer_;
  ClosedBody body_;
  std::map<ir::Value, ir::Value> initial_, next_, last_;  ///< By the body's argument.
};

/// Gives a step's own form of a value from outside the loop.
using Bring = std::function<Term(Term)>;
using LoopStep = std::function<Terms(Term counter, Terms state, const Bring&)>;

/// The state after so many steps. A very few are written out, where the optimizer sees across them.
Terms repeat(const Affine& count, Terms state, const LoopStep& step, int64_t most_unrolled = 2);

}  // namespace isoform::formats
