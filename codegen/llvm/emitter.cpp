#include "codegen/llvm/emitter.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "codegen/llvm/control.h"
#include "codegen/llvm/quotients.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;
using AtomKind = ir::AffineAtom::Kind;

Lanes number(const Module& m, int64_t value, ElementType type = ElementType::I64) {
  return constant(m, ir::Scalar::of_int(type, value));
}

/// An instruction on integers, of which one may be a scalar and the other a vector.
Lanes integer_op(Module& m, LLVMOpcode opcode, Lanes a, Lanes b) {
  const int lanes = std::max(a.count(), b.count());
  return {
      LLVMBuildBinOp(m.builder(), opcode, splat(m, a, lanes).value, splat(m, b, lanes).value, ""),
      a.type};
}

Lanes floor_divide(Module& m, Lanes x, Lanes divisor) {
  if (LLVMIsAConstantInt(divisor.value) == nullptr) {
    divisor = apply(m, ScalarOp::Maximum, {divisor, number(m, 1)});  // An open size may be 0.
  } else if (const uint64_t known = LLVMConstIntGetZExtValue(divisor.value);
             std::has_single_bit(known)) {
    return integer_op(m, LLVMAShr, x, number(m, std::countr_zero(known)));
  }
  // The complement of a negative number rounds the right way.
  const Lanes sign = integer_op(m, LLVMAShr, x, number(m, 63));
  const Lanes quotient = integer_op(m, LLVMUDiv, integer_op(m, LLVMXor, x, sign), divisor);
  return integer_op(m, LLVMXor, quotient, sign);
}

/// Splits items into lists whose members are `alike`, keeping their order.
template <class Item, class Alike>
std::vector<std::vector<Item>> partition_by(const std::vector<Item>& items, Alike alike) {
  std::vector<std::vector<Item>> lists;
  for (const Item& item : items) {
    const auto list = std::ranges::find_if(lists, [&](const auto& l) { return alike(l[0], item); });
    (list == lists.end() ? lists.emplace_back() : *list).push_back(item);
  }
  return lists;
}

bool differ_by_constant(const Affine& a, const Affine& b) {
  return std::ranges::equal(a.terms(), b.terms());
}

}  // namespace

Emitter::Scope::~Scope() {
  emitter_.state_ = std::move(state_);
  for (auto& learned = emitter_.learned_; learned.size() > learned_; learned.pop_back()) {
    emitter_.known_.erase(learned.back());
  }
}

void Emitter::bind(int dim, LLVMValueRef value) {
  state_.dims.resize(std::max<size_t>(state_.dims.size(), dim + 1));
  state_.dims[dim] = value;
}

void Emitter::vectorize(int dim, int width, int active) {
  state_.varying = width > 1 ? dim_bit(dim) : 0;
  state_.vector_dim = dim;
  state_.width = width;
  state_.active = active;
}

void Emitter::define(const Expr& e, Lanes value) {
  if (known_.insert_or_assign(e, value).second) learned_.push_back(e);
}

std::optional<int64_t> Emitter::lane_stride(const Affine& e) const {
  if (!varies(e)) return 0;
  if ((dims_of(e) & state_.varying) != dim_bit(state_.vector_dim)) return std::nullopt;
  return e.stride(state_.vector_dim);
}

Lanes Emitter::ramp(ElementType type, int64_t step) const {
  Registers lanes;
  for (int k = 0; k < state_.width; ++k) lanes.push_back(number(m_, k * step, type).value);
  return {LLVMConstVector(lanes.data(), state_.width), type};
}

Lanes Emitter::active_lanes() {
  return apply(m_, ScalarOp::Lt,
               {ramp(ElementType::I32, 1), number(m_, state_.active, ElementType::I32)});
}

Lanes Emitter::arithmetic(const ir::AffineAtom& atom, bool by_lane) {
  if (atom.kind == AtomKind::Dim) {
    expect(atom.index < state_.dims.size() && state_.dims[atom.index], "a dimension is in scope");
    const Lanes first{state_.dims[atom.index], ElementType::I64};
    const bool steps = by_lane && atom.index == state_.vector_dim && state_.width > 1;
    return steps ? integer_op(m_, LLVMAdd, first, ramp(ElementType::I64, 1)) : first;
  }
  if (atom.kind == AtomKind::Open) return {sizes_.at(atom.index), ElementType::I64};
  const Lanes a = arithmetic(atom.lhs, by_lane);
  const Lanes b = arithmetic(atom.rhs, by_lane);
  switch (atom.kind) {
    case AtomKind::Product:
      return integer_op(m_, LLVMMul, a, b);
    case AtomKind::Min:
      return apply(m_, ScalarOp::Minimum, {a, b});
    case AtomKind::Max:
      return apply(m_, ScalarOp::Maximum, {a, b});
    default:
      const Lanes quotient = floor_divide(m_, a, b);
      if (atom.kind == AtomKind::FloorDiv) return quotient;
      return integer_op(m_, LLVMSub, a, integer_op(m_, LLVMMul, quotient, b));
  }
}

Lanes Emitter::arithmetic(const Affine& e, bool by_lane) {
  // Outer dimensions come first and the offset last, so that common parts are found and hoisted.
  std::optional<Lanes> sum;
  for (const auto& [atom, coefficient] : e.terms()) {
    Lanes term = arithmetic(*atom, by_lane);
    if (coefficient != 1) term = integer_op(m_, LLVMMul, term, number(m_, coefficient));
    sum = sum ? integer_op(m_, LLVMAdd, *sum, term) : term;
  }
  if (!sum) return number(m_, e.offset());
  return e.offset() == 0 ? *sum : integer_op(m_, LLVMAdd, *sum, number(m_, e.offset()));
}

LLVMValueRef Emitter::index(const Affine& e) { return arithmetic(e, false).value; }

std::pair<LLVMValueRef, LLVMValueRef> Emitter::rounds_of(const Division& division,
                                                         LLVMValueRef share, LLVMValueRef rounds) {
  const Scope scope(*this);
  bind(0, share);
  bind(1, rounds);
  const Affine count = Affine::dim(1);
  return {index(division.begin.substitute({}, {&count, 1})),
          index(division.end.substitute({}, {&count, 1}))};
}

Lanes Emitter::clamped(Lanes x, const Affine& low, const Affine& high) {
  x = apply(m_, ScalarOp::Minimum, {x, {index(high), x.type}});
  return apply(m_, ScalarOp::Maximum, {x, {index(low), x.type}});
}

Walk Emitter::walk(const Affine& position, int64_t stride) {
  return {index(position - position.offset()), stride, state_.width, state_.active};
}

Lanes Emitter::holds(const ir::Guard& guard) {
  constexpr int64_t kFar = 1 << 30;
  std::optional<Lanes> all;
  for (const ir::Constraint& constraint : guard) {
    const std::optional<int64_t> stride = lane_stride(constraint.value);
    Lanes value;
    if (stride && *stride != 0 && std::abs(*stride) * state_.width < kFar) {
      // Only the sign matters, and narrow lanes are cheaper.
      value =
          convert(m_, clamped(arithmetic(constraint.value, false), -kFar, kFar), ElementType::I32);
      value = integer_op(m_, LLVMAdd, value, ramp(ElementType::I32, *stride));
    } else {
      value = arithmetic(constraint.value, true);
    }
    const Lanes one = apply(m_, constraint.is_equality ? ScalarOp::Eq : ScalarOp::Ge,
                            {value, number(m_, 0, value.type)});
    all = all ? apply(m_, ScalarOp::And, {*all, one}) : one;
  }
  return all ? *all : constant(m_, {ElementType::I1, 1});
}

Lanes Emitter::value(const Expr& e) {
  if (const auto found = known_.find(e); found != known_.end()) return found->second;
  const Lanes result = compute(e);
  define(e, result);
  return result;
}

Lanes Emitter::compute(const Expr& e) {
  switch (e->kind) {
    case Expr::Kind::Constant:
      return constant(m_, e->value);
    case Expr::Kind::Index:
      return arithmetic(e->index[0], true);
    case Expr::Kind::Read:
      return read(e);
    case Expr::Kind::Apply:
      return apply_op(e);
    case Expr::Kind::If:
      return branch(e);
    case Expr::Kind::Bind:
      return bind_data(e);
    case Expr::Kind::Reduce:
      reduce_together({e});
      return known_.at(e);
  }
  bug("unknown kind of expression");
}

Lanes Emitter::exponential_or_zeros(Lanes x) {
  constexpr double kUnderflows = -128;
  const Lanes vanishes =
      apply(m_, ScalarOp::Lt, {x, constant(m_, ir::Scalar::of_float(x.type, kUnderflows))});
  const Registers result = emit_if(
      m_, any_lane(m_, apply(m_, ScalarOp::Not, {vanishes})),
      [&] { return Registers{apply(m_, ScalarOp::Exponential, {x}).value}; },
      [&] { return Registers{constant(m_, {x.type, 0}, x.count()).value}; });
  return {result[0], x.type};
}

Lanes Emitter::apply_op(const Expr& e) {
  const Expr& first = e->args[0];
  if (e->op == ScalarOp::Convert && first->kind == Expr::Kind::Index && ir::is_integer(e->type)) {
    if (const int64_t stride = lane_stride(first->index[0]).value_or(0); stride != 0) {
      const Lanes start = convert(m_, arithmetic(first->index[0], false), e->type);
      return integer_op(m_, LLVMAdd, start, ramp(e->type, stride));
    }
  }
  if (e->op == ScalarOp::Convert) return convert(m_, value(first), e->type);
  if (e->op == ScalarOp::Bitcast) return bitcast(m_, value(first), e->type);
  if (expects_zeros_ && e->op == ScalarOp::Exponential && e->type == ElementType::F32) {
    return exponential_or_zeros(value(first));
  }
  if (spares_divider_) {
    if (const auto quotient = multiplied_quotient(m_, e, value(first))) return *quotient;
  }
  std::vector<Lanes> arguments;
  for (const Expr& argument : e->args) arguments.push_back(value(argument));
  const bool tests_place = first->kind == Expr::Kind::Apply && first->op == ScalarOp::Lt &&
                           first->args[0] == store_place_;
  if (e->op == ScalarOp::Select && tests_place && !varies(e))
    return {select_usual(m_, arguments[0].value, arguments[1].value, arguments[2].value), e->type};
  return apply(m_, e->op, std::move(arguments));
}

Lanes Emitter::read(const Expr& e) {
  const Array& array = arrays_[e->source];
  const Affine& position = e->index[0];
  const std::optional<int64_t> stride = lane_stride(position);
  if (state_.mask == nullptr && stride.value_or(0) != 0) {
    const int64_t offset = position.offset();
    return load_strided(m_, array, walk(position, *stride), {&offset, 1})[0];
  }
  if (stride == 1) {
    const Lanes mask = apply(m_, ScalarOp::And, {{state_.mask, ElementType::I1}, active_lanes()});
    return load(m_, e->type, element_address(m_, e->type, array.address, index(position)),
                state_.width, mask.value);
  }
  Lanes at = arithmetic(position, true);
  // Lanes on the other side of a guard may point anywhere, and what they load is not used.
  if (state_.mask != nullptr) at = clamped(at, 0, array.count - 1);
  if (at.count() > 1) return load_scattered(m_, array, at.value, state_.width, state_.active);
  return load(m_, e->type, element_address(m_, e->type, array.address, at.value));
}

void Emitter::read_together(const std::vector<Expr>& reads) {
  const auto are_neighbours = [](const Expr& a, const Expr& b) {
    return a->source == b->source && differ_by_constant(a->index[0], b->index[0]);
  };
  const auto offset_of = [](const Expr& read) { return read->index[0].offset(); };
  for (std::vector<Expr>& list : partition_by(reads, are_neighbours)) {
    std::ranges::sort(list, {}, offset_of);
    ir::Ints offsets;
    for (const Expr& read : list) offsets.push_back(offset_of(read));
    const Affine& position = list[0]->index[0];
    const std::vector<Lanes> loaded =
        load_strided(m_, arrays_[list[0]->source], walk(position, *lane_stride(position)), offsets);
    for (size_t k = 0; k < list.size(); ++k) define(list[k], loaded[k]);
  }
}

Lanes Emitter::branch(const Expr& e) {
  const Lanes condition = holds(e->guard);
  const int lanes = varies(e) ? state_.width : 1;
  const auto side = [&](int k) {
    const Scope scope(*this);
    if (condition.count() > 1) {
      Lanes mask = k == 0 ? condition : apply(m_, ScalarOp::Not, {condition});
      if (state_.mask != nullptr) mask = apply(m_, ScalarOp::And, {mask, {state_.mask, mask.type}});
      state_.mask = mask.value;
    }
    return splat(m_, values({&e->args[k], 1})[0], lanes);
  };
  if (condition.count() > 1) return apply(m_, ScalarOp::Select, {condition, side(0), side(1)});
  const Registers chosen = emit_if(
      m_, condition.value, [&] { return Registers{side(0).value}; },
      [&] { return Registers{side(1).value}; });
  return {chosen[0], e->type};
}

Lanes Emitter::place(Lanes wanted, const Affine& last) {
  if (wanted.count() > 1) return clamped(wanted, 0, last);
  Lanes nearest =  // An open axis may be empty.
      apply(m_, ScalarOp::Maximum, {{index(last), wanted.type}, number(m_, 0, wanted.type)});
  if (ir::is_signed(wanted.type)) {  // A second select would stay on the usual path.
    const Lanes is_below = integer_op(m_, LLVMAShr, wanted, number(m_, 63, wanted.type));
    nearest = integer_op(m_, LLVMAnd, nearest, apply(m_, ScalarOp::Not, {is_below}));
  }
  LLVMValueRef fits = LLVMBuildICmp(m_.builder(), LLVMIntULT, wanted.value, index(last + 1), "");
  return {select_usual(m_, fits, wanted.value, nearest.value), wanted.type};
}

Lanes Emitter::bind_data(const Expr& e) {
  const Lanes given = value(e->args[0]);
  const ElementType wide = ir::is_signed(given.type) ? ElementType::I64 : ElementType::U64;
  const Lanes position = place(convert(m_, given, wide), e->index[0]);
  const Scope scope(*this);
  bind(e->first_dim, position.value);
  if (position.count() > 1) state_.varying |= dim_bit(e->first_dim);
  return values({&e->args[1], 1})[0];
}

std::vector<Lanes> Emitter::values(std::span<const Expr> exprs) {
  std::vector<Expr> reductions, reads;
  std::unordered_set<const ir::ExprNode*> seen;
  const auto survey = [&](const auto& self, const Expr& e) -> void {
    if (known_.contains(e) || !seen.insert(e.get()).second) return;
    if (e->kind == Expr::Kind::Reduce) reductions.push_back(e);
    if (e->kind == Expr::Kind::Read && state_.mask == nullptr) {
      const int64_t stride = lane_stride(e->index[0]).value_or(0);
      if (stride != 0 && stride != 1) reads.push_back(e);
    }
    if (e->kind != Expr::Kind::Apply) return;
    for (const Expr& argument : e->args) self(self, argument);
  };
  for (const Expr& e : exprs) survey(survey, e);

  const auto share_loops = [&](const Expr& a, const Expr& b) {
    return a->first_dim == b->first_dim && a->index == b->index && varies(a) == varies(b);
  };
  for (const std::vector<Expr>& list : partition_by(reductions, share_loops)) reduce_together(list);
  read_together(reads);
  std::vector<Lanes> results;
  for (const Expr& e : exprs) results.push_back(value(e));
  return results;
}

void Emitter::store(std::span<const Store> stores) {
  const std::vector<Expr> exprs = exprs_of(stores);
  spares_divider_ = state_.width > 1 && waits_for_divider(exprs);
  expects_zeros_ = std::ranges::any_of(
      stores, [&](const Store& store) { return arrays_[store.target].has_zero_runs; });
  for (const Store& store : stores) {
    if (store.shift && store.shift->kind == Expr::Kind::Bind) store_place_ = store.shift->args[0];
  }
  values(exprs);
  store_place_ = {};
  spares_divider_ = expects_zeros_ = false;
  std::vector<const Store*> regular;
  for (const Store& store : stores) {
    const bool is_scattered = (store.shift && varies(store.shift)) || !lane_stride(store.position);
    if (!is_scattered) {
      regular.push_back(&store);
      continue;
    }
    Lanes at = arithmetic(store.position, true);
    if (store.shift) at = integer_op(m_, LLVMAdd, at, value(store.shift));
    store_scattered(m_, arrays_[store.target], at.value, state_.active, value(store.value));
  }
  const auto are_neighbours = [](const Store* a, const Store* b) {
    return a->target == b->target && a->shift == b->shift &&
           differ_by_constant(a->position, b->position);
  };
  for (std::vector<const Store*>& list : partition_by(regular, are_neighbours)) {
    std::ranges::sort(list, {}, [](const Store* store) { return store->position.offset(); });
    ir::Ints offsets;
    std::vector<Lanes> stored;
    for (const Store* store : list) {
      offsets.push_back(store->position.offset());
      stored.push_back(splat(m_, value(store->value), state_.width));
    }
    const Store& first = *list[0];
    Walk path = walk(first.position, state_.width == 1 ? 1 : *lane_stride(first.position));
    expect(path.stride != 0, "each point has its own place");
    if (first.shift) {
      path.position = LLVMBuildAdd(m_.builder(), path.position, value(first.shift).value, "");
    }
    store_strided(m_, arrays_[first.target], path, offsets, stored);
  }
}

void Emitter::hoist(std::span<const Expr> exprs, DimSet dims) {
  std::vector<Expr> invariants;
  std::unordered_set<const ir::ExprNode*> seen;
  const auto visit = [&](const auto& self, const Expr& e, DimSet inner) -> void {
    if (known_.contains(e) || !seen.insert(e.get()).second) return;
    if ((free_dims_(e) & inner) == 0) return invariants.push_back(e);
    // What a guard protects may be out of range elsewhere.
    if (e->kind == Expr::Kind::If) return;
    for (const Expr& argument : e->args) {
      self(self, argument, binds_dims(e) ? inner | dims_from(e->first_dim) : inner);
    }
  };
  for (const Expr& e : exprs) visit(visit, e, dims);
  values(invariants);
}

}  // namespace isoform::codegen
