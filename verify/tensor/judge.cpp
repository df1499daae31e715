#include "verify/tensor/judge.h"

#include <algorithm>

#include "verify/index/solver.h"

namespace isoform::verify {

using ir::Affine;

std::optional<Context> Context::extended(const ir::Affines& sizes, const Condition& where) const {
  Context inner = *this;
  for (const Affine& size : sizes) {
    if (size.is_constant() && size.constant() <= 0) return {};
    inner.bounds.push_back({0, size.is_constant() ? size.constant() - 1 : ir::Interval{}.high});
  }
  const Condition narrowed = simplify(where, inner.bounds);
  const Condition box = within(ir::dims(static_cast<int>(sizes.size()), depth()), sizes);
  if (std::ranges::all_of(sizes, &Affine::is_constant)) {
    inner.given = std::move(inner.given) && box;
    if (excludes(inner.given, narrowed)) return {};
  } else {
    if (excludes(given, box && narrowed)) return {};
    inner.given = std::move(inner.given) && box;
  }
  inner.given = std::move(inner.given) && narrowed;
  inner.bounds = ir::assume(conjuncts(narrowed), std::move(inner.bounds));
  if (std::ranges::any_of(inner.bounds, [](ir::Interval i) { return i.low > i.high; })) return {};
  return inner;
}

bool Context::implies(const Condition& goal) const {
  const Condition rest = transform(simplify(goal, bounds), [](const ir::Constraint& c) {
    const auto decided = ir::Constraint{as_polynomial(c.value), c.is_equality}.decided();
    return decided ? truth(*decided) : holds(c);
  });
  return verify::implies(given, rest);
}

}  // namespace isoform::verify
