#include "formats/onnx/stages.h"

#include <algorithm>

#include "formats/closed_body.h"
#include "formats/onnx/support.h"
#include "ir/limits.h"
#include "ir/open_sizes.h"
#include "ir/rebuild.h"
#include "support/bytes.h"
#include "support/hash.h"
#include "support/text.h"

namespace isoform::formats::onnx {
namespace {

constexpr int64_t kMaxNumbers = 4096;  ///< That one stage hands to the next.

/// The ops through which a shape is followed back, so that what is constant in it stays so.
bool is_shape_arithmetic(const ir::Builder& b, const ir::Node& node) {
  using enum ScalarOp;
  const std::array ops{&ir::kReshape,
                       &ir::kSlice,
                       &ir::kConcatenate,
                       &ir::kBroadcastInDim,
                       &ir::kTranspose,
                       &ir::kReverse,
                       &ir::kConvert,
                       &ir::kCompare,
                       &ir::elementwise(Select),
                       &ir::elementwise(Add),
                       &ir::elementwise(Subtract),
                       &ir::elementwise(Multiply),
                       &ir::elementwise(Negate)};
  return std::ranges::count(ops, node.op) > 0 &&
         std::ranges::all_of(node.operands, [&](ir::Value v) {
           return !ir::is_float(b.element(v)) && !b.type(v).is_open() &&
                  b.type(v).count() <= 2 * ir::kMaxRank;
         });
}

/// A float goes as its bits.
Term as_numbers(Term x) {
  return (ir::is_float(x.element()) ? signed_bits(x) : x).to(ElementType::I64).reshape({x.count()});
}

Term from_numbers(Term list, const ir::Type& type) {
  const bool is_float = ir::is_float(type.element);
  list = list.reshape(type.shape)
             .to(is_float ? ir::integer_type(ir::bit_width(type.element), true) : type.element);
  return is_float ? list.as(type.element) : list;
}

/// Without the values that no node has yet to read.
Progress still_needed(Progress progress, const Graph& graph) {
  std::set<std::string> live;
  const auto add_outputs = [&](const Graph& g) {
    for (const ValueInfo& output : g.outputs) live.insert(output.name);
  };
  add_outputs(graph);
  for_each_node(graph, [&](const GraphNode& node) {
    if (progress.done.contains(node.number)) return;
    for (const auto* names : {&node.inputs, &node.outputs})
      live.insert(names->begin(), names->end());
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) add_outputs(*attribute.graph);
    }
  });
  for (auto& [number, scope] : progress.scopes)
    std::erase_if(scope, [&](const auto& entry) {
      return !entry.second || !live.contains(entry.first.first);
    });
  return progress;
}

void for_each_term(Progress& progress, auto visit) {
  for (auto& [number, scope] : progress.scopes) {
    for (auto& [name, item] : scope) std::ranges::for_each(item->terms, std::ref(visit));
  }
}

/// By their numbers.
std::map<int, Affine> open_sizes_of(const ir::Program& program) {
  std::map<int, Affine> sizes;
  ir::any_node(program, [&](const ir::Node& node) {
    for (const ir::Attribute& attribute : node.attrs.values()) {
      const auto* amounts = std::get_if<Affines>(&attribute);
      for (const Affine& amount : amounts ? *amounts : Affines()) {
        for (const Affine& size : ir::open_sizes_in(amount))
          sizes.emplace(size.terms()[0].atom->index, size);
      }
    }
    return false;
  });
  return sizes;
}

/// All that a stage hands to the next.
struct Handover {
  std::shared_ptr<const ParsedModel> model;
  bool avoids_stages;
  std::string asker;
  Progress progress;  ///< Its Terms only hold places.
  /// Gives those Terms, from the sources of the numbers and then from the arrays.
  ir::Program prologue;
  size_t source_count;
  Ints array_order;  ///< The prologue's argument for each of the next stage's arrays.
  std::vector<ir::Interval> ranges;  ///< Of the prologue's open sizes, which are the first numbers.

  std::string key() const {
    std::string text = prologue.str() + ir::str(array_order) +
                       ir::str(Ints(progress.done.begin(), progress.done.end()));
    for (const auto& [low, high] : ranges) text += ir::str(Ints{low, high});
    for (const auto& [number, scope] : progress.scopes) {
      for (const auto& [name, item] : scope) {
        text +=
            fmt::format("\n{} {} {} {} {} {}", number, name.first, name.second, item->terms.size(),
                        item->is_sequence, item->narrow ? item->narrow->name : "");
      }
    }
    uint64_t hash = std::hash<std::string>()(text);
    ir::any_node(prologue, [&](const ir::Node& node) {
      if (node.is(ir::kConstant))
        hash = hash_mix(hash, std::hash<std::string_view>()(node.value().shared_bytes().view()));
      return false;
    });
    return fmt::format("{:016x}", hash);
  }

  ir::Program read(const Ints& numbers) const {
    std::vector<ir::Dimension> dimensions;
    Ints sizes;
    for (int k = 0; k < std::ssize(numbers); ++k) {
      sizes.push_back(ir::Sequel::may_be_size(numbers[k]) ? numbers[k] : 0);
      const bool is_new = k >= std::ssize(ranges);
      dimensions.push_back({is_new ? fmt::format("size {} for {}", k - ranges.size(), asker)
                                   : fmt::format("earlier size {}", k),
                            {{k, 0}},
                            is_new ? ir::class_of(sizes[k]) : ranges[k]});
    }
    return ir::read_with_open_sizes(dimensions, {}, sizes,
                                    [&](const Affines& open) { return read_at(numbers, open); });
  }

  ir::Program read_at(const Ints& numbers, Affines sizes) const {
    ir::Builder b;
    for (size_t k = 0; k < sizes.size(); ++k) {
      b.argument(ir::Type::of(ElementType::U8, {sizes[k], 0}));
      if (!ir::Sequel::may_be_size(numbers[k])) sizes[k] = numbers[k];
    }
    const ir::Program start = ir::at_sizes(prologue, sizes);
    ir::Values arguments(start.argument_count());
    for (const int64_t k : array_order) arguments[k] = b.argument(start[k].type);
    auto next = sizes.begin() + std::ssize(ranges);
    for (ir::Value k = 0; k < source_count; ++k) {
      const auto first = std::exchange(next, next + start[k].type.count());
      arguments[k] = from_numbers(Term(b, 0).indices(Affines(first, next)), start[k].type).value();
    }
    const ir::Values values = b.call(start, arguments);
    Progress resumed = progress;
    for_each_term(resumed, [&, k = 0](Term& term) mutable { term = Term(b, values[k++]); });
    return read_stage(model, b, resumed, avoids_stages);
  }
};

ir::Program cut(Handover handover, ir::Builder& b, const std::set<ir::Value>& sources,
                const std::string& reason) {
  ClosedBody prologue(b);
  for (const ir::Value v : sources) prologue.start_from(v);
  ir::Values handed;
  for_each_term(handover.progress,
                [&](Term term) { handed.push_back(prologue.bring(term).value()); });
  handover.prologue = prologue.builder().finish(handed);
  handover.source_count = sources.size();

  // Numbered anew, so that kernels of this stage for other sizes may share the next.
  Affines own_sizes, renumbered;
  for (const auto& [number, size] : open_sizes_of(handover.prologue)) {
    const ir::Interval range = handover.ranges.emplace_back(ir::open_range(size));
    renumbered.resize(number);
    renumbered.push_back(Affine::open(static_cast<int>(own_sizes.size()), range.low, range.high));
    own_sizes.push_back(size);
  }
  handover.prologue = ir::at_sizes(handover.prologue, renumbered);

  Terms numbers{Term(b, 0).indices(own_sizes)};
  for (const ir::Value v : sources) numbers.push_back(as_numbers({b, v}));
  const Term all_numbers = concatenate(numbers, 0);
  if (all_numbers.count() > kMaxNumbers)
    fail("{} needs {} numbers at compile time; the limit is {}", handover.asker,
         all_numbers.count(), kMaxNumbers);
  ir::Values results{all_numbers.value()};
  Ints forwarded, forwarded_places;
  for (int64_t k = std::ssize(sources); k < std::ssize(prologue.captured()); ++k) {
    const ir::Value v = prologue.captured()[k];
    if (b[v].is(ir::kArgument)) {
      forwarded.push_back(b[v].number("index"));
      forwarded_places.push_back(k);
    } else {
      results.push_back(v);
      handover.array_order.push_back(k);
    }
  }
  handover.array_order = ir::join(std::move(handover.array_order), forwarded_places);
  const std::string key = handover.key();
  const auto read = [handover = std::move(handover)](const Ints& found) {
    return handover.read(found);
  };
  return b.finish(results).with(
      {.sequel = std::make_shared<ir::Sequel>(ir::Sequel{key, forwarded, reason, read})});
}

ir::Program whole(const Graph& graph, const Items& outputs, const ir::Builder& b) {
  ir::Values results;
  std::vector<std::string> names;
  for (const Item& item : outputs) {
    names.push_back(graph.outputs[results.size()].name);
    if (item.is_sequence || item.narrow)
      fail("output '{}' is {}, which is not supported", names.back(),
           item.is_sequence ? "a sequence" : item.narrow->name);
    results.push_back(item.tensor().value());
  }
  return b.finish(results, names);
}

ir::Program with_sequel(const std::shared_ptr<const ParsedModel>& model, ir::Builder& b,
                        const Importer& importer, const Progress& start, bool avoids_stages) {
  const std::set<ir::Value> sources = sources_of(b, importer.needs());
  const std::string asker = importer.first_waiting()->str();
  std::string reason = fmt::format(
      "{} needs a size that depends on the data, so the model takes several kernels. "
      "Python, a ModelKernel and `isoform run` can run it",
      asker);
  // Numbers that are there from the start need no work, and all of it is better done in one piece.
  const bool is_given =
      std::ranges::all_of(sources, [&](ir::Value v) { return b[v].is(ir::kArgument); });
  if (is_given) {
    b.take_requirements();
    reason = fmt::format(
        "input '{0}' decides a shape or an axis, so it must be known at compile time; "
        "give it with --constant {0}=FILE.npy",
        b.finish({}).argument_names()[b[*sources.begin()].number("index")]);
  }
  return cut({model, avoids_stages, asker,
              still_needed(is_given ? start : importer.progress(), model->graph)},
             b, sources, reason);
}

}  // namespace

std::set<ir::Value> sources_of(const ir::Builder& b, const ir::Values& needs) {
  ir::SizeArithmetic sizes(b);
  std::set<ir::Value> sources, seen;
  ir::Values pending;
  for (const ir::Value v : needs) {
    if (b.element(v) == ElementType::I1)  // A test has fewer outcomes than its operands.
      sources.insert(v);
    else
      pending.push_back(v);
  }
  while (!pending.empty()) {
    const ir::Value v = pending.back();
    pending.pop_back();
    if (!sizes.depends_on_arguments(v) || !seen.insert(v).second) continue;
    if (is_shape_arithmetic(b, b[v]))
      pending = ir::join(std::move(pending), b[v].operands);
    else
      sources.insert(v);
  }
  return sources;
}

ir::Program read_stage(const std::shared_ptr<const ParsedModel>& model, ir::Builder& builder,
                       const Progress& start, bool avoids_stages) {
  return naming_model(model->name, [&] {
    Importer importer(builder, start, avoids_stages);
    const std::optional<Items> outputs = importer.advance(model->graph);
    ir::Program program = outputs ? whole(model->graph, *outputs, builder)
                                  : with_sequel(model, builder, importer, start, avoids_stages);
    ir::Boundary boundary = program.boundary();
    boundary.draws_noise = importer.draws_noise();
    return std::move(program).with(std::move(boundary));
  });
}

}  // namespace isoform::formats::onnx
