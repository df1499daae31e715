#include "formats/onnx/import.h"

#include <algorithm>
#include <ranges>

#include "formats/loop_builder.h"
#include "formats/onnx/support.h"
#include "ir/control/loop.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// Shape arithmetic is on lists of at most two amounts an axis. Larger constants are the
/// optimizer's to fold.
constexpr int64_t kMaxFoldedElements = 2 * ir::kMaxRank;
/// A body may be read a few times, and so those inside it as many times more.
constexpr int kMaxLoopDepth = 8;

/// An Error that already names its node.
struct NodeError : Error {
  using Error::Error;
};

}  // namespace

/// Has a graph's values in scope for as long as it lives.
class Importer::Entered {
 public:
  Entered(Importer& importer, const Graph& graph, Scope& values, bool is_resumable)
      : importer_(importer), was_resumable_(std::exchange(importer.is_resumable_, is_resumable)) {
    Frame& frame = importer.frames_.emplace_back(Frame{&values});
    for (const StoredTensor& weight : graph.initializers)
      frame.weights.emplace(weight.name, &weight);
  }
  Entered(const Entered&) = delete;
  ~Entered() {
    importer_.frames_.pop_back();
    importer_.is_resumable_ = was_resumable_;
  }

 private:
  Importer& importer_;
  bool was_resumable_;
};

Importer::Importer(ir::Builder& builder, Progress progress, bool avoids_stages)
    : builder_(builder),
      sizes_(builder),
      progress_(std::move(progress)),
      avoids_stages_(avoids_stages) {
  for (auto& [number, scope] : progress_.scopes) {
    for (auto& [name, item] : scope)
      item = item.value().map([&](Term term) { return folded(term); });
  }
}

std::optional<Items> Importer::advance(const Graph& graph) {
  Scope& scope = progress_.scopes[graph.number];
  const Entered entered(*this, graph, scope, /*is_resumable=*/true);
  const auto is_ready = [&](const std::string& name) {
    for (const Frame& frame : frames_ | std::views::reverse) {
      const auto found = frame.values->find({name, ""});
      if (found != frame.values->end()) return found->second.has_value();
    }
    return true;
  };
  for (const GraphNode& node : graph.nodes) {
    if (progress_.done.contains(node.number)) continue;
    try {
      if (std::ranges::all_of(node.inputs, is_ready) &&
          std::ranges::all_of(node.captures, is_ready)) {
        import_node(node);
        progress_.done.insert(node.number);
        continue;
      }
    } catch (const Waiting& waiting) {
      needs_ = ir::join(std::move(needs_), waiting.needs);
      if (!first_waiting_) first_waiting_ = &node;
    }
    for (const std::string& name : node.outputs) scope.emplace(Name(name, ""), std::nullopt);
    scope.erase({"", ""});
  }
  return outputs_of(graph);
}

Items Importer::follow(const Graph& graph) {
  if (!is_resumable_) return run(graph, {});
  const std::optional<Items> outputs = advance(graph);
  if (!outputs) throw Waiting();
  progress_.scopes.erase(graph.number);
  for_each_node(graph, [&](const GraphNode& node) { progress_.done.insert(node.number); });
  return *outputs;
}

Items Importer::run(const Graph& graph, const Items& inputs) {
  if (inputs.size() != graph.inputs.size())
    fail("its graph takes {} inputs, but must take {}", graph.inputs.size(), inputs.size());
  Scope scope;
  for (size_t k = 0; k < inputs.size(); ++k)
    scope.emplace(Name(graph.inputs[k].name, ""), inputs[k]);
  const Entered entered(*this, graph, scope, /*is_resumable=*/false);
  for (const GraphNode& node : graph.nodes) import_node(node);
  return outputs_of(graph).value();
}

Items Importer::run_in(LoopBuilder& loop, Term turn, const Graph& graph, const Items& inputs) {
  if (loop_depth_ == kMaxLoopDepth) fail("loops nest more than {} deep", kMaxLoopDepth);
  Importer inner(turn.builder(), {}, true);
  inner.outer_ = this;
  inner.loop_ = &loop;
  inner.turn_ = turn;
  inner.loop_depth_ = loop_depth_ + 1;
  return inner.run(graph, inputs);
}

Terms Importer::settled(const Name& name, const Terms& values) {
  Scope& scope = *frames_.back().values;
  if (const auto known = scope.find(name); known != scope.end()) {
    const Terms& earlier = known->second.value().terms;
    if (!sizes_.depends_on_arguments(earlier[0].value())) return earlier;
  }
  if (!sizes_.depends_on_arguments(values[0].value())) return values;
  scope.insert_or_assign(name, Item(values));
  throw Waiting{{values[0].value()}};
}

Term Importer::noise() {
  if (outer_) return loop_->bring(outer_->noise());
  if (redrawn_) return redrawn_->first.slice(0, 0, 2);
  if (!noise_) noise_.emplace(builder_, builder_.argument({ElementType::U64, {2}}, "noise"));
  return *noise_;
}

Terms Importer::next_draw() {
  if (redrawn_)
    return {redrawn_->first.at(0, 2) + static_cast<double>(draws_++ - redrawn_->second)};
  if (!outer_) return {noise().scalar(static_cast<double>(draws_++))};
  Terms numbers{turn_.value().to(ElementType::U64)};
  for (const Term number : outer_->next_draw()) numbers.push_back(loop_->bring(number));
  return numbers;
}

Term Importer::noise_from(int64_t draw) {
  return concatenate({noise(), noise().scalar(static_cast<double>(draw)).reshape({1})}, 0);
}

std::optional<Item> Importer::look_up(const std::string& name) {
  for (Frame& frame : frames_ | std::views::reverse) {
    if (const auto found = frame.values->find({name, ""}); found != frame.values->end())
      return found->second;
    const auto weight = frame.weights.find(name);
    if (weight == frame.weights.end()) continue;
    if (const auto* stored = std::get_if<const StoredTensor*>(&weight->second))
      weight->second = constant_of(builder_, **stored).map([&](Term term) { return folded(term); });
    return std::get<Item>(weight->second);
  }
  if (!outer_) fail("'{}' is not an input, an initializer or the output of a node", name);
  return outer_->look_up(name).value().map([&](Term term) { return loop_->bring(term); });
}

std::optional<Items> Importer::outputs_of(const Graph& graph) {
  Items outputs;
  for (const ValueInfo& output : graph.outputs) {
    const std::optional<Item> item = look_up(output.name);
    if (!item) return std::nullopt;
    outputs.push_back(*item);
  }
  return outputs;
}

void Importer::import_node(const GraphNode& node) {
  try {
    translate(node);
  } catch (ir::Undecided& question) {
    if (question.asker.empty()) question.asker = node.str();
    throw;
  } catch (const NodeError&) {
    throw;
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    throw NodeError(fmt::format("{}: {}", node.str(), error.what()));
  }
}

void Importer::translate(const GraphNode& node) {
  builder_.set_location(std::make_shared<Location>(Location{node.place()}));
  Call call{*this, builder_, sizes_, node};
  for (const std::string& name : node.inputs)
    call.given.push_back(name.empty() ? std::nullopt : look_up(name));
  const Items results = op_translations().find(node.op())->second(call);
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    if (!call.wants_output(k)) continue;
    if (k >= results.size()) fail("output {} ('{}') is not supported", k, node.outputs[k]);
    const Item result = results[k].map([&](Term term) { return folded(term); });
    Frame& frame = frames_.back();
    if (frame.weights.contains(node.outputs[k]) ||
        !frame.values->emplace(Name(node.outputs[k], ""), result).second)
      fail("'{}' is defined twice", node.outputs[k]);
  }
}

Term Importer::folded(Term term) {
  for (auto v = static_cast<ir::Value>(foldable_.size()); v < builder_.size(); ++v) {
    const ir::Node& node = builder_[v];
    foldable_.push_back(!node.is(ir::kArgument) && !node.is_open() && !ir::waits_for_call(node) &&
                        node.type.count() <= kMaxFoldedElements &&
                        std::ranges::all_of(node.operands, [&](auto x) { return foldable_[x]; }));
  }
  if (sizes_.follows_sizes(term.value()) && !ir::is_float(term.element()) &&
      !term.type().is_open() && term.count() <= kMaxFoldedElements) {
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

}  // namespace isoform::formats::onnx
