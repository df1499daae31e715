#include "codegen/plan/prefetch.h"

#include <algorithm>
#include <set>

#include "codegen/plan/cost.h"
#include "codegen/plan/exprs.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

double arithmetic_of(const Nest& nest) {
  if (nest.lanes == 1) return 0;
  double count = 1;
  for (const Expr& e : subexprs(nest)) {
    if (e->kind == Expr::Kind::Apply) count += instructions(e->op, e->type);
  }
  return count * ir::product(nest.shape);
}

}  // namespace

void add_prefetches(Kernel& kernel, const ir::Target& target) {
  const auto is_tiled = [](const Nest& nest) { return nest.contraction != nullptr; };
  if (kernel.grid.empty() || kernel.nests.size() < 2 ||
      std::ranges::any_of(kernel.nests, is_tiled)) {
    return;
  }
  Nest& busiest = *std::ranges::max_element(kernel.nests, {}, arithmetic_of);
  if (busiest.lanes == 1) return;
  const int first = static_cast<int>(kernel.grid.size());
  const int64_t points = ir::product(busiest.shape);
  const Affine point = ir::linearize(ir::dims(static_cast<int>(busiest.shape.size()), first),
                                     ir::to_affines(busiest.shape));

  std::set<int> seen;
  const auto consider = [&](int source, const Affine& position, bool writes) {
    const Parameter& array = kernel.parameters[source];
    const int64_t tile = position.stride(first - 1).value_or(0) * kernel.grid.back().step;
    const int64_t bytes = ir::byte_size(array.element);
    // It must be a stream that the busiest nest can cover, a point for an element.
    if (array.typical_bytes() <= target.l2_bytes || 8 * std::abs(tile - points) > points ||
        tile * bytes > target.l2_bytes / 8 || !seen.insert(source).second) {
      return;
    }
    Affine next_tile = tile;
    for (int dim = 0; dim < first; ++dim) {
      next_tile = next_tile + Affine::dim(dim) * position.stride(dim).value_or(0);
    }
    busiest.prefetches.push_back({source, next_tile + position.offset() + point, writes});
  };
  for (const Nest& nest : kernel.nests) {
    for (const Store& store : nest.stores) consider(store.target, store.position, true);
    std::vector<Expr> reads = subexprs(nest);
    std::erase_if(reads, [](const Expr& e) { return e->kind != Expr::Kind::Read; });
    // Of a stencil's rows, only the last is new.
    std::ranges::stable_sort(reads, std::greater(),
                             [](const Expr& e) { return e->index[0].offset(); });
    for (const Expr& read : reads) consider(read->source, read->index[0], false);
  }
}

}  // namespace isoform::codegen
