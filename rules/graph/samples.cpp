// Some elements of a weight, worked out without the rest. Guards read them to tell what kind of
// numbers it holds.

#include <algorithm>

#include "ir/interpreter.h"
#include "ir/ops/ops.h"
#include "rules/graph/graph.h"
#include "support/bytes.h"

namespace isoform::rules {
namespace {

constexpr int64_t kSampledElements = 1024;
constexpr size_t kMostSampledOps = 128;
constexpr double kMostReadsAnElement = 1 << 13;

/// One element of a term over constants, with every definition inlined.
class Inliner {
 public:
  struct Element {
    ir::Expr value;
    double reads = 1;  ///< At most, for each element.
  };

  explicit Inliner(const TensorGraph& graph) : graph_(graph) {}

  const std::vector<ir::Tensor>& sources() const { return sources_; }

  std::optional<Element> of(Id id) {
    const Id node = graph_.defining_node(id);
    if (const auto found = elements_.find(node); found != elements_.end()) return found->second;
    if (++visits_ > kMostSampledOps) return std::nullopt;
    std::optional<Element> element = inlined(node);
    if (element && element->reads > kMostReadsAnElement) element.reset();
    return elements_[node] = element;
  }

 private:
  std::optional<Element> inlined(Id node) {
    const Label& label = graph_.label(node);
    const ir::Type& type = graph_.type(node);
    if (label.is(ir::kConstant)) {
      sources_.push_back(label.value());
      const int source = static_cast<int>(sources_.size()) - 1;
      return Element{ir::Expr::read(source, type.element, ir::dims(type.rank()))};
    }
    if (!label.op->define || label.is(ir::kArgument)) return std::nullopt;

    std::vector<Element> operands;
    std::vector<ir::Type> types;
    for (const Id operand : graph_.nodes.original_operands(node)) {
      const std::optional<Element> element = of(operand);
      if (!element) return std::nullopt;
      operands.push_back(*element);
      types.push_back(graph_.type(operand));
    }
    const ir::Expr definition = ir::define(*label.op, types, label.attrs);
    double reads = 0, terms = 1;
    ir::for_each(definition, [&](const ir::Expr& e) {
      if (e->kind == ir::Expr::Kind::Read) reads += operands[e->source].reads;
      if (e->kind == ir::Expr::Kind::Reduce) terms *= ir::product(ir::to_ints(e->index));
    });
    const auto inline_operand = [&](const ir::Expr& read, int depth) {
      return ir::substitute(operands[read->source].value, read->index, depth);
    };
    return Element{ir::replace_reads(definition, type.rank(), inline_operand),
                   std::max(reads * terms, 1.0)};
  }

  const TensorGraph& graph_;
  std::vector<ir::Tensor> sources_;
  std::unordered_map<Id, std::optional<Element>> elements_;
  size_t visits_ = 0;
};

/// Halves the longest axis until few elements are left.
ir::Ints sampled_shape(ir::Ints shape) {
  if (ir::product(shape) <= kMaxFoldedElements) return shape;
  while (ir::product(shape) > kSampledElements) {
    int64_t& longest = *std::ranges::max_element(shape);
    longest = (longest + 1) / 2;
  }
  return shape;
}

std::optional<WeightSample> sample_of(const TensorGraph& graph, Id cls) {
  Inliner inliner(graph);
  const std::optional<Inliner::Element> element = inliner.of(cls);
  if (!element) return std::nullopt;
  const ir::Ints& whole = graph.type(cls).shape;
  const ir::Ints shape = sampled_shape(whole);
  ir::Affines index = ir::dims(static_cast<int>(shape.size()));
  for (size_t k = 0; k < shape.size(); ++k) {
    if (shape[k] > 1) index[k] = floordiv(index[k] * (whole[k] - 1), shape[k] - 1);
  }
  const ir::Expr sampled = ir::substitute(element->value, index, static_cast<int>(shape.size()));
  WeightSample sample{ir::interpret(sampled, shape, inliner.sources()), inliner.sources()};
  for (const ir::Tensor& source : sample.sources) source.shared_bytes().page_out();
  return sample;
}

}  // namespace

Id TensorGraph::defining_node(Id id) const {
  const KnownConstant& known = facts(id).constant;
  return known.form == KnownConstant::Form::Literal ? known.node : id;
}

std::optional<ir::Tensor> TensorGraph::whole_value(Id cls) const {
  constexpr double kMostReads = 1 << 24;
  if (const Label& own = label(defining_node(cls)); own.is(ir::kConstant)) return own.value();
  Inliner inliner(*this);
  const std::optional<Inliner::Element> element = inliner.of(cls);
  if (!element || element->reads * static_cast<double>(type(cls).count()) > kMostReads) return {};
  return ir::interpret(element->value, type(cls).shape, inliner.sources());
}

const WeightSample* TensorGraph::sample(Id cls) {
  const auto [entry, is_new] = samples_.try_emplace(nodes.find(cls));
  if (is_new) entry->second = sample_of(*this, entry->first);
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace isoform::rules
