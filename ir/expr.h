#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/affine/affine.h"
#include "ir/affine/simplify.h"
#include "ir/scalar/scalar.h"

namespace isoform::ir {

struct ExprNode;

/// One element of a tensor, as a function of its index: what an op means. The interpreter
/// evaluates it, the prover encodes it, the code generator lowers it, the cost model counts it.
///
/// Dimensions 0 to rank - 1 are the index. Reduce and Bind each introduce the next unused
/// dimensions; "depth" is the number in scope at a place. Uniqued, so that equal subexpressions
/// are one object: walk it as a DAG, with a memo.
class Expr {
 public:
  enum class Kind : uint8_t {
    Constant,  ///< `value`.
    Index,     ///< The i64 value of `index[0]`.
    Read,      ///< Element `index` of tensor `source`. In range wherever it is evaluated.
    Apply,     ///< `op` of `args`.
    If,        ///< `args[0]` where `guard` holds, else `args[1]`. The other is not evaluated.
    Reduce,    ///< `args[0]`, combined by `op` with `args[1]` at each point of a box of sizes
               ///< `index`, whose dimensions start at `first_dim`. In any order.
    Bind,      ///< `args[1]`, with `first_dim` set to the integer `args[0]` clamped to
               ///< [0, index[0]]: an index that depends on data.
  };

  Expr() = default;
  static Expr constant(Scalar value);
  static Expr index(Affine value);
  static Expr read(int source, ElementType type, Affines index);
  /// The result's type follows from the arguments; not for Convert and Bitcast.
  static Expr apply(ScalarOp op, std::vector<Expr> args);
  /// `value` itself if it already has the type.
  static Expr convert(ElementType type, Expr value);
  static Expr bitcast(ElementType type, Expr value);
  static Expr if_else(Guard guard, Expr then, Expr otherwise);
  static Expr reduce(ScalarOp combiner, int first_dim, Affines sizes, Expr initial, Expr term);
  static Expr bind(int dim, Expr value, Affine highest, Expr body);
  /// The uniqued form of a node whose fields were edited.
  static Expr of(ExprNode node);

  const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  explicit operator bool() const { return node_ != nullptr; }
  std::string str() const;

  friend bool operator==(const Expr&, const Expr&) = default;

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Expr::Kind kind;
  ElementType type;
  ScalarOp op = ScalarOp::Add;
  int source = 0;
  int first_dim = 0;
  Scalar value;
  Affines index;
  Guard guard;
  std::vector<Expr> args;
  uint64_t hash = 0;

  friend bool operator==(const ExprNode&, const ExprNode&) = default;
};

/// A definition of rank index.size(), taken at `index`, for use at a place of the given depth.
Expr substitute(const Expr& definition, const Affines& index, int depth);

/// Replaces each Read by what `replace` returns for it at its depth. `depth` is that of `e`. With
/// substitute(), this inlines a producer into its consumer.
Expr replace_reads(const Expr& e, int depth,
                   const std::function<Expr(const Expr& read, int depth)>& replace);

/// The definition of an op's result, with those of its operands inlined.
Expr inline_operands(const Expr& definition, int rank, std::span<const Expr> operands);

/// Simplifies indices and decides guards within `bounds`, which has an entry for each dimension in
/// scope. Changes no arithmetic on elements.
Expr simplify(const Expr& e, const Bounds& bounds);

/// Calls `visit` once for each distinct subexpression, arguments first.
void for_each(const Expr& e, const std::function<void(const Expr&)>& visit);

}  // namespace isoform::ir

template <>
struct std::hash<isoform::ir::Expr> {
  size_t operator()(const isoform::ir::Expr& e) const { return e->hash; }
};
