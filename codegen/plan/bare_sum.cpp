#include "codegen/plan/bare_sum.h"

#include <algorithm>

#include "codegen/plan/cost.h"
#include "codegen/plan/estimate.h"
#include "codegen/plan/live.h"
#include "codegen/plan/pieces.h"
#include "codegen/plan/product.h"

namespace isoform::codegen {
namespace {

/// The loops of one factor alone go last, and all lie as their factor does.
ir::Ints order_for(const Product& product, int last) {
  ir::Ints order = ir::range(0, product.first_summed);
  std::ranges::stable_sort(order, {}, [&](int64_t loop) {
    const bool is_own = (product.dims(1 - last) & dim_bit(static_cast<int>(loop))) == 0;
    return std::pair(is_own, -std::abs(pace(product.factors[is_own ? last : 1 - last], loop)));
  });
  return order;
}

}  // namespace

std::optional<Stage> split_off_bare_sum(Nest& nest, std::vector<Buffer>& buffers,
                                        const ir::Target& target) {
  constexpr double kWorthPass = 1.3;
  const std::optional<Product> product = find_product(nest, 0);
  if (!product) return std::nullopt;
  const Nest merged = merge_loops(nest, {});
  for (const int last : {1, 0}) {
    const ir::Ints order = order_for(*product, last);
    const auto buffer = static_cast<BufferId>(buffers.size());
    const ir::Affine position = ir::linearize(ir::pick(ir::dims(product->first_summed), order),
                                              ir::to_affines(ir::pick(nest.shape, order)));
    const Nest whole =
        reorder({nest.shape, {{buffer, position, product->sum}}, nest.live}, {}, order);
    const Nest bare = merge_loops(whole, {});
    if (bare.shape.size() == merged.shape.size()) continue;
    const int64_t count = ir::product(typical_shape(nest, 0));
    const double apart =
        least_seconds(bare, target) + copy_seconds(product->sum->type, count, true, target);
    if (kWorthPass * apart > least_seconds(merged, target)) continue;
    buffers.push_back({.element = product->sum->type,
                       .count = ir::product(nest.shape),
                       .reason = {"holds sums whose readers would leave no room for a tile"}});
    if (!nest.live.empty()) buffers.back().fill = Fill{count};
    nest = replaced(nest, product->sum, ir::Expr::read(buffer, product->sum->type, {position}));
    return Stage{.nest = whole};
  }
  return std::nullopt;
}

}  // namespace isoform::codegen
