// Turns an op's element definition back into tensor ops, so that a new op prints as it is.

#include <unordered_map>

#include "formats/mlir/expand.h"
#include "formats/mlir/print/lower.h"
#include "support/error.h"

namespace isoform::formats::mlir {
namespace {

using ir::Expr;
using ir::Value;

/// The points at which expressions are taken. Each value is a tensor with an element for each.
class Points {
 public:
  Points(const Lowered& site, const Ints& shape) : site_(site), b_(site.b) { extend(shape); }

  Value of(const Expr& e) {
    if (const auto found = known_.find(e); found != known_.end()) return found->second;
    const Value value = compute(*e);
    return known_[e] = value;
  }

 private:
  Value compute(const ir::ExprNode& e) {
    switch (e.kind) {
      case Expr::Kind::Constant:
        return b_.splat(e.value, shape_);
      case Expr::Kind::Index:
        return index(e.index[0]).value();
      case Expr::Kind::Read:
        return read(site_.operand(e.source), e.index);
      case Expr::Kind::Apply:
        return apply(e);
      case Expr::Kind::If:
        return b_.apply(ScalarOp::Select, {holds(e.guard), of(e.args[0]), of(e.args[1])});
      case Expr::Kind::Reduce:
        return reduce(e);
      case Expr::Kind::Bind:
        return bind(e);
    }
    bug("an expression of no known kind");
  }

  Term index(const ir::Affine& e) {
    return {b_, affine_value(b_, e, shape_, [&](int dim) { return dimensions_.at(dim); })};
  }

  /// Both sides of a guard are computed. The gather clamps what the unused side reads.
  Value read(Term source, const ir::Affines& at) {
    if (source.count() == 0) return zeros(b_, {source.element(), shape_});
    const Term position = index(ir::linearize(at, ir::to_affines(source.shape())));
    return source.flatten().gather(position, 0).value();
  }

  Value apply(const ir::ExprNode& e) {
    ir::Values args;
    for (const Expr& arg : e.args) args.push_back(of(arg));
    if (e.op == ScalarOp::Convert) return b_.convert(args[0], e.type);
    if (e.op == ScalarOp::Bitcast) return b_.bitcast(args[0], e.type);
    return b_.apply(e.op, args);
  }

  Value holds(const ir::Guard& guard) {
    std::optional<Term> all;
    for (const ir::Constraint& constraint : guard) {
      const Term met =
          index(constraint.value).apply(constraint.is_equality ? ScalarOp::Eq : ScalarOp::Ge, 0);
      all = all ? *all & met : met;
    }
    return all ? all->value() : b_.splat({ElementType::I1, 1}, shape_);
  }

  Value reduce(const ir::ExprNode& e) {
    Points inner = nested();
    inner.extend(ir::to_ints(e.index));
    const Value reduced = b_.reduce(inner.of(e.args[1]), b_.scalar(ir::identity(e.op, e.type)),
                                    ir::range(std::ssize(shape_), std::ssize(inner.shape_)), e.op);
    return b_.apply(e.op, {of(e.args[0]), reduced});
  }

  Value bind(const ir::ExprNode& e) {
    Points inner = nested();
    inner.dimensions_.push_back(
        clamp(0, as_indices({b_, of(e.args[0])}), index(e.index[0])).value());
    return inner.of(e.args[1]);
  }

  Points nested() const {
    Points inner = *this;
    inner.known_.clear();
    return inner;
  }

  /// Adds an axis and a dimension for each size.
  void extend(const Ints& sizes) {
    const int64_t rank = std::ssize(shape_);
    shape_ = ir::join(shape_, sizes);
    for (Value& dimension : dimensions_) {
      dimension = b_.broadcast(dimension, shape_, ir::range(0, rank));
    }
    for (const int64_t axis : ir::range(rank, std::ssize(shape_))) {
      dimensions_.push_back(b_.iota({ElementType::I64, shape_}, axis));
    }
  }

  const Lowered& site_;
  ir::Builder& b_;
  Ints shape_;
  ir::Values dimensions_;
  std::unordered_map<Expr, Value> known_;
};

}  // namespace

Value spell_definition(const Lowered& site) {
  const ir::Node& node = site.node;
  const Expr definition = ir::define(*node.op, site.source.types(node.operands), node.attrs);
  return Points(site, node.type.shape).of(definition);
}

}  // namespace isoform::formats::mlir
