#include "ir/ops/op.h"

#include <algorithm>

#include "ir/affine/open.h"
#include "ir/limits.h"
#include "ir/ops/families.h"
#include "ir/program.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::ir {
namespace {

bool holds_kind(AttrKind kind, const Attribute& value) {
  const auto* number = std::get_if<int64_t>(&value);
  const auto* ints = std::get_if<Ints>(&value);
  const bool is_scalar_op = number && *number >= 0 && *number < std::ssize(scalar_ops());
  switch (kind) {
    case AttrKind::Axis:
    case AttrKind::Number:
      return number && *number >= 0;
    case AttrKind::Element:
      return number && *number >= 0 && *number < std::ssize(kElementTypes);
    case AttrKind::Combiner:
      return is_scalar_op && is_combiner(static_cast<ScalarOp>(*number));
    case AttrKind::Direction:
      return is_scalar_op && is_comparison(static_cast<ScalarOp>(*number));
    case AttrKind::Permutation:
      return ints && ints->size() <= kMaxRank && is_permutation(*ints);
    case AttrKind::Axes:
    case AttrKind::Labels:
      return ints && ints->size() <= kMaxRank && std::ranges::all_of(*ints, [&](int64_t k) {
               return (k >= 0 || kind == AttrKind::Labels) && std::ranges::count(*ints, k) == 1;
             });
    case AttrKind::Amounts:
      return ints || std::holds_alternative<Affines>(value);
    case AttrKind::Map:
      return std::holds_alternative<Affines>(value);
    case AttrKind::Value:
      return std::holds_alternative<Tensor>(value);
    case AttrKind::Regions:
      return std::holds_alternative<Bodies>(value);
  }
  return false;
}

std::string_view expectation(AttrKind kind) {
  switch (kind) {
    case AttrKind::Axis:
      return "an axis";
    case AttrKind::Axes:
      return "a list of distinct axes";
    case AttrKind::Permutation:
      return "a permutation";
    case AttrKind::Labels:
      return "a list of distinct labels";
    default:
      return "of another kind";
  }
}

OpView view_of(const OpDef& def, std::span<const Type> operands, const Attributes& attrs) {
  std::vector<SymbolicType> types;
  types.reserve(operands.size());
  for (const Type& type : operands) types.push_back(symbolic(type));
  return {def, std::move(types), attrs.values()};
}

}  // namespace

Role OpDef::role(size_t operand) const {
  return operands.empty() ? Role::Data : operands[std::min(operand, operands.size() - 1)].role;
}

std::optional<int> OpDef::amount_count(std::span<const SymbolicType> types,
                                       std::span<const Attribute> earlier) const {
  switch (declared || types.empty() ? Length::Free : attrs[earlier.size()].length) {
    case Length::Rank:
      return types[0].rank();
    case Length::Space:
      return std::max(types[0].rank() - 2, 0);
    case Length::Previous:
      return static_cast<int>(std::get<Ints>(earlier.back()).size());
    case Length::One:
      return 1;
    case Length::Two:
      return 2;
    case Length::Free:
      break;
  }
  return std::nullopt;
}

size_t OpDef::attr_index(std::string_view attr) const {
  for (size_t k = 0; k < attrs.size(); ++k) {
    if (attrs[k].name == attr) return k;
  }
  bug(fmt::format("{} has no attribute '{}'", name, attr));
}

OpView::OpView(const OpDef& def, std::vector<SymbolicType> operands,
               std::span<const Attribute> attrs, Guard* assumptions)
    : def_(def), operands_(std::move(operands)), attrs_(attrs), assumptions_(assumptions) {}

Affines OpView::amounts(std::string_view name) const {
  const Attribute& value = attr(name);
  const auto* constants = std::get_if<Ints>(&value);
  return constants ? to_affines(*constants) : std::get<Affines>(value);
}

Expr OpView::read(int operand, Affines index) const {
  return Expr::read(operand, element(operand), std::move(index));
}

void OpView::require(bool condition, std::string_view otherwise) const {
  if (condition) return;
  constexpr size_t kShownOperands = 8;
  std::vector<std::string> given;
  for (const SymbolicType& type :
       std::span(operands_).first(std::min(operands_.size(), kShownOperands))) {
    given.push_back(
        fmt::format("{}[{}]", name(type.element), joined(type.shape, ", ", &Affine::str)));
  }
  for (size_t k = 0; k < std::min(attrs_.size(), def_.attrs.size()); ++k) {
    const AttrSpec& spec = def_.attrs[k];
    const auto* ints = std::get_if<Ints>(&attrs_[k]);
    if ((ints && ints->size() <= kMaxRank) || spec.kind == AttrKind::Axis) {
      given.push_back(fmt::format("{} = {}", spec.name, str(spec, attrs_[k])));
    }
  }
  fail("{}({}): {}", def_.name, joined(given), otherwise);
}

void OpView::require(const Constraint& condition, std::string_view otherwise) const {
  if (const auto decided = condition.decided()) return require(*decided, otherwise);
  if (assumptions_ == nullptr) throw Undecided(Undecided::Need::Truth, condition);
  assumptions_->push_back(condition);
}

SymbolicType OpView::infer() const {
  const size_t named = def_.operands.size();
  require(def_.has(kVariadic) ? operands_.size() + 1 >= named : operands_.size() == named,
          "wrong number of operands");
  require(attrs_.size() == def_.attrs.size(), "wrong number of attributes");
  for (size_t k = 0; k < attrs_.size(); ++k) {
    const AttrSpec& spec = def_.attrs[k];
    if (!holds_kind(spec.kind, attrs_[k])) {
      require(false, fmt::format("'{}' must be {}", spec.name, expectation(spec.kind)));
    }
  }
  if (!def_.has(kOpaque)) return def_.infer(*this);
  def_.infer_results(*this);
  return {ElementType::I1, {}};
}

Type infer(const OpDef& def, std::span<const Type> operands, const Attributes& attrs) {
  const SymbolicType inferred = view_of(def, operands, attrs).infer();
  Type type = Type::of(inferred.element, inferred.shape);
  check_limits(type);
  return type;
}

Expr define(const OpDef& def, std::span<const Type> operands, const Attributes& attrs) {
  expect(def.define != nullptr, "the op has an element definition");
  const OpView view = view_of(def, operands, attrs);
  return view.define(def.infer(view).rank());
}

Attributes canonical_attributes(const OpDef& def, std::vector<Attribute> values) {
  bool well_formed = values.size() == def.attrs.size();
  for (size_t k = 0; well_formed && k < values.size(); ++k) {
    const auto* list = std::get_if<Affines>(&values[k]);
    if (list && def.attrs[k].kind == AttrKind::Amounts &&
        std::ranges::all_of(*list, &Affine::is_constant)) {
      values[k] = to_ints(*list);
    }
    well_formed = holds_kind(def.attrs[k].kind, values[k]);
  }
  if (well_formed && def.canonicalize) def.canonicalize(values);
  return Attributes(std::move(values));
}

std::span<const OpDef* const> all_ops() {
  static const OpList ops = [] {
    OpList all;
    for (const OpList& family : {leaf_ops(), elementwise_ops(), movement_ops(), indexing_ops(),
                                 reduction_ops(), winograd_ops(), opaque_ops()}) {
      all = join(std::move(all), family);
    }
    return all;
  }();
  return ops;
}

const OpDef* find_op(std::string_view name) {
  const auto found = std::ranges::find(all_ops(), name, &OpDef::name);
  return found == all_ops().end() ? nullptr : *found;
}

Affines checked_amounts(const OpView& op, std::string_view attr, size_t count,
                        std::optional<int64_t> least) {
  Affines amounts = op.amounts(attr);
  if (amounts.size() != count) {
    op.require(false, fmt::format("'{}' must have {} entries", attr, count));
  }
  for (size_t k = 0; least && k < count; ++k) {
    const Constraint enough = at_least(amounts[k], *least);
    if (enough.decided() != true) {
      op.require(enough, fmt::format("'{}' must be at least {}", attr, *least));
    }
  }
  return amounts;
}

void require_axes(const OpView& op, std::string_view attr, int rank) {
  const auto* single = std::get_if<int64_t>(&op.attr(attr));
  for (const int64_t axis : single ? Ints{*single} : op.ints(attr)) {
    if (axis >= rank) op.require(false, fmt::format("there is no axis {}", axis));
  }
}

void require_same_shape(const OpView& op, const Affines& a, const Affines& b) {
  op.require(a.size() == b.size(), "the ranks differ");
  for (size_t k = 0; k < a.size(); ++k) op.require(equal(a[k], b[k]), "the sizes differ");
}

void require_fill(const OpView& op, int operand) {
  op.require(op.rank(operand) == 0 && op.element(operand) == op.element(0),
             "the value must be a scalar of the tensor's element type");
}

SymbolicType stated_type(const OpView& op) {
  return {element_attr(op), checked_amounts(op, "shape", op.amounts("shape").size(), 0)};
}

Affine undilate(const Affine& position, const Affine& size, const Affine& step, Guard& guard) {
  guard.push_back(at_least(position, 0));
  guard.push_back(at_least((size - 1) * step, position));
  guard.push_back(equal(mod(position, step), 0));
  return floordiv(position, step);
}

}  // namespace isoform::ir
