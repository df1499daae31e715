// Compiles a program region by region, some of them by other back ends, and runs them in a row.

#include <algorithm>
#include <cstring>
#include <utility>

#include "codegen/plan/regions.h"
#include "driver/arrays.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "ir/builder.h"
#include "isoform/backend.h"
#include "support/error.h"

namespace isoform {
namespace driver {
namespace {

/// In an annotation, back end k of an Offload is number k + 1.
constexpr int kOwnBackend = 0;

ir::Values values_at(const ir::Values& values, const ir::Values& positions) {
  return ir::pick(values, {positions.begin(), positions.end()});
}

/// Nothing for an op with an attribute that the public interface cannot show.
std::optional<Operation> describe_op(const ir::Program& program, ir::Value v) {
  const ir::Node& node = program[v];
  Operation op{.name = std::string(node.op->name), .type = to_public(node.type)};
  if (node.is(ir::kArgument)) return op;
  if (node.is(ir::kConstant)) {
    op.value = to_public(node.value());
    if (reinterpret_cast<uintptr_t>(op.value->data()) % ir::byte_size(op.type.element) != 0) {
      op.value = to_public(snapshot(*op.value));  // A weight borrowed from a file.
    }
    return op;
  }
  op.operands = node.operands;
  for (const ir::Value x : node.operands) op.operand_types.push_back(to_public(program[x].type));
  for (const auto& [name, kind] : node.op->attrs) {
    Builder::Attribute& value = op.attributes[std::string(name)];
    if (kind == ir::AttrKind::Element) {
      value = static_cast<ElementType>(node.number(name));
    } else if (kind == ir::AttrKind::Combiner || kind == ir::AttrKind::Direction) {
      value = std::string(ir::info(node.scalar_op(name)).name);
    } else if (std::holds_alternative<int64_t>(node.attr(name))) {
      value = node.number(name);
    } else if (std::holds_alternative<ir::Ints>(node.attr(name))) {
      value = node.ints(name);
    } else {
      return std::nullopt;
    }
  }
  return op;
}

/// A splat is filled in, since the back end may have no broadcast.
Region describe_region(const ir::Program& outlined, int threads) {
  ir::Builder b;
  ir::Values copies;
  for (const ir::Node& node : outlined.nodes()) {
    ir::Values operands = node.operands;
    for (ir::Value& operand : operands) operand = copies[operand];
    if (node.is(ir::kArgument)) {
      copies.push_back(b.argument(node.type));
      continue;
    }
    copies.push_back(b.copy(node, operands));
    if (node.is(ir::kBroadcastInDim) && b[operands[0]].is(ir::kConstant)) {
      copies.back() = b.add(ir::kConstant, {}, {*b.evaluate(copies.back())});
    }
  }
  const ir::Program body = b.finish(values_at(copies, outlined.results()));
  Region region{.results = body.results(), .threads = threads};
  for (ir::Value v = 0; v < body.size(); ++v) region.operations.push_back(*describe_op(body, v));
  return region;
}

/// Offers each region to the back end that supports its ops, and takes back those priced too high.
codegen::Annotation assign_backends(const ir::Program& program, const Offload& offload,
                                    const extract::Pricing& pricing, std::vector<Offer>& offers) {
  const std::vector<bool> is_constant = ir::constant_nodes(program);
  codegen::Annotation annotation = codegen::annotate(program, [&](ir::Value v) {
    const std::optional<Operation> op = is_constant[v] ? std::nullopt : describe_op(program, v);
    for (int k = 0; op && k < std::ssize(offload.backends); ++k) {
      if (offload.backends[k]->supports(*op)) return k + 1;
    }
    return kOwnBackend;
  });
  const std::vector<codegen::Region> regions = codegen::merge_regions(program, annotation);
  const codegen::Partition partition = codegen::outline(program, regions);
  for (size_t r = 0; r < regions.size(); ++r) {
    if (regions[r].backend == kOwnBackend) continue;
    const Backend& backend = *offload.backends[regions[r].backend - 1];
    const ir::Program& body = partition.calls[r].body;
    Offer offer{.backend = backend.name(),
                .ops = std::ssize(regions[r].nodes),
                .price = backend.price(describe_region(body, pricing.target.threads)),
                .own_price = extract::predict(body, pricing)};
    offer.taken = offload.whatever_the_price || offer.price < offer.own_price;
    if (!offer.taken) {
      for (const ir::Value v : regions[r].nodes) annotation[v] = kOwnBackend;
    }
    offers.push_back(std::move(offer));
  }
  return annotation;
}

/// Adds the outcome of one of our own regions to that of the whole program.
void accumulate(Outcome& whole, const Outcome& part) {
  Optimized& all = whole.optimized;
  const Optimized& one = part.optimized;
  all.steps = ir::join(std::move(all.steps), one.steps);
  all.proofs = ir::join(std::move(all.proofs), one.proofs);
  all.left_out = ir::join(std::move(all.left_out), one.left_out);
  all.cost_after += one.cost_after;
  if (one.saturation.nodes > all.saturation.nodes) all.saturation = one.saturation;
  all.seconds.saturate += one.seconds.saturate;
  all.seconds.extract += one.seconds.extract;
  all.seconds.validate += one.seconds.validate;
  whole.was_optimized = part.was_optimized;
  whole.user_rules = part.user_rules;
  whole.kernels = ir::join(std::move(whole.kernels), part.kernels);
  whole.workspace_bytes += part.workspace_bytes;
  whole.prove_seconds += part.prove_seconds;
  whole.compile_seconds += part.compile_seconds;
}

/// The calls of a partition, and where each of its values lives while they run.
class RegionSequence {
 public:
  RegionSequence(const ir::Program& program, const codegen::Partition& partition,
                 const std::vector<RunFunction>& functions, Offload offload)
      : offload_(std::move(offload)) {
    std::vector<ir::Type> types = program.argument_types();
    size_t most_arrays = 0;
    for (const codegen::Partition::Call& call : partition.calls) {
      types = ir::join(std::move(types), call.body.result_types());
      most_arrays = std::max(most_arrays, call.operands.size() + call.body.results().size());
    }
    reserve(most_arrays * sizeof(void*));  // The workspace starts with one call's pointers.
    std::vector<int> uses_left(types.size());
    for (const codegen::Partition::Call& call : partition.calls) {
      for (const ir::Value v : call.operands) ++uses_left[v];
    }

    std::vector<Home> homes;
    for (int k = 0; k < program.argument_count(); ++k) homes.push_back({Home::Argument, k});
    std::multimap<int64_t, int64_t> vacant;  // Offsets in the workspace, by size.
    for (size_t c = 0; c < partition.calls.size(); ++c) {
      const codegen::Partition::Call& call = partition.calls[c];
      if (call.operands.empty()) {
        homes = ir::join(std::move(homes), run_once(functions[c], call.body));
        continue;
      }
      Step& step = steps_.emplace_back(Step{functions[c], call.operands.size()});
      for (const ir::Value v : call.operands) step.arrays.push_back(homes[v]);
      for (const ir::Type& type : call.body.result_types()) {
        const auto result = std::ranges::find(partition.results, homes.size());
        if (result != partition.results.end()) {
          homes.push_back({Home::Result, result - partition.results.begin()});
        } else if (const auto spare = vacant.extract(type.bytes())) {
          homes.push_back({Home::Workspace, spare.mapped()});
        } else {
          homes.push_back({Home::Workspace, reserve(type.bytes())});
        }
        step.arrays.push_back(homes.back());
      }
      for (const ir::Value v : call.operands) {
        if (--uses_left[v] == 0 && homes[v].place == Home::Workspace) {
          vacant.emplace(types[v].bytes(), homes[v].index);
        }
      }
    }
    for (const ir::Value v : partition.results) results_.emplace_back(homes[v], types[v].bytes());
    workspaces_.emplace(workspace_bytes_);
  }

  int64_t workspace_bytes() const { return workspace_bytes_; }

  void run(const void* const* arguments, void* const* results) {
    runtime::Memory workspace = workspaces_->take();
    const auto address = [&](const Home& home) -> void* {
      if (home.place == Home::Argument) return const_cast<void*>(arguments[home.index]);
      if (home.place == Home::Result) return results[home.index];
      if (home.place == Home::Weight) return weights_[home.index].data();
      return workspace.get() + home.index;
    };
    void** const pointers = reinterpret_cast<void**>(workspace.get());
    for (const Step& step : steps_) {
      std::ranges::transform(step.arrays, pointers, address);
      step.function(pointers, pointers + step.argument_count);
    }
    for (size_t k = 0; k < results_.size(); ++k) {
      const auto& [home, bytes] = results_[k];
      if (bytes > 0 && address(home) != results[k]) std::memcpy(results[k], address(home), bytes);
    }
    workspaces_->give_back(std::move(workspace));
  }

 private:
  struct Home {
    enum { Argument, Result, Weight, Workspace } place;
    int64_t index;  ///< A position, or an offset in the workspace.
  };

  struct Step {
    RunFunction function;
    size_t argument_count;
    std::vector<Home> arrays;  ///< The arguments, then the results.
  };

  int64_t reserve(int64_t bytes) {
    constexpr int64_t kCacheLine = 64;
    const int64_t rounded = (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
    return std::exchange(workspace_bytes_, workspace_bytes_ + rounded);
  }

  /// A region without arguments gives the same results on every call.
  std::vector<Home> run_once(const RunFunction& function, const ir::Program& body) {
    std::vector<Home> homes;
    std::vector<void*> results;
    for (const ir::Type& type : body.result_types()) {
      homes.push_back({Home::Weight, std::ssize(weights_)});
      results.push_back(weights_.emplace_back(type).data());
    }
    function(nullptr, results.data());
    return homes;
  }

  Offload offload_;  ///< Outlives the functions that it made.
  std::vector<Step> steps_;
  std::vector<std::pair<Home, int64_t>> results_;  ///< With their sizes in bytes.
  std::vector<ir::Tensor> weights_;
  int64_t workspace_bytes_ = 0;
  std::optional<runtime::WorkspacePool> workspaces_;
};

}  // namespace
}  // namespace driver

Kernel compile(const Program& program, const Options& options, const Offload& offload) {
  using namespace driver;
  if (offload.backends.empty()) return compile(program, options);
  if (std::ranges::count(offload.backends, nullptr) > 0) fail("a back end is null");
  const ir::Program& input = program.ir();
  const extract::Pricing pricing = kernel_pricing(options, host_for(options));
  std::vector<Offer> offers;
  const codegen::Annotation annotation = assign_backends(input, offload, pricing, offers);
  if (std::ranges::none_of(offers, &Offer::taken)) {
    Outcome outcome = rewrite(input, options, pricing);
    outcome.offers = offers;
    return make_kernel(generate(outcome, options));
  }

  const codegen::Partition partition =
      codegen::outline(input, codegen::merge_regions(input, annotation));
  Outcome whole{.pricing = pricing, .ops_before = input.size() - input.argument_count()};
  whole.offers = offers;
  whole.optimized.cost_before = extract::predict(input, pricing);
  std::vector<RunFunction> functions;
  ir::Builder rejoined;  // The program as it runs, for the report.
  ir::Values values;
  for (const ir::Type& type : input.argument_types()) values.push_back(rejoined.argument(type));
  for (const auto& [number, body, operands] : partition.calls) {
    Outcome part;
    if (number == kOwnBackend) {
      part = rewrite(body, options, pricing);
      const codegen::Executable code(generate(part, options).compiled);
      functions.emplace_back(
          [code](const void* const* in, void* const* out) { code.run(in, out); });
      accumulate(whole, part);
    } else {
      const Backend& backend = *offload.backends[number - 1];
      const Region region = describe_region(body, pricing.target.threads);
      functions.push_back(backend.compile(region));
      if (!functions.back()) fail("back end '{}' made no function of a region", backend.name());
      whole.kernels.push_back({backend.name(), backend.price(region)});
      whole.optimized.cost_after += whole.kernels.back().predicted_seconds;
    }
    const ir::Values results = rejoined.call(number == kOwnBackend ? part.optimized.program : body,
                                             values_at(values, operands));
    values.insert(values.end(), results.begin(), results.end());
  }
  whole.optimized.program = rejoined.finish(values_at(values, partition.results));

  const auto sequence = std::make_shared<RegionSequence>(input, partition, functions, offload);
  whole.workspace_bytes += sequence->workspace_bytes();
  return make_kernel(
      {arguments_of(input), results_of(input), report_json(whole)},
      [sequence](const void* const* in, void* const* out) { sequence->run(in, out); });
}

}  // namespace isoform
