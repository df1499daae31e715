#include "verify/plan/stores.h"

#include <algorithm>

#include "codegen/plan/contraction.h"
#include "verify/plan/lowering.h"

namespace isoform::verify {
namespace {

using codegen::Claim;
using codegen::Nest;
using codegen::Store;
using ir::Affine;
using ir::Affines;
using ir::Expr;

class StoreProver {
 public:
  StoreProver(const Call& call, Progress& progress, KernelProof& proof)
      : call_(call),
        kernel_(call.kernel),
        progress_(progress),
        proof_(proof),
        done_(call.duties.size()) {
    for (size_t k = 0; k < call.bindings.size(); ++k) {
      seen_.push_back(call.bindings[k].seen());
      const codegen::Parameter& array = kernel_.parameters[k];
      wholes_.push_back(array.is_private ? array.whole : Affine::symbol(0));
      demand(!uses_dims(wholes_[k], first_loop()), "a tile's place depends on a loop in it");
    }
  }

  void prove() {
    for (const Duty& duty : call_.duties) {
      if (duty.claim->kind == Claim::Kind::Lowering)
        note_trust(*duty.claim, progress_.meanings, proof_);
    }
    if (kernel_.sort) return check_sort(*kernel_.sort);
    for (const Nest& nest : kernel_.nests) check_nest(nest);
    for (size_t k = 0; k < done_.size(); ++k) finish(call_.duties[k], done_[k]);
  }

 private:
  int first_loop() const { return static_cast<int>(kernel_.grid.size()); }
  Array& array_of(const Duty& duty) const {
    return progress_.meanings.array(call_.bindings[duty.parameter].after);
  }
  Element of_kernel(const Expr& e, const Affines& dims) const {
    return {e ? e : Expr::index(0), {Sources::Kind::Arrays, &seen_, &wholes_}, dims};
  }

  ElementProver prover_for(std::span<const Store> stores) const {
    std::vector<ArrayId> read, written;
    for (const int source : sources_in(stores)) read.push_back(seen_.at(source));
    for (const Store& store : stores) written.push_back(call_.bindings[store.target].after);
    return {progress_, read, written};
  }

  /// The nest's loops, split so that its indices have as few divisions as may be.
  Loops plain_loops(const Nest& nest) const {
    Affines indices;
    for (const Store& store : nest.stores) indices.push_back(store.position);
    for_each_part(nest.stores, [&](const Expr& e) {
      if (e->kind == Expr::Kind::Read) indices.push_back(e->index[0]);
    });
    return split_at_divisions(first_loop(), nest.shape, std::move(indices));
  }

  void check_nest(const Nest& nest) {
    if (nest.contraction) proof_.liberties.insert(Liberty::RegisterTiles);
    if (nest.contraction && nest.contraction->skips_zeros)
      proof_.liberties.insert(Liberty::SkippedZeros);
    ElementProver prover = prover_for(nest.stores);
    const Loops loops = plain_loops(nest);
    const Region region = region_of(kernel_, loops.shape);
    Nest without_overrun = nest;
    without_overrun.overruns = false;
    const Condition is_run = substitute(holds(points_run(kernel_, without_overrun)), loops.dims);
    for (const Store& store : nest.stores) {
      const Affine position =
          region.simplify(in_whole(wholes_[store.target], store.position).substitute(loops.dims));
      const auto [number, point] = duty_at(store.target, position, region);
      const Duty& duty = call_.duties[number];
      if (duty.is_dense()) {
        add_positions(array_of(duty).written, position, kernel_, loops.shape);
      } else {
        const Affines box = ir::to_affines(ir::join(duty.claim->ordered, duty.shape));
        add_positions(done_[number], ir::linearize(point, box), kernel_, loops.shape);
      }
      // An update must not reach what is not live either.
      demand(duty.is_dense() ||
                 (duty.claim->kind == Claim::Kind::Lowering && duty.claim->ordered.empty()) ||
                 (!nest.overruns && region.proves(!is_run || substitute(holds(duty.live), point))),
             "it updates x{} where it is not live", store.target);
      check_store(store, loops.dims, duty, point, region, is_run, prover);
    }
  }

  /// The number of the duty whose store is at this position, and at which of its points.
  std::pair<size_t, Affines> duty_at(int parameter, const Affine& position,
                                     const Region& region) const {
    for (size_t number = 0; number < call_.duties.size(); ++number) {
      const Duty& duty = call_.duties[number];
      if (duty.parameter != parameter) continue;
      const Affines round = ir::dims(static_cast<int>(duty.claim->ordered.size()));
      const Affine start = duty.position.substitute(ir::join(round, Affines(duty.shape.size(), 0)));
      const auto [index, rest] =
          index_at(region.simplify(position - start), duty.strides(), region);
      // Each position of a dense array is a point's, and finish() sees that it is in the array.
      if (duty.is_dense() ||
          region.proves(same({rest}, {0}) && within(index, ir::to_affines(duty.shape)))) {
        return {number, ir::join(round, index)};
      }
    }
    throw Objection{ir::Verdict::Refuted,
                    fmt::format("a store to x{} is in the wrong place", parameter)};
  }

  void check_store(const Store& store, const Affines& dims, const Duty& duty, Affines point,
                   Region region, const Condition& is_run, ElementProver& prover) {
    // A value that is stored without an axis must be the same all along it.
    for (size_t axis = 0; duty.claim->kind == Claim::Kind::Value && axis < point.size(); ++axis) {
      const int64_t size = progress_.meanings.tensor(duty.claim->node).type().shape[axis];
      if (size == duty.shape[axis]) continue;
      point[axis] = Affine::dim(region.depth());
      region = region.extended({size});
    }
    region = region.where(conjuncts(simplify(substitute(holds(duty.live), point), region.bounds())),
                          true);
    demand(region.proves(is_run), "it leaves out a live element of x{}", store.target);
    Sources sources;
    if (!duty.tensors.empty()) sources = {Sources::Kind::Tensors, &duty.tensors};
    if (duty.claim->kind == Claim::Kind::Lowering)
      sources.operands = &progress_.meanings.tensor(duty.claim->node).operands;
    const auto prove = [&](const Expr& actual, const Expr& wanted, std::string_view what) {
      proof_.liberties.merge(prover.prove(of_kernel(actual, dims),
                                          {wanted ? wanted : Expr::index(0), sources, point},
                                          region, fmt::format("{} x{}", what, store.target)));
    };
    prove(store.value, duty.value, "a store to");
    if (store.shift || duty.shift) prove(store.shift, duty.shift, "a position in");
  }

  void check_sort(const codegen::RowSort& sort) {
    demand(call_.duties.size() == 1 && call_.duties[0].claim->sort, "it sorts for no reason");
    const Region region = region_of(kernel_, {sort.length, sort.length});
    demand(region.where(call_.duties[0].live, true).proves(holds(points_run(kernel_, {}))),
           "it leaves out a live row");
    const Affines dims = ir::dims(region.depth());
    prover_for(std::array{Store{sort.order, 0, sort.before}})
        .prove(of_kernel(sort.before, dims), {call_.duties[0].value, {}, dims}, region,
               "a comparison");
  }

  void finish(const Duty& duty, const Footprint& done) const {
    const int k = duty.parameter;
    if (!duty.is_dense()) {
      const int64_t points = ir::product(duty.claim->ordered) * ir::product(duty.shape);
      demand(done.first_gap(points) == points, "it leaves out a store to x{}", k);
      demand(call_.bindings[k].use != Use::InPlace || done.visits() == points,
             "it updates an element of x{} twice", k);
    }
    Array& array = array_of(duty);
    demand(array.written.lies_within(array.count),
           "it writes outside the value that x{} is a tile of", k);
    array.is_whole = array.is_whole || array.written.first_gap(array.count) == array.count;
  }

  const Call& call_;
  const codegen::Kernel& kernel_;
  Progress& progress_;
  KernelProof& proof_;
  std::vector<ArrayId> seen_;
  Affines wholes_;
  std::vector<Footprint> done_;  ///< Of each duty, in the row-major numbers of its points.
};

}  // namespace

void prove_stores(const Call& call, Progress& progress, KernelProof& proof) {
  StoreProver(call, progress, proof).prove();
}

}  // namespace isoform::verify
