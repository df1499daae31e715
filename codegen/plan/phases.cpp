#include "codegen/plan/phases.h"

#include <algorithm>
#include <numeric>

#include "codegen/plan/live.h"
#include "codegen/plan/product.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

// Budgets for the time to plan and to compile.
constexpr int64_t kLongestPeriod = 1024;
constexpr size_t kMostNests = 64;

/// Neighbouring phases that are alike. Block i of phase p is the result `period * i + first + p`,
/// and its term j is the tap `first_tap + tap_step * p + tap_period * j`.
struct Phases {
  int64_t first, count, blocks, taps, first_tap, tap_step = 0;
};

/// An axis along which a factor has gaps.
struct Gaps {
  ir::Constraint on_element;
  int loop;
  std::optional<int> tap;  ///< Its summed dimension. Without one, a phase takes all terms or none.
  int64_t period, tap_period;
  std::vector<Phases> phases;
};

/// From a constraint `(a * loop + d * tap + c) mod stride == 0`.
std::optional<Gaps> gaps_of(const ir::Constraint& constraint, const Product& product) {
  const auto terms = constraint.value.terms();
  if (!constraint.is_equality || terms.size() != 1 || constraint.value.offset() != 0 ||
      terms[0].atom->kind != ir::AffineAtom::Kind::Mod) {
    return std::nullopt;
  }
  const Affine& place = terms[0].atom->lhs;
  if (constraint.value.is_open()) return std::nullopt;
  const int64_t stride = terms[0].atom->rhs.constant();
  const ir::Ints loops = product.loops(dims_of(place)), taps = product.summed(dims_of(place));
  if (loops.size() != 1 || taps.size() > 1 || stride > kLongestPeriod) return std::nullopt;
  const auto loop = static_cast<int>(loops[0]);
  const std::optional<int> tap_dim = taps.empty() ? std::nullopt : std::optional<int>(taps[0]);
  const std::optional<int64_t> a = place.stride(loop), d = tap_dim ? place.stride(*tap_dim) : 0;
  if (!a || !d) return std::nullopt;

  Gaps gaps{constraint, loop, tap_dim, stride / std::gcd(*a, stride),
            stride / std::gcd(*d, stride)};
  const int64_t extent = product.sizes[loop], window = product.points(taps);
  for (int64_t p = 0; p < std::min(gaps.period, extent); ++p) {
    int64_t tap = 0;
    while (tap < window && (*a * p + *d * tap + place.offset()) % stride != 0) ++tap;
    const Phases next{p, 1, blocks_of(extent - p, gaps.period),
                      blocks_of(window - tap, gaps.tap_period), tap};
    Phases* last = gaps.phases.empty() ? nullptr : &gaps.phases.back();
    if (last && last->blocks == next.blocks && last->taps == next.taps) {
      // While the taps fall, the phases read the same elements, and so make a tile's rows or
      // columns.
      if (last->count == 1 && (tap <= last->first_tap || gaps.period == 2))
        last->tap_step = tap - last->first_tap;
      if (tap == last->first_tap + last->tap_step * last->count) {
        ++last->count;
        continue;
      }
    }
    gaps.phases.push_back(next);
  }
  return gaps;
}

std::vector<Gaps> gaps_in(const Product& product, int factor) {
  Expr e = product.factors[factor];
  while (e->kind == Expr::Kind::Apply && e->op == ir::ScalarOp::Convert) e = Expr(e->args[0]);
  if (e->kind != Expr::Kind::If || e->args[1] != Expr::constant({e->type, 0})) return {};
  std::vector<Gaps> found;
  DimSet taken = 0;
  size_t nests = 1;
  for (const ir::Constraint& constraint : e->guard) {
    const std::optional<Gaps> gaps = gaps_of(constraint, product);
    if (!gaps || (taken & dims_of(constraint.value)) != 0 ||
        nests * gaps->phases.size() > kMostNests ||
        (product.dims(1 - factor) & dim_bit(gaps->loop)) != 0) {
      continue;
    }
    found.push_back(*gaps);
    taken |= dims_of(constraint.value);
    nests *= gaps->phases.size();
  }
  return found;
}

/// The sum of the terms that are left out: zero, unless the other factor is not finite there.
Expr skipped_terms(const Product& product, int other, const std::vector<Gaps>& axes,
                   std::vector<Buffer>& buffers, std::vector<Stage>& before) {
  const Expr zero = product.sum->args[0];
  // It has an axis for the phase along each gapped one, and for each loop of the other factor.
  ir::Ints shape;
  ir::Affines index, renamed(product.first_summed, 0);
  const auto add_axis = [&](int64_t loop, int64_t size) {
    renamed[loop] = Affine::dim(static_cast<int>(shape.size()));
    index.push_back(ir::mod(Affine::dim(static_cast<int>(loop)), size));
    shape.push_back(size);
  };
  ir::Guard on_element;
  for (const Gaps& gaps : axes) {
    on_element.push_back(gaps.on_element);
    add_axis(gaps.loop, gaps.period);
  }
  for (const int64_t loop : product.loops(product.dims(other))) add_axis(loop, product.sizes[loop]);
  ir::ExprNode sum = *product.sum;
  sum.args[1] = Expr::if_else(on_element, zero,
                              Expr::apply(ir::ScalarOp::Multiply, {zero, product.factors[other]}));

  const auto rank = static_cast<int>(shape.size()), buffer = static_cast<int>(buffers.size());
  buffers.push_back(
      {.element = product.type(),
       .count = ir::product(shape),
       .reason = {"holds what the skipped zeros make of weights that are not finite"}});
  const Expr element = ir::substitute(Expr::of(std::move(sum)), renamed, rank);
  const Store store{buffer, ir::linearize(ir::dims(rank), ir::to_affines(shape)),
                    ir::simplify(element, ir::bounds_of(shape))};
  before.push_back({.nest = {.shape = shape, .stores = {store}}, .ops = {"skipped"}});
  const Affine position = ir::linearize(index, ir::to_affines(shape));
  return Expr::read(buffer, product.type(), {ir::simplify(position, ir::bounds_of(product.sizes))});
}

/// The part of the nest in these phases, one along each axis. Each gets a new last loop.
Nest nest_of(const Nest& whole, Product product, const std::vector<Gaps>& axes,
             const std::vector<Phases>& chosen) {
  const int loops = product.first_summed, added = static_cast<int>(axes.size());
  ir::Ints shape = whole.shape;
  ir::Affines dims = ir::join(ir::dims(loops), ir::dims(product.rank() - loops, loops + added));
  for (int k = 0; k < added; ++k) {
    const auto& [first, count, blocks, taps, first_tap, tap_step] = chosen[k];
    const Affine phase = count == 1 ? Affine(0) : Affine::dim(loops + k);
    const int loop = axes[k].loop;
    dims[loop] = dims[loop] * axes[k].period + first + phase;
    shape[loop] = blocks;
    shape.push_back(count);
    if (const std::optional<int> tap = axes[k].tap) {
      dims[*tap] = dims[*tap] * axes[k].tap_period + first_tap + phase * tap_step;
      product.sizes[*tap] = taps;
    }
  }
  const ir::Ints sizes(product.sizes.begin() + loops, product.sizes.end());
  const Expr term = ir::substitute(product.sum->args[1], dims, product.rank() + added);
  const Expr zero = product.sum->args[0];
  const Expr sum = std::ranges::count(chosen, 0, &Phases::taps) > 0
                       ? zero
                       : ir::simplify(Expr::reduce(ir::ScalarOp::Add, loops + added,
                                                   ir::to_affines(sizes), zero, term),
                                      ir::bounds_of(shape));
  // A Read of no array holds the sum's place while the loops around it change.
  const Expr place = Expr::read(-1, product.type(), {0});
  dims.resize(loops);
  return replaced(reindex(replaced(whole, product.sum, place), {}, shape, dims), place, sum);
}

}  // namespace

std::vector<Nest> split_into_phases(const Nest& nest, std::vector<Buffer>& buffers,
                                    std::vector<Stage>& before) {
  const std::optional<Product> product = find_product(nest, 0);
  if (!product) return {nest};
  const int spread = gaps_in(*product, 0).empty() ? 1 : 0;
  const std::vector<Gaps> axes = gaps_in(*product, spread);
  const bool are_taps_open = ir::is_open(product->sum->index) ||
                             is_open(product->factors[1 - spread]) ||
                             (product->dims(1 - spread) & product->open) != 0;
  if (axes.empty() || are_taps_open) return {nest};

  Nest whole = nest;
  if (ir::is_float(product->type())) {
    const Expr skipped = skipped_terms(*product, 1 - spread, axes, buffers, before);
    whole = replaced(nest, product->sum, Expr::apply(ir::ScalarOp::Add, {product->sum, skipped}));
  }
  ir::Affines counts;
  for (const Gaps& gaps : axes) counts.emplace_back(std::ssize(gaps.phases));
  std::vector<Nest> nests;
  for (int64_t number = 0; number < ir::product(counts).constant(); ++number) {
    std::vector<Phases> chosen;
    for (const Affine& k : ir::delinearize(number, counts)) {
      chosen.push_back(axes[chosen.size()].phases[k.constant()]);
    }
    nests.push_back(nest_of(whole, *product, axes, chosen));
  }
  return nests;
}

}  // namespace isoform::codegen
