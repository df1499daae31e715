#include "formats/onnx/import.h"

#include <algorithm>
#include <unordered_map>

#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

constexpr int64_t kFirstOpset = 7;
constexpr int64_t kLastOpset = 29;
/// Shape arithmetic is on lists of at most two amounts an axis. Larger constants are the
/// optimizer's to fold.
constexpr int64_t kMaxFoldedElements = 2 * ir::kMaxRank;

void for_each_node(const Graph& graph, const std::function<void(const GraphNode&)>& visit) {
  for (const GraphNode& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) for_each_node(*attribute.graph, visit);
    }
    visit(node);
  }
}

/// An Error that already names its node.
struct NodeError : Error {
  using Error::Error;
};

class Importer {
 public:
  explicit Importer(ir::Builder& builder) : builder_(builder), sizes_(builder) {}

  Terms import_graph(const Graph& graph, const std::map<std::string, Term>& inputs = {}) {
    Scope& scope = scopes_.emplace_back();
    for (const auto& [name, term] : inputs) scope.emplace(name, term);
    for (const StoredTensor& weight : graph.initializers) scope.emplace(weight.name, &weight);
    for (const GraphNode& node : graph.nodes) {
      try {
        import_node(node);
      } catch (ir::Undecided& question) {
        if (question.asker.empty())
          question.asker = fmt::format("node '{}' ({})", node.place(), node.op_type);
        throw;
      } catch (const NodeError&) {
        throw;
      } catch (const Error& error) {
        throw NodeError(
            fmt::format("node '{}' ({}): {}", node.place(), node.op_type, error.what()));
      }
    }
    Terms outputs;
    for (const ValueInfo& output : graph.outputs) outputs.push_back(look_up(output.name));
    scopes_.pop_back();
    return outputs;
  }

 private:
  /// An initializer becomes a constant when it is first used.
  using Scope = std::unordered_map<std::string, std::variant<Term, const StoredTensor*>>;

  Term look_up(const std::string& name) {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      const auto found = scope->find(name);
      if (found == scope->end()) continue;
      if (const auto* weight = std::get_if<const StoredTensor*>(&found->second)) {
        found->second = Term(builder_, builder_.constant((*weight)->value()));
      }
      return std::get<Term>(found->second);
    }
    fail("'{}' is not an input, an initializer or the output of an earlier node", name);
  }

  void import_node(const GraphNode& node) {
    builder_.set_location(std::make_shared<Location>(Location{node.place()}));
    Call call{builder_, sizes_, node};
    call.import_graph = [this](const Graph& graph) { return import_graph(graph); };
    for (const std::string& name : node.inputs) {
      call.given.push_back(name.empty() ? std::nullopt : std::optional(look_up(name)));
    }
    const Terms results = std::visit([&](auto translate) { return Terms{translate(call)}; },
                                     op_translations().at(node.op_type).translate);
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      if (!call.wants_output(k)) continue;
      if (k >= results.size()) fail("output {} ('{}') is not supported", k, node.outputs[k]);
      if (!scopes_.back().emplace(node.outputs[k], folded(results[k])).second) {
        fail("'{}' is defined twice", node.outputs[k]);
      }
    }
  }

  bool is_list_of_sizes(Term term) {
    return sizes_.follows_sizes(term.value()) && !ir::is_float(term.element()) &&
           !term.type().is_open() && term.count() <= kMaxFoldedElements;
  }

  /// A constant in place of a value that is computed from small constants only.
  Term folded(Term term) {
    for (auto v = static_cast<ir::Value>(foldable_.size()); v < builder_.size(); ++v) {
      const ir::Node& node = builder_[v];
      foldable_.push_back(!node.is(ir::kArgument) && !node.is_open() &&
                          node.type.count() <= kMaxFoldedElements &&
                          std::ranges::all_of(node.operands, [&](auto x) { return foldable_[x]; }));
    }
    if (is_list_of_sizes(term)) {
      // Exporters pick sizes out of shapes, and many of those are not open.
      try {
        const Term list = term.indices(sizes_.elements(term.value()).value());
        return list.reshape(term.extents()).to(term.element());
      } catch (const ir::Undecided&) {
        return term;  // The kernel can compute it, unless a later op needs it as a size.
      }
    }
    if (!foldable_[term.value()] || builder_[term.value()].is(ir::kConstant)) return term;
    return term.sibling(builder_.constant(*builder_.evaluate(term.value())));
  }

  ir::Builder& builder_;
  ir::SizeArithmetic sizes_;
  std::vector<Scope> scopes_;
  std::vector<bool> foldable_;
};

void check_ops(const Graph& graph) {
  std::map<std::string, std::vector<const GraphNode*>> missing;
  for_each_node(graph, [&](const GraphNode& node) {
    if (!is_default_domain(node.domain)) {
      missing[node.domain + "." + node.op_type].push_back(&node);
    } else if (!op_translations().contains(node.op_type)) {
      missing[node.op_type].push_back(&node);
    }
  });
  if (missing.empty()) return;
  std::string list;
  for (const auto& [op, nodes] : missing) {
    list += fmt::format("\n  {} (node '{}'{})", op, nodes[0]->place(),
                        nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "");
  }
  fail("the model uses {} not supported:{}", missing.size() > 1 ? "ops that are" : "an op that is",
       list);
}

void check_opset(const GraphNode& node) {
  // A function of one tensor alone meant the same in the earliest opsets.
  const bool is_timeless = node.inputs.size() == 1 && node.attributes.empty();
  if (node.opset > kLastOpset || (node.opset < kFirstOpset && !is_timeless)) {
    if (node.opset == 0) fail("the model imports no opset of the default domain");
    fail("opset {} is not supported; use onnx.version_converter to get one from {} to {}",
         node.opset, kFirstOpset, kLastOpset);
  }
}

void refuse_unknown_parts(const GraphNode& node) {
  const OpTranslation::Known& known = op_translations().at(node.op_type).known;
  const auto refuse = [&](const std::string& what) {
    fail("node '{}' ({}): {} is not supported", node.place(), node.op_type, what);
  };
  for (size_t k = known.inputs; k < node.inputs.size(); ++k) {
    if (!node.inputs[k].empty()) refuse(fmt::format("input {} ('{}')", k, node.inputs[k]));
  }
  const std::string names = fmt::format(" {} ", known.attributes);
  for (const auto& [name, attribute] : node.attributes) {
    if (name.find(' ') != std::string::npos || names.find(" " + name + " ") == std::string::npos) {
      refuse(fmt::format("attribute '{}'", name));
    }
  }
}

}  // namespace

const std::map<std::string_view, OpTranslation>& op_translations() {
  static const auto translations = [] {
    std::map<std::string_view, OpTranslation> by_name;
    for (const auto table :
         {activation_ops, attention_ops, branch_ops, contraction_ops, elementwise_ops, indexing_ops,
          recurrent_ops, reduction_ops, resampling_ops, shape_ops, window_ops}) {
      for (const OpTranslation& op : table()) by_name.emplace(op.name, op);
    }
    return by_name;
  }();
  return translations;
}

void check_support(const Graph& graph) {
  check_ops(graph);
  for_each_node(graph, check_opset);
  for_each_node(graph, refuse_unknown_parts);
}

std::set<std::string> compile_time_values(const Graph& graph) {
  std::vector<const GraphNode*> nodes;
  for_each_node(graph, [&](const GraphNode& node) { nodes.push_back(&node); });
  std::set<std::string> needed;
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const GraphNode& node = **next;
    const OpTranslation& op = op_translations().at(node.op_type);
    for (const auto& [position, name] : op.compile_time_inputs) {
      if (position < node.inputs.size()) needed.insert(node.inputs[position]);
    }
    const auto is_needed = [&](auto& name) { return !name.empty() && needed.contains(name); };
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      if (k != op.type_only_input) needed.insert(node.inputs[k]);
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (!attribute.graph) continue;
      for (const ValueInfo& output : attribute.graph->outputs) needed.insert(output.name);
    }
  }
  return needed;
}

Terms import_graph(const Graph& graph, const std::map<std::string, Term>& inputs,
                   ir::Builder& builder) {
  return Importer(builder).import_graph(graph, inputs);
}

}  // namespace isoform::formats::onnx
