#include "codegen/plan/partial_sums.h"

#include <algorithm>

#include "codegen/plan/exprs.h"
#include "codegen/plan/live.h"
#include "codegen/plan/pieces.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

/// About as many streams as a processor prefetches at once.
constexpr int64_t kRowsAtOnce = 16;
constexpr int64_t kDistantRowBytes = 512;
/// Threads cannot share fewer points than this, and need not share fewer terms.
constexpr int64_t kFewPoints = 64;
constexpr int64_t kManyTerms = 1 << 16;
/// The same for any number of threads, which so changes no bit.
constexpr int64_t kSharedBlocks = 32;
/// Such a block is a multiple of this many terms, and so of any vector.
constexpr int64_t kBlockUnit = 64;

/// The nest's reductions, if they all have one and the same loop and are not under a guard.
std::vector<Expr> plain_reductions(const Nest& nest) {
  std::vector<Expr> found;
  for (const Expr& e : subexprs(nest)) {
    if (e->kind == Expr::Kind::If || e->kind == Expr::Kind::Bind) return {};
    if (e->kind != Expr::Kind::Reduce) continue;
    const bool is_alike = found.empty() || found[0]->index == e->index;
    if (e->index.size() != 1 || ir::is_open(e->index) || e->first_dim != std::ssize(nest.shape) ||
        !is_alike)
      return {};
    found.push_back(e);
  }
  return found;
}

/// How many terms go in a block, or 0 to leave the reduction whole.
int64_t block_size(const Nest& nest, const Expr& reduction, const ir::Target& target,
                   Purpose purpose) {
  const int64_t terms = reduction->index[0].constant();
  const int64_t points = ir::product(typical_shape(nest, 0));
  const auto walks_column = [&](const Expr& e) {
    if (e->kind != Expr::Kind::Read || nest.shape.empty()) return false;
    const int64_t bytes = ir::byte_size(e->type);
    const int64_t step = std::abs(e->index[0].stride(reduction->first_dim).value_or(0)) * bytes;
    return step >= kDistantRowBytes && step * terms > target.l2_bytes &&
           e->index[0].stride(reduction->first_dim - 1) == 1;
  };
  if (terms >= 4 * kRowsAtOnce &&
      std::ranges::any_of(subexprs({&reduction->args[1], 1}), walks_column)) {
    return kRowsAtOnce;
  }
  if (points > kFewPoints) return 0;
  if (points * terms >= kManyTerms && terms > points * kFewPoints) {
    return std::max<int64_t>(terms / kSharedBlocks / kBlockUnit, 1) * kBlockUnit;
  }
  return purpose == Purpose::TestSharing && terms >= kBlockUnit ? terms / 3 : 0;
}

}  // namespace

std::optional<Stage> split_off_partial_sums(Nest& nest, std::vector<Buffer>& buffers,
                                            const ir::Target& target, Purpose purpose) {
  Nest merged = merge_loops(nest, {});
  const std::vector<Expr> reductions = plain_reductions(merged);
  const int64_t block = reductions.empty() ? 0 : block_size(merged, reductions[0], target, purpose);
  if (block == 0) return std::nullopt;

  const int rank = static_cast<int>(merged.shape.size());
  const int64_t terms = reductions[0]->index[0].constant();
  const int64_t blocks = terms / block;
  Stage stage{.nest = {ir::join({blocks}, merged.shape)}, .ops = {"reduce"}};
  stage.nest.live = moved(merged.live, ir::dims(rank, 1), ir::bounds_of(stage.nest.shape));
  const ir::Affines shape = ir::to_affines(stage.nest.shape);
  const Affine term = Affine::dim(rank);
  rewrite(merged, [&](const Expr& e) {
    if (e->kind != Expr::Kind::Reduce) return e;
    const int buffer = static_cast<int>(buffers.size());
    buffers.push_back({.element = e->type,
                       .count = ir::product(stage.nest.shape),
                       .reason = {"holds the partial results of a long reduction"}});
    const ir::Affines in_block =
        ir::join(ir::dims(rank, 1), {Affine::dim(0) * block + Affine::dim(rank + 1)});
    stage.nest.stores.push_back(
        {buffer, ir::linearize(ir::dims(rank + 1), shape),
         Expr::reduce(e->op, rank + 1, {block}, Expr::constant(ir::identity(e->op, e->type)),
                      ir::substitute(e->args[1], in_block, rank + 2))});

    Expr initial = e->args[0];
    if (terms % block != 0) {
      const ir::Affines past_blocks = ir::join(ir::dims(rank), {term + blocks * block});
      initial = Expr::reduce(e->op, rank, {terms % block}, initial,
                             ir::substitute(e->args[1], past_blocks, rank + 1));
    }
    const Affine position = ir::linearize(ir::join({term}, ir::dims(rank)), shape);
    return Expr::reduce(e->op, rank, {blocks}, initial, Expr::read(buffer, e->type, {position}));
  });
  nest = std::move(merged);
  return stage;
}

}  // namespace isoform::codegen
