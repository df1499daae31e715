#pragma once

#include <functional>
#include <initializer_list>
#include <limits>
#include <string_view>
#include <variant>

#include "formats/onnx/model.h"
#include "formats/onnx/narrow_types.h"
#include "formats/term.h"
#include "ir/size_arithmetic.h"

namespace isoform::formats::onnx {

inline constexpr size_t kAnyNumber = std::numeric_limits<size_t>::max();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Refuses a table of positions or weights that would take too long to work out while importing.
void check_table_size(int64_t entries);

/// A value of a graph: a tensor, or a sequence of them.
struct Item {
  Item(Term tensor, const NarrowType* type = nullptr) : terms{tensor}, narrow(type) {}
  explicit Item(Terms sequence) : terms(std::move(sequence)), is_sequence(true) {}

  Term tensor() const;
  Item map(const std::function<Term(Term)>& function) const;

  Terms terms;
  bool is_sequence = false;
  const NarrowType* narrow = nullptr;  ///< The model's type for it, if the Term only holds that.
};

using Items = std::vector<Item>;

Terms tensors_of(const Items& items);
Item constant_of(ir::Builder& builder, const StoredTensor& stored);

/// Thrown where a translation needs the numbers in a value that depends on the data. Its node is
/// read again in a later stage, which has them: see stages.h.
struct Waiting {
  ir::Values needs;
};

class Importer;

/// One node with its inputs, as an op's translation sees it. What is missing or of the wrong kind
/// is an Error, to which the importer adds the node's name.
struct Call {
  Importer& importer;
  ir::Builder& builder;
  ir::SizeArithmetic& sizes;
  const GraphNode& node;
  std::vector<std::optional<Item>> given;

  int64_t opset() const { return node.opset; }

  bool has_input(size_t k) const { return k < given.size() && given[k]; }
  const Item& item(size_t k) const;
  Term input(size_t k) const;
  std::optional<Term> optional_input(size_t k) const;
  /// An input that has this rank.
  Term input(size_t k, int rank) const;
  /// At least one.
  Terms inputs() const;
  /// Refuses inputs of mixed types, where a translation that widens them would not notice.
  void check_same_element_type() const;
  bool wants_output(size_t k) const { return k < node.outputs.size() && !node.outputs[k].empty(); }

  /// Makes it an error of the call, which names this node, unless every element is true.
  void require_at_run_time(Term holds, std::string_view otherwise) const;

  /// What another op gives for these inputs, with this node's attributes and any others.
  Terms as(std::string_view op, const std::vector<std::optional<Term>>& inputs,
           const std::map<std::string, Ints>& attributes = {}) const;

  /// An integer scalar as a size. If it has to be waited for, `kept` is computed along with it, and
  /// replaced by those results. A node asks for one at most.
  Affine size_from(Term count, Terms* kept = nullptr) const;

  /// The value of an input that must be known at compile time.
  ir::Tensor constant(size_t k) const;
  ir::Scalar constant_scalar(size_t k) const;
  /// Empty if the input is omitted.
  std::vector<double> constant_reals(size_t k) const;
  /// A list that was an attribute in early opsets and is input `k` in later ones.
  std::optional<Ints> list(std::string_view name, size_t k) const;
  Ints required_list(std::string_view name, size_t k) const;
  /// Likewise, where they may follow from open sizes.
  Affines amounts(size_t k) const;
  Affine amount(size_t k) const;
  Affines amounts(std::string_view name, size_t k) const;

  bool has(std::string_view name) const { return node.attributes.contains(name); }
  void require(std::string_view name) const;
  const NodeAttribute& attribute(std::string_view name) const;
  const Graph& graph(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback); }
  double real(std::string_view name, float fallback) const;
  Ints integers(std::string_view name, Ints fallback) const;
  /// Empty if the attribute is omitted.
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  /// A string attribute's value, which must be one of `options`. The first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> options) const;
};

/// How one ONNX op becomes ours.
struct OpTranslation {
  /// A node that has more is refused, so that a later opset cannot change a result unnoticed.
  struct Known {
    size_t inputs;
    std::string_view attributes;  ///< With spaces between.
  };

  std::string_view name;  ///< As GraphNode::op() gives it.
  Known known;
  /// Results that are Terms keep the narrow type of the first input.
  std::variant<Term (*)(const Call&), Terms (*)(const Call&), Items (*)(const Call&)> translate;

  Items operator()(const Call& call) const;
};

using OpTable = std::vector<OpTranslation>;

// One for each file in ops/.
OpTable activation_ops();
OpTable attention_ops();
OpTable contraction_ops();
OpTable control_flow_ops();
OpTable convolution_ops();
OpTable detection_ops();
OpTable elementwise_ops();
OpTable fused_attention_ops();
OpTable fused_ops();
OpTable indexing_ops();
OpTable linear_model_ops();
OpTable loss_ops();
OpTable normalization_ops();
OpTable pool_ops();
OpTable quantization_ops();
OpTable quantized_ops();
OpTable random_ops();
OpTable recurrent_ops();
OpTable reduction_ops();
OpTable resampling_ops();
OpTable selection_ops();
OpTable sequence_ops();
OpTable shape_ops();
OpTable signal_ops();

}  // namespace isoform::formats::onnx
