#pragma once

// Decides which values of a program are stored. Every other value is computed where it is used, by
// inlining its element definition.

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "codegen/plan/instantiate.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Where a stored value lies. The stride is 0 along an axis on which it does not vary.
struct Home {
  BufferId buffer = -1;
  ir::Ints strides;
  bool is_constant = false;

  /// Row-major in `shape`, which has a 1 for each axis that is not stored.
  static Home dense(BufferId buffer, const ir::Ints& shape, bool is_constant = false);
  ir::Affine position(const ir::Affines& index) const;
};

/// The axis along which a reduce_window is a running total.
struct ScanAxis {
  int axis = 0;
  bool backwards = false;
};

std::optional<ScanAxis> scan_axis(const ir::Node& node);

class Fusion {
 public:
  enum class Role : uint8_t {
    Inline,  ///< Has no home.
    Root,    ///< Has a stage of its own.
    Rider,   ///< Stored by the stage of its first user.
    Alias,   ///< A reshape that shares its operand's buffer.
    Update,  ///< A dynamic_update_slice that changes its operand, or a copy of it, in place.
    Scan,    ///< A reduce_window over all that comes before, or after, along one axis.
    Given,   ///< An argument, a constant, or an opaque op or its result.
  };

  Fusion(const ir::Program& program, const std::vector<Home>& arguments, const ir::Target& target,
         Numerics numerics, Purpose purpose);

  Role role(ir::Value v) const { return facts_[v].role; }
  /// Why a value that could have been inlined is not.
  std::string_view reason(ir::Value v) const { return facts_[v].reason; }
  /// A prediction leaves out how constants are made.
  bool is_planned(ir::Value v) const { return purpose_ != Purpose::Predict || !is_constant(v); }
  /// Known at compile time.
  bool is_constant(ir::Value v) const { return facts_[v].is_constant; }
  /// Its shape, with a 1 for each axis along which it does not vary.
  const ir::Ints& stored_shape(ir::Value v) const { return facts_[v].shape; }
  /// The last node whose stage reads `v`; past all nodes if `v` is a result.
  ir::Value last_reader(ir::Value v) const { return facts_[v].last_reader; }
  const ir::Values& riders(ir::Value root) const { return facts_[root].riders; }
  /// The ops that a root's stage computes, in order.
  std::vector<std::string_view> ops(ir::Value root) const;

  /// The element of `root`, then those of its riders, over its stored shape.
  std::vector<ir::Expr> expand(ir::Value root, const std::vector<Home>& homes) const;
  /// The element of `v`, which are updates of `scatter`, over their whole shape.
  ir::Expr update(ir::Value scatter, ir::Value v, const std::vector<Home>& homes) const;
  /// A stored value's element.
  ir::Expr load(ir::Value v, const ir::Affines& index, const std::vector<Home>& homes) const;

 private:
  /// A place where a value is read, if all between it and `root` is inlined.
  struct Site {
    ir::Value root;
    ir::Affines index;
    Context context;
    int nesting = 0;
    bool in_pack = false;

    bool same_place(const Site& other) const {
      return root == other.root && index == other.index && context == other.context;
    }
  };

  struct Facts {
    ir::Expr definition;
    ir::Ints shape;
    std::optional<ir::Scalar> splat;
    bool is_constant = false;
    bool is_formula = false;   ///< Made of iotas and scalars alone.
    bool is_laid_out = false;  ///< It is a `stored`, or rearranges or decodes one.
    bool needs_sizes = false;  ///< What is stored of it depends on an open size.
    bool reduces = false;
    bool contracts = false;
    bool branches = false;             ///< Its definition has a guard or an index from data.
    bool has_rounded_product = false;  ///< It is one, or a sum that holds one.
    int users = 0;
    double weight = 1;  ///< Instructions to compute it again, with what only it uses.

    Role role = Role::Inline;
    std::string_view reason;
    bool needs_home = false;
    bool is_result = false;
    std::optional<ir::Value> overwriter;  ///< The first update of it that may be made in place.
    std::optional<ir::Value> shown;  ///< An array with an overwriter that it is a large view of.
    bool is_donated = false;
    ir::Value last_reader = -1;
    std::vector<Site> sites;

    // Of a root:
    ir::Values riders;
    ir::Values inlined;
    int size = 0;
    std::vector<std::pair<ir::Bounds, bool>> reductions;  ///< Where each is, and if it contracts.
  };

  void learn(ir::Value v, const std::vector<Home>& arguments);
  void learn_definition(ir::Value v);
  std::optional<ir::Scalar> known_element(ir::Value v, const ir::Affines& index) const;
  bool has_rounded_product(ir::Value v) const;
  bool updates_in_place(const ir::Node& node) const;
  bool scans(const ir::Node& node) const;
  /// The value in whose buffer `v` lies.
  ir::Value unaliased(ir::Value v) const;
  /// The operands that `v` may update in place.
  std::span<const ir::Value> overwritten_by(ir::Value v) const;
  bool is_small_beside(ir::Value v, ir::Value array) const;
  std::optional<ir::Value> shown_by(ir::Value v) const;

  void decide(ir::Value v);
  Site own_site(ir::Value root) const { return site_over(root, facts_[root].shape); }
  static Site site_over(ir::Value root, const ir::Ints& shape);
  double evaluations(const Site& site, bool with_unrolling) const;
  /// Empty if it is better inlined.
  std::string_view reason_to_store(ir::Value v) const;
  double store_instructions(ir::Value v) const;
  /// If storing `v` lets an array that it reads be updated in place.
  bool spares_a_copy(ir::Value v) const;
  bool fits_as_reduction(ir::Value v) const;
  bool fits_in_scatter(ir::Value v, ir::Value scatter) const;
  std::optional<Site> ride(ir::Value v) const;
  void pass_on(ir::Value v, const Site& site);
  void add_site(ir::Value v, Site site);

  std::vector<ir::Expr> expand(const ir::Values& values, const Site& own,
                               const std::vector<Home>& homes) const;
  /// The element `e` of a node, whose operands are `operands`, as an FMA if it can be one.
  ir::Expr contract(ir::Value v, const ir::Expr& e, const std::vector<ir::Expr>& operands) const;

  const ir::Program& program_;
  const ir::Target& target_;
  Numerics numerics_;
  Purpose purpose_;
  std::vector<Facts> facts_;
};

}  // namespace isoform::codegen
