#pragma once

// Questions about open sizes. An answer holds for every size in range, or else there is none.

#include <optional>
#include <string>

#include "ir/affine/simplify.h"
#include "support/source.h"

namespace isoform::ir {

/// The work cannot go on for all sizes alike. A reader then narrows the sizes and starts again, and
/// a rewrite does not apply. No place is added to it on the way, so that it keeps its type.
class Undecided : public LocatedError {
 public:
  enum class Need : uint8_t {
    Answer,  ///< Whether `constraint` holds.
    Truth,   ///< That it holds.
    Number,  ///< The number that its value is.
  };

  Undecided(Need what, Constraint about);

  Need need;
  Constraint constraint;
  std::string asker;  ///< The op, once a reader has said so.
};

/// Like range_of, but sees how a size and its quotients and products go together.
Interval open_range(const Affine& e);

/// What memory is laid out for. That of an open size is at least 2, so that no step drops its axis.
int64_t bound_of(const Affine& size);
std::vector<int64_t> bounds_on(const Affines& sizes);
/// What work is priced at: with each open size at the geometric mean of its range.
Affine typical(const Affine& e);
std::vector<int64_t> typical_sizes(const Affines& sizes);

/// The answer, or else throws Undecided.
bool decide(const Constraint& constraint, Undecided::Need need = Undecided::Need::Answer);
/// Whether the two are equal, where the program is wrong unless they are.
inline bool agree(const Affine& a, const Affine& b) {
  return decide(equal(a, b), Undecided::Need::Truth);
}
bool agree(const Affines& a, const Affines& b);

/// `e` with each minimum and maximum decided.
Affine settled(const Affine& e);

/// The quotient of two polynomials, if it is one.
std::optional<Affine> exact_quotient(Affine dividend, const Affine& divisor);

/// The open sizes in `e`, each once.
Affines open_sizes_in(const Affine& e);

}  // namespace isoform::ir
