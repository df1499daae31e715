#pragma once

// Programs whose results may take the memory of their arguments. They stay pure: a donation only
// tells the planner what a caller may do.

#include "ir/program.h"

namespace isoform::ir {

/// With these donations too. One whose result is -1 gets a result of its type, at best one that
/// updates it. Those that have none are left out.
Program with_donations(Program program, const std::vector<Donation>& donations);

/// The array of which `v` is a later state, or `v` itself.
Value before_updates(const Program& program, Value v);

/// The first node that updates a donated argument in place on the way to its result, if one does.
std::optional<Value> first_update(const Program& program, const Donation& donation);

/// The same nodes, in an order that puts off each update of a donated argument or of a loop's
/// state: what reads the old value, or may refuse the call, comes before it where it can.
Program with_updates_last(const Program& program);

/// What is planned for a call: with its status as the last result, and its updates last.
Program as_called(const Program& program);

/// Turns each result that only appends to an argument along an open axis, as a decoder's cache
/// does, into an update. That argument then has the result's type, and its last rows are never
/// read.
Program with_appends_in_place(const Program& program);

}  // namespace isoform::ir
