#pragma once

#include <functional>
#include <initializer_list>
#include <limits>
#include <string_view>
#include <variant>

#include "formats/onnx/model.h"
#include "formats/term.h"
#include "ir/size_arithmetic.h"

namespace isoform::formats::onnx {

inline constexpr size_t kAnyNumber = std::numeric_limits<size_t>::max();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Refuses a table of positions or weights that would take too long to work out while importing.
void check_table_size(int64_t entries);

/// One node with its inputs, as an op's translation sees it. What is missing or of the wrong kind
/// is an Error, to which the importer adds the node's name.
struct Call {
  ir::Builder& builder;
  ir::SizeArithmetic& sizes;
  const GraphNode& node;
  std::vector<std::optional<Term>> given;
  /// Imports a graph that may use the values in scope, and returns its outputs.
  std::function<Terms(const Graph&)> import_graph;

  int64_t opset() const { return node.opset; }

  bool has_input(size_t k) const { return k < given.size() && given[k]; }
  Term input(size_t k) const;
  /// An input that has this rank.
  Term input(size_t k, int rank) const;
  /// At least one.
  Terms inputs() const;
  /// Refuses inputs of mixed types, where a translation that widens them would not notice.
  void check_same_element_type() const;
  bool wants_output(size_t k) const { return k < node.outputs.size() && !node.outputs[k].empty(); }

  /// Makes it an error of the call, which names this node, unless every element is true.
  void require_at_run_time(Term holds, std::string_view otherwise) const;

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
  Affines amounts(std::string_view name, size_t k) const;

  bool has(std::string_view name) const { return node.attributes.contains(name); }
  void require(std::string_view name) const;
  const NodeAttribute& attribute(std::string_view name) const;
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
  struct CompileTimeInput {
    size_t position;
    std::string_view name;
  };

  /// A node that has more is refused, so that a later opset cannot change a result unnoticed.
  struct Known {
    size_t inputs;
    std::string_view attributes;  ///< With spaces between.
  };

  std::string_view name;
  Known known;
  std::variant<Term (*)(const Call&), Terms (*)(const Call&)> translate;
  std::vector<CompileTimeInput> compile_time_inputs;
  /// The position of an input whose type matters but whose elements do not.
  std::optional<size_t> type_only_input;
};

using OpTable = std::vector<OpTranslation>;

// One for each file in ops/.
OpTable activation_ops();
OpTable attention_ops();
OpTable branch_ops();
OpTable contraction_ops();
OpTable elementwise_ops();
OpTable indexing_ops();
OpTable recurrent_ops();
OpTable reduction_ops();
OpTable resampling_ops();
OpTable shape_ops();
OpTable window_ops();

}  // namespace isoform::formats::onnx
