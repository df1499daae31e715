#include "driver/layout/layouts.h"

#include <algorithm>

#include "codegen/plan/estimate.h"
#include "codegen/plan/planner.h"
#include "extract/tensor/choices.h"
#include "ir/rebuild.h"
#include "rules/dsl/rewrites.h"
#include "rules/graph/ranges.h"
#include "support/stopwatch.h"

namespace isoform::driver {
namespace {

constexpr size_t kMostTerms = 96;
constexpr int64_t kMostNodes = 2000;
/// A later term must be this much faster. A large weight keeps the first layout that is offered for
/// longer, so that kernels for other shapes can share it.
constexpr double kWorthChange = 1.01, kWorthOwnCopy = 1.05;
/// A kernel for open sizes is one of several, and the one for single rows keeps far weights narrow.
/// So each time over that a term holds a weight's narrowest bytes, it pays this share of its time.
constexpr double kPriceOfWideCopy = 0.25;

std::vector<rules::Rewrite> storage_rewrites(const OptimizeOptions& options) {
  rules::RuleSelection selection = selection_of(options);
  selection.is_storage = true;
  return ir::join(rules::make_rewrites(rules::library(), selection, options.pricing.target),
                  rules::make_rewrites(options.rules, selection, options.pricing.target));
}

OptimizeOptions for_one_thread(OptimizeOptions options) {
  options.pricing.target.threads = 1;
  options.pricing.lay_out = {};
  return options;
}

bool is_worth_sharing(const Site& site, const ir::Target& target) {
  for (ir::Value v = 0; v < site.term.argument_count(); ++v) {
    const int64_t large = site.are_weights_far ? target.l1_bytes : target.l2_bytes;
    if (site.around.is_weight[v] && site.term[v].type.bytes() >= large) return true;
  }
  return false;
}

/// How many times over the plan holds the site's weights, if each were as narrow as it can be.
double copies_held(const Site& site, const codegen::Plan& plan) {
  double least = 0, held = 0;
  for (ir::Value v = 0; v < site.term.argument_count(); ++v) {
    if (!site.around.is_weight[v]) continue;
    const ir::Type narrowest = site.term[v].type.with(site.around.narrowest[v]);
    const bool fits_nibbles = rules::least_nibble(site.around.ranges[v]).has_value();
    least += fits_nibbles ? narrowest.count() / 2 : narrowest.bytes();
  }
  for (const codegen::Buffer& buffer : plan.buffers) {
    if (buffer.place == codegen::Buffer::Place::Constants) held += buffer.bytes();
  }
  return least == 0 ? 1 : held / least;
}

}  // namespace

// The analyses would see that a layout changes nothing, and take it out again.
Layouts::Layouts(OptimizeOptions options)
    : options_(for_one_thread(std::move(options))),
      rewrites_(storage_rewrites(options_)),
      bans_{options_.banned_steps,
            {std::string(rules::kFoldRule), std::string(rules::kIndexMapRule)}} {}

double Layouts::price(const Site& site, const ir::Program& term) const {
  ir::Builder b;
  ir::Values arguments;
  for (const ir::Type& type : term.argument_types()) {
    const bool is_weight = site.around.is_weight[arguments.size()];
    arguments.push_back(is_weight ? extract::some_weight(b, type, type.element) : b.argument(type));
  }
  const ir::Target& target = options_.pricing.target;
  ir::Value result = b.call(term, arguments)[0];
  if (!site.order.empty()) result = b.transpose(result, site.order);
  const codegen::Plan plan =
      codegen::make_plan(ir::expanded(b.finish({result})), target, options_.pricing.numerics,
                         codegen::Purpose::Predict);
  const double seconds =
      codegen::estimate(plan, target.rates, site.are_weights_far ? 2.0 * target.l3_bytes : 0)
          .seconds;
  const bool has_siblings = site.are_weights_far && term[term.results()[0]].type.is_open();
  return has_siblings
             ? seconds * (1 + kPriceOfWideCopy * std::max(copies_held(site, plan) - 1, 0.0))
             : seconds;
}

const Layouts::Solution& Layouts::solve(const Site& site) {
  const uint64_t key = site.term.hash();
  for (auto [known, end] = solutions_.equal_range(key); known != end; ++known) {
    if (known->second.site == site) return known->second;
  }
  const rules::SaturationLimits limits{.nodes = kMostNodes,
                                       .interrupted = options_.limits.interrupted};
  rules::Saturation saturation =
      rules::saturate(site.term, rewrites_, limits, bans_, false, site.around);
  std::vector<ir::Choice> choices = extract::every_choice(saturation.alternatives(), kMostTerms);
  const bool may_be_shared = is_worth_sharing(site, options_.pricing.target);
  if (may_be_shared) std::ranges::rotate(choices, choices.begin() + 1);

  std::vector<double> prices(choices.size());
  for (size_t k = 0; k < choices.size() && choices.size() > 1; ++k)
    prices[k] = price(site, saturation.program(choices[k]));
  const double enough = std::ranges::min(prices) * (may_be_shared ? kWorthOwnCopy : kWorthChange);
  const ir::Choice& best =
      choices[std::ranges::find_if(prices, [&](double p) { return p <= enough; }) - prices.begin()];
  ir::Program program = saturation.program(best);
  return solutions_.emplace(key, Solution{site, std::move(saturation), best, std::move(program)})
      ->second;
}

ir::Program Layouts::of(const ir::Program& program) {
  return with_sites_replaced(
      program, *options_.pricing.narrowing, options_.pricing.target.l3_bytes,
      [&](const Site& site, const ir::Node&) -> const ir::Program& { return solve(site).program; });
}

bool Layouts::prove(const Solution& solution, const ir::Node& at, Optimized& result) {
  const Stopwatch validating;
  rules::Derivation derivation = solution.saturation.derive(solution.choice);
  for (ir::Step& step : derivation.steps) step.location = at.location;
  const std::vector<ir::Step> failed =
      admit_steps(solution.site.term, solution.site.around, derivation, options_, result);
  result.seconds.validate += validating.seconds();
  bans_.steps = ir::join(std::move(bans_.steps), failed);
  return failed.empty();
}

void Layouts::record_fates(const Solution& solution, Optimized& result) const {
  const Search search{solution.saturation, options_.pricing, solution.choice,
                      [&](const ir::Choice& other) {
                        return price(solution.site, solution.saturation.program(other));
                      }};
  for (const rules::Rule* rule : watched_rules(options_)) {
    if (rule->is_storage && rules::why_excluded(selection_of(options_), *rule).empty())
      record_fate(result.fates, diagnose(*rule, search));
  }
}

void Layouts::apply(Optimized& result) {
  const auto proved = [&](const Site& site, const ir::Node& at) -> const ir::Program& {
    const Solution* solution = &solve(site);
    while (!prove(*solution, at, result)) {
      std::erase_if(solutions_, [&](const auto& known) { return &known.second == solution; });
      solution = &solve(site);
    }
    record_fates(*solution, result);
    return solution->program;
  };
  result.program = ir::expanded(with_sites_replaced(result.program, *options_.pricing.narrowing,
                                                    options_.pricing.target.l3_bytes, proved));
}

extract::Pricing with_layouts(extract::Pricing pricing, const std::shared_ptr<Layouts>& layouts) {
  pricing.lay_out = [layouts](const ir::Program& program) { return layouts->of(program); };
  return pricing;
}

extract::Pricing with_layouts(const extract::Pricing& pricing) {
  return with_layouts(pricing, std::make_shared<Layouts>(OptimizeOptions{.pricing = pricing}));
}

}  // namespace isoform::driver
