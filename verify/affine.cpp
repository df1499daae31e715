#include "verify/affine.h"

#include "support/error.h"
#include "verify/index/solver.h"

namespace isoform::verify {

MapComparison compare_maps(const ir::AffineMap& a, const ir::AffineMap& b) {
  expect(a.results.size() == b.results.size(), "maps that are compared have one arity");
  const Condition defined = has_positive_divisors(ir::join(a.results, b.results));
  MapComparison comparison{ir::Verdict::Proved};
  for (size_t k = 0; k < a.results.size(); ++k) {
    const ir::Affine difference = a.results[k] - b.results[k];
    if (as_polynomial(difference) == 0) continue;
    Point point;
    const Answer answer = find_point(defined && !holds(ir::equal(difference, 0)), point);
    if (answer == Answer::Unsatisfiable) continue;
    comparison.verdict = ir::Verdict::Unknown;
    point.dims.resize(a.dim_count);
    point.symbols.resize(a.symbol_count);
    if (answer == Answer::Satisfiable && difference.evaluate(point.dims, point.symbols) != 0) {
      return {ir::Verdict::Refuted, point.dims, point.symbols};
    }
  }
  return comparison;
}

}  // namespace isoform::verify
