#include "verify/plan/element.h"

#include "verify/plan/match.h"
#include "verify/plan/witness.h"

namespace isoform::verify {

using ir::Expr;

ElementProver::ElementProver(Progress& progress, const std::vector<ArrayId>& read,
                             const std::vector<ArrayId>& written)
    : progress_(progress) {
  using enum Unfolder::Mode;
  for (const Unfolder::Mode mode : {Quick, Literal, Thorough}) {
    Unfolder& unfolder = unfolders_.emplace_back(progress.meanings, mode);
    for (const ArrayId array : read) unfolder.stop_at(array);
    for (const ArrayId array : written) unfolder.look_through(array);
  }
}

std::set<Liberty> ElementProver::prove(const Element& actual, const Element& wanted,
                                       const Region& region, std::string_view what) {
  for (Unfolder& unfold : unfolders_) {
    const Expr a = unfold(actual.e, actual.sources, actual.dims, region);
    const Expr b = unfold(wanted.e, wanted.sources, wanted.dims, region);
    Matching matching{unfold, progress_.numerics};
    if (Matcher(matching, region).same(a, b)) return std::move(matching.liberties);
    if (&unfold != &unfolders_.back()) continue;
    demand(!can_differ(a, b, region, matching.suspects, progress_.meanings),
           "{} has the wrong value", what);
  }
  give_up(fmt::format("{} was not shown to have the program's value", what));
}

void demand_equal(ArrayId id, int tensor, Progress& progress, std::string_view what) {
  const ir::Type& type = progress.meanings.tensor(tensor).type();
  if (type.count() == 0) return;
  demand(id != kNoArray, "{} was not written, or was overwritten since", what);
  const Array& array = progress.meanings.array(id);
  demand(array.element == type.element && array.count == type.count(), "{} is of the wrong type",
         what);
  if (!array.is_whole)
    demand(false, "{} lacks element {}", what, array.written.first_gap(array.count));
  const ir::Affines index = ir::dims(type.rank());
  const Expr held =
      Expr::read(id, type.element, {ir::linearize(index, ir::to_affines(type.shape))});
  ElementProver(progress, {id}, {})
      .prove({held, {}, index},
             {Expr::read(tensor, type.element, index), {Sources::Kind::Tensors}, index},
             Region().extended(type.extents()), what);
}

void demand_held(codegen::BufferId buffer, int tensor, Progress& progress,
                 std::string_view as_what) {
  demand_equal(progress.memory.contents(buffer), tensor, progress,
               fmt::format("b{}, {},", buffer, as_what));
}

}  // namespace isoform::verify
