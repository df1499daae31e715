// Compiles a program region by region, some of them by other back ends, and runs them in a row.

#include <algorithm>

#include "codegen/plan/regions.h"
#include "driver/arrays.h"
#include "driver/describe.h"
#include "driver/offload/sequence.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "driver/signature.h"
#include "ir/assertions.h"
#include "ir/builder.h"
#include "isoform/backend.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform {
namespace driver {
namespace {

/// In an annotation, back end k of an Offload is number k + 1.
constexpr int kOwnBackend = 0;

ir::Values values_at(const ir::Values& values, const ir::Values& positions) {
  return ir::pick(values, {positions.begin(), positions.end()});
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
  add_search(whole, part);
  all.cost_after += one.cost_after;
  if (one.saturation.nodes > all.saturation.nodes) all.saturation = one.saturation;
  whole.was_optimized = part.was_optimized;
  whole.user_rules = part.user_rules;
  whole.kernels = ir::join(std::move(whole.kernels), part.kernels);
  whole.plan_faults = ir::join(std::move(whole.plan_faults), part.plan_faults);
  whole.plan_proof_seconds += part.plan_proof_seconds;
  whole.workspace_bytes += part.workspace_bytes;
  whole.compile_seconds += part.compile_seconds;
}

/// `input` is `original` with its status.
Kernel compile_by_region(const ir::Program& original, const ir::Program& input,
                         const codegen::Annotation& annotation, const Options& options,
                         const Offload& offload, Outcome whole) {
  const extract::Pricing& pricing = whole.pricing;
  const codegen::Partition partition =
      codegen::outline(input, codegen::merge_regions(input, annotation));
  whole.ops_before = input.size() - input.argument_count();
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
      if (options.require_proved_kernels) {
        throw CheckFailed(
            fmt::format("a kernel could not be proved: it runs in back end '{}'", backend.name()));
      }
      const Region region = describe_region(body, pricing.target.threads);
      functions.push_back(backend.compile(region));
      if (!functions.back()) fail("back end '{}' made no function of a region", backend.name());
      const verify::KernelProof on_trust{.verdict = ir::Verdict::Unknown,
                                         .reason = "it runs in another back end",
                                         .trusted = {backend.name()}};
      whole.kernels.push_back({backend.name(), backend.price(region), on_trust});
      whole.optimized.cost_after += whole.kernels.back().predicted_seconds;
    }
    const ir::Values results = rejoined.call(number == kOwnBackend ? part.optimized.program : body,
                                             values_at(values, operands));
    values.insert(values.end(), results.begin(), results.end());
  }
  whole.optimized.program = rejoined.finish(values_at(values, partition.results));

  // The deleter holds the back ends, which must outlive the functions that they made.
  const std::shared_ptr<RegionSequence> sequence(new RegionSequence(input, partition, functions),
                                                 [offload](RegionSequence* done) { delete done; });
  whole.workspace_bytes += sequence->workspace_bytes();
  Signature signature = Signature::of(original);
  signature.donations.clear();  // No region knows when the others are done with an argument.
  signature.donation_bounds.clear();
  return make_kernel(
      {std::move(signature), report_json(whole), {}, original.assertions()},
      [sequence](const void* const* in, void* const* out) { sequence->run(in, out); });
}

}  // namespace
}  // namespace driver

Kernel compile(const Program& program, const Options& options, const Offload& offload) {
  using namespace driver;
  if (offload.backends.empty()) return compile(program, options);
  if (std::ranges::count(offload.backends, nullptr) > 0) fail("a back end is null");
  require_fixed_sizes(program.ir(), "offering regions to back ends");
  if (std::ranges::any_of(program.ir().boundary().donations, &ir::Donation::is_asked)) {
    fail("a kernel that runs in several back ends cannot overwrite a donated argument");
  }
  return Task::run([&] {
    const ir::Program input = ir::with_status(program.ir());
    const extract::Pricing pricing = kernel_pricing(options, host_for(options));
    std::vector<Offer> offers;
    const codegen::Annotation annotation = assign_backends(input, offload, pricing, offers);
    if (std::ranges::any_of(offers, &Offer::taken)) {
      return compile_by_region(program.ir(), input, annotation, options, offload,
                               {.pricing = pricing, .offers = offers});
    }
    Outcome outcome = rewrite(program.ir(), options, pricing);
    outcome.offers = offers;
    return make_kernel(generate(outcome, options));
  });
}

}  // namespace isoform
