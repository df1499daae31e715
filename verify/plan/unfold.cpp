#include "verify/plan/unfold.h"

#include <algorithm>
#include <utility>

#include "ir/affine/open.h"
#include "ir/ops/ops.h"
#include "ir/scalar/evaluate.h"
#include "support/hash.h"
#include "support/scratch.h"
#include "verify/scalar/fold.h"

namespace isoform::verify {
namespace {

using ir::Affine;
using ir::Affines;
using ir::Expr;
using ir::ScalarOp;

/// Planners write out such short sums, and then fold their constants.
constexpr int64_t kAlwaysWrittenOut = 4;
/// Only a branch that no kernel takes is so deep.
constexpr int kDeepestNesting = 256;
constexpr int64_t kMostEvaluated = 4096;

bool is_literal(const Expr& e) { return e->kind == Expr::Kind::Constant; }

Expr folded(ir::ExprNode node) {
  const std::vector<Expr>& args = node.args;
  if (node.op == ScalarOp::Select && is_literal(args[0])) {
    return args[args[0]->value.bits != 0 ? 1 : 2];
  }
  if (std::ranges::all_of(args, is_literal)) {
    std::vector<ir::Scalar> values;
    for (const Expr& argument : args) values.push_back(argument->value);
    return Expr::constant(ir::evaluate(node.op, node.type, values));
  }
  for (int k = 0; k < 2 && ir::is_combiner(node.op); ++k) {
    if (is_identity(args[k], node.op)) return args[1 - k];
    if (node.op == ScalarOp::Multiply && !ir::is_float(node.type) &&
        is_identity(args[k], ScalarOp::Add))
      return args[k];
  }
  return Expr::of(std::move(node));
}

/// One step of a sum stays a Reduce, since it may be fused with a product where an Add may not.
Expr reduced(ScalarOp op, int first_dim, ir::Affines sizes, const Expr& initial, Expr term) {
  if (term->kind == Expr::Kind::Reduce && term->op == op && is_identity(term->args[0], op)) {
    sizes = ir::join(std::move(sizes), term->index);
    term = Expr(term->args[1]);
  }
  if (sizes.empty() || is_literal(term)) {
    Expr step = verify::folded(op, {initial, term});
    const bool is_float_sum = op == ScalarOp::Add && ir::is_float(term->type);
    const bool is_final = !is_float_sum || is_literal(step) || step == term;
    if (step == initial || (sizes.empty() && is_final)) return step;
  }
  return Expr::reduce(op, first_dim, sizes, initial, term);
}

}  // namespace

bool is_identity(const Expr& e, ScalarOp combiner) {
  return is_literal(e) && e->value == ir::identity(combiner, e->type);
}

Expr folded(ScalarOp op, std::vector<Expr> args) {
  return folded(*Expr::apply(op, std::move(args)));
}

/// Walks the part of one expression in which its dimensions and its region stay the same.
class Unfolder::Scope {
 public:
  Scope(Unfolder& unfolder, const Sources& sources, Affines dims, Place& place)
      : unfolder_(unfolder), sources_(sources), dims_(std::move(dims)), place_(place) {}

  Expr operator()(const Expr& e) {
    if (is_literal(e)) return e;
    if (const auto found = done_.find(e.get()); found != done_.end()) return found->second;
    unfolder_.budget_.spend();
    return done_[e.get()] = visit(e);
  }

  /// With `only_constant`, gives null as soon as the sum is not one.
  Expr write_out(const Expr& e, bool only_constant = false) {
    Expr sum = (*this)(e->args[0]);
    for (int64_t k = 0; k < ir::product(e->index).constant(); ++k) {
      sum = reduced(e->op, region().depth(), {}, sum, body(e, ir::delinearize(k, e->index), {}));
      if (only_constant && !is_literal(sum)) return {};
    }
    return sum;
  }

 private:
  const Region& region() const { return place_.region; }
  Affine here(const Affine& e) const { return region().simplify(e.substitute(dims_)); }

  Expr visit(const Expr& e) {
    switch (e->kind) {
      case Expr::Kind::Index:
        return index(here(e->index[0]));
      case Expr::Kind::Read:
        return read(e);
      case Expr::Kind::If:
        return branch(e);
      case Expr::Kind::Reduce:
        return reduce(e);
      case Expr::Kind::Bind:
        return bind(e);
      default:
        return apply(*e);
    }
  }

  Expr index(const Affine& value) const {
    const auto [low, high] = region().range(value);
    return low == high ? Expr::constant(ir::Scalar::of_int(ElementType::I64, low))
                       : Expr::index(value);
  }

  Expr read(const Expr& e) {
    if (sources_.operands && e->source < 0)
      return read_tensor(sources_.operands->at(~e->source), e);
    const int number = sources_.numbers ? sources_.numbers->at(e->source) : e->source;
    if (sources_.kind != Sources::Kind::Arrays) return read_tensor(number, e);
    const Affine position =
        sources_.wholes ? in_whole(sources_.wholes->at(e->source), e->index[0]) : e->index[0];
    return unfolder_.read_array(number, e->type, here(position), place_);
  }

  Expr read_tensor(int number, const Expr& e) {
    Affines index;
    for (const Affine& position : e->index) index.push_back(here(position));
    return unfolder_.read_tensor(number, index, place_);
  }

  Expr apply(ir::ExprNode node) {
    for (Expr& argument : node.args) argument = (*this)(argument);
    if (node.op == ScalarOp::Convert && ir::is_float(node.type) &&
        is_narrowed_index(node.args[0])) {
      node.args[0] = Expr(node.args[0]->args[0]);
    }
    return folded(std::move(node));
  }

  bool is_narrowed_index(const Expr& e) const {
    if (!applies(e, ScalarOp::Convert) || e->type != ElementType::I32 ||
        e->args[0]->kind != Expr::Kind::Index) {
      return false;
    }
    const auto [low, high] = region().range(e->args[0]->index[0]);
    return std::in_range<int32_t>(low) && std::in_range<int32_t>(high);
  }

  Expr branch(const Expr& e) {
    ir::Guard placed = e->guard;
    for (ir::Constraint& constraint : placed) constraint.value = constraint.value.substitute(dims_);
    const std::optional<ir::Guard> guard = ir::simplify(placed, region().bounds());
    if (!guard || guard->empty()) return (*this)(e->args[guard ? 0 : 1]);
    if (unfolder_.is_thorough()) {
      if (const auto holds = region().decide(*guard)) return (*this)(e->args[*holds ? 0 : 1]);
    }
    const auto side = [&](int k) {
      if (is_literal(e->args[k])) return e->args[k];
      Place& part = unfolder_.place_of(region().where(*guard, k == 0));
      return &part == &place_ ? (*this)(e->args[k])
                              : Scope(unfolder_, sources_, dims_, part)(e->args[k]);
    };
    const Expr then = side(0);
    return Expr::if_else(*guard, then, side(1));
  }

  /// The last argument of a binder, whose own dimensions are `inner`, in loops of these sizes.
  Expr body(const Expr& binder, const Affines& inner, const Affines& sizes) {
    Affines dims = dims_;
    dims.resize(binder->first_dim, 0);
    Place& place = sizes.empty() ? place_ : unfolder_.place_of(region().extended(sizes));
    return Scope(unfolder_, sources_, ir::join(std::move(dims), inner), place)(binder->args[1]);
  }

  Expr reduce(const Expr& e) {
    const int64_t terms = ir::product(ir::bounds_on(e->index));
    const bool is_open = terms > 0 && ir::is_open(e->index);
    const bool is_of_program = sources_.kind == Sources::Kind::Tensors;
    if (!is_open && terms <= (is_of_program ? kAlwaysWrittenOut : 1)) return write_out(e);
    if (!is_open && unfolder_.is_thorough() && terms <= kMostEvaluated) {
      if (Expr sum = write_out(e, true)) return sum;
    }
    Affines inner, sizes;
    for (const Affine& size : e->index) {
      inner.push_back(size == 1 ? 0
                                : Affine::dim(region().depth() + static_cast<int>(sizes.size())));
      if (size != 1) sizes.push_back(size);
    }
    const Expr initial = (*this)(e->args[0]);
    return reduced(e->op, region().depth(), sizes, initial, body(e, inner, sizes));
  }

  Expr bind(const Expr& e) {
    const Affine& last = e->index[0];
    const int64_t highest = ir::open_range(last).high;
    if (highest <= 0) return body(e, {0}, {});
    const Expr value = (*this)(e->args[0]);
    if (is_literal(value) && !last.is_open()) {
      const bool is_negative = ir::is_signed(value->type) && value->value.to_int() < 0;
      const uint64_t known = is_negative ? 0 : std::min<uint64_t>(value->value.bits, highest);
      return body(e, {static_cast<int64_t>(known)}, {});
    }
    const int dim = region().depth();
    const Expr inside = body(e, {Affine::dim(dim)}, {last + 1});
    return is_literal(inside) ? inside : Expr::bind(dim, value, last, inside);
  }

  Unfolder& unfolder_;
  Sources sources_;
  Affines dims_;
  Place& place_;
  ScratchMap<const ir::ExprNode*, Expr> done_;
};

void Unfolder::stop_at(ArrayId array) {
  if (array == kNoArray || !read_.insert(array).second) return;
  const Expr& definition = meanings_.array(array).definition;
  if (!definition) return;
  ir::for_each(definition, [&](const Expr& e) {
    if (e->kind == Expr::Kind::Read) stop_at(e->source);
  });
}

Expr Unfolder::operator()(const Expr& e, const Sources& sources, const Affines& dims,
                          const Region& region) {
  return Scope(*this, sources, dims, place_of(region))(e);
}

Expr Unfolder::written_out(const Expr& reduction, const Region& region) {
  return Scope(*this, {}, ir::dims(region.depth()), place_of(region)).write_out(reduction);
}

Unfolder::Place& Unfolder::place_of(const Region& region) {
  const Region known = is_thorough() ? region : region.hull();
  uint64_t hash = 0;
  for (const auto& [low, high] : known.bounds()) hash = hash_mix(hash_mix(hash, low), high);
  for (auto [entry, end] = by_bounds_.equal_range(hash); entry != end; ++entry) {
    if (entry->second->region == known) return *entry->second;
  }
  return *by_bounds_.emplace(hash, &places_.emplace_back(Place{known}))->second;
}

/// Any home is right. The choice only decides whether the two sides meet.
const Tensor::Home* Unfolder::home_to_read(int number) {
  const std::vector<Tensor::Home>& homes = meanings_.tensor(number).homes;
  for (const Tensor::Home& home : homes) {
    if (read_.contains(home.array)) return &home;
  }
  if (homes.empty()) return nullptr;
  // Otherwise this is a branch that the kernel leaves out, and inlining might never end.
  const Expr& definition = meanings_.definition(number);
  const auto is_in_the_making = [&](const Tensor::Home& home) {
    return in_the_making_.contains(home.array);
  };
  const bool may_be_inlined = definition && (definition->kind == Expr::Kind::Read ||
                                             std::ranges::any_of(homes, is_in_the_making) ||
                                             meanings_.array(homes.front().array).count == 1);
  return may_be_inlined ? nullptr : &homes.front();
}

Expr Unfolder::read_tensor(int number, const Affines& index, Place& place) {
  const Tensor& tensor = meanings_.tensor(number);
  const ir::Type& type = tensor.type();
  if (type.count() == 0)
    return Expr::constant({type.element, 0});  // No element of it is ever read.
  const Expr key = Expr::read(number, type.element, index);
  if (const auto found = place.tensors.find(key); found != place.tensors.end())
    return found->second;

  const auto position = [&](const ir::Ints& strides) {
    Affine sum;
    for (size_t k = 0; k < index.size(); ++k) sum = sum + index[k] * strides[k];
    return place.region.simplify(sum);
  };
  Expr element;
  if (const Tensor::Home* home = home_to_read(number)) {
    element = read_array(home->array, type.element, position(home->strides), place);
  } else if (const Expr& definition = meanings_.definition(number);
             definition && nesting_ < kDeepestNesting) {
    ++nesting_;
    element = Scope(*this, {Sources::Kind::Tensors, &tensor.operands}, index, place)(definition);
    --nesting_;
  } else {
    // It stands for itself, and matches nothing that a kernel reads.
    element = Expr::read(kNoArray - 1 - number, type.element, {position(ir::strides(type.shape))});
  }
  return place.tensors[key] = element;
}

Expr Unfolder::read_array(ArrayId id, ElementType type, const Affine& position, Place& place) {
  Expr read = Expr::read(id, type, {position});
  if (id < 0) return read;
  const Array& array = meanings_.array(id);
  // What is out of bounds is in a branch that is never taken.
  const auto inside = [&] { return std::clamp<int64_t>(position.constant(), 0, array.count - 1); };
  if (array.constant && position.is_constant() &&
      (array.count == 1 || (array.count > 1 && mode_ != Mode::Literal))) {
    return Expr::constant(array.constant->at(inside()));
  }
  if (!array.definition) return read;
  if (const auto found = place.arrays.find(read); found != place.arrays.end()) return found->second;
  const Affines index = index_at(position, array.strides, place.region).first;
  ir::Guard live = array.live;
  for (ir::Constraint& c : live) c.value = place.region.simplify(c.value.substitute(index));
  return place.arrays[read] =
             Expr::if_else(live, Scope(*this, {}, index, place)(array.definition), read);
}

}  // namespace isoform::verify
