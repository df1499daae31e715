#include "driver/report.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "ir/open_sizes.h"
#include "ir/ops/ops.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

using Json = nlohmann::json;

constexpr int kReportVersion = 1;

/// Names from a model need not be UTF-8.
std::string dumped(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string_view accuracy_of(const RuleProof& rule) {
  return rule.accuracy.empty() ? "passed" : std::string_view(rule.accuracy);
}

Json why_not_json(const std::vector<RuleFate>& fates) {
  Json list = Json::array();
  for (const RuleFate& fate : fates) {
    if (fate.cause == RuleFate::Cause::Used) continue;
    list.push_back({{"rule", fate.rule}, {"cause", name(fate.cause)}, {"reason", fate.reason}});
    if (fate.loss) list.back()["loss"] = *fate.loss;
  }
  return list;
}

std::string why_not_lines(const Json& fates) {
  return joined(fates, "", [](const Json& fate) {
    return fmt::format("not used    {}: {}\n", fate["rule"].get<std::string>(),
                       fate["reason"].get<std::string>());
  });
}

std::string range_text(ir::Value argument, const ir::ValueRange& range) {
  const ir::ValueRange any = ir::ValueRange::any(range.low.type);
  const std::string name = ir::variable_name(argument);
  if (range.low == any.low && range.high == any.high) return name + " is not NaN";
  return fmt::format("{} is {}in [{}, {}]", name, range.may_be_nan ? "NaN or " : "",
                     range.low.str(), range.high.str());
}

std::string_view direction_name(const ir::Step& step) {
  return !step.runs_backwards ? "forwards" : step.runs_forwards ? "both" : "backwards";
}

Json step_json(const ir::Step& step, const Outcome& outcome) {
  Json variables = Json::object();
  for (ir::Value v = 0; v < step.claim.argument_count(); ++v) {
    variables[ir::variable_name(v)] = step.claim[v].type.str();
  }
  const Location location = step.location ? *step.location : Location();
  return {{"rule", step.rule},
          {"verdict", verdict_name(step.verdict)},
          {"numerics", numerics_name(step.numerics)},
          {"place", location.place},
          {"origin", location.origin},
          {"before", claim_side(step.claim, 0)},
          {"after", claim_side(step.claim, 1)},
          {"variables", variables},
          {"assumed", assumed_text(step, outcome)},
          {"direction", direction_name(step)},
          {"accuracy", accuracy_of(step, outcome)}};
}

Json kernel_json(const KernelOutcome& kernel) {
  Json json{{"name", kernel.name},
            {"predicted_seconds", kernel.predicted_seconds},
            {"verdict", verdict_name(kernel.proof.verdict)},
            {"steps", Json::array()},
            {"trusted", kernel.proof.trusted}};
  for (const verify::Liberty liberty : kernel.proof.liberties)
    json["steps"].push_back(name(liberty));
  if (!kernel.proof.reason.empty()) json["reason"] = kernel.proof.reason;
  return json;
}

Json saturation_json(const Outcome& outcome) {
  const egraph::Statistics& statistics = outcome.optimized.saturation;
  Json growth = Json::array(), rules = Json::array();
  for (const auto& [nodes, classes] : statistics.iterations) growth.push_back({nodes, classes});
  for (const egraph::RuleStatistics& rule : statistics.rules) {
    if (rule.matches == 0) continue;
    rules.push_back({{"rule", rule.name},
                     {"matches", rule.matches},
                     {"applied", rule.applied},
                     {"seconds", rule.seconds}});
  }
  return {{"stop_reason", outcome.was_optimized ? name(statistics.stop_reason) : "not_run"},
          {"nodes", statistics.nodes},
          {"classes", statistics.classes},
          {"iterations", statistics.iterations.size()},
          {"growth", growth},
          {"rules", rules}};
}

std::string rules_line(const Json& steps) {
  std::map<std::string, int> uses;
  for (const Json& step : steps) ++uses[step["rule"]];
  const auto counted = [](const auto& use) {
    return use.second > 1 ? fmt::format("{} x{}", use.first, use.second) : use.first;
  };
  return fmt::format("rules       {}\n", uses.empty() ? "none used" : joined(uses, ", ", counted));
}

std::string steps_line(const Json& steps, size_t left_out) {
  const auto proved = std::count_if(steps.begin(), steps.end(),
                                    [](const Json& step) { return step["verdict"] == "proved"; });
  const auto lossy = std::count_if(steps.begin(), steps.end(), [](const Json& step) {
    return step.value("accuracy", "") == "failed";
  });
  return fmt::format(
      "steps       {} of {} proved{}{}\n", proved, steps.size(),
      lossy ? fmt::format("; {} by rules that failed the test of accuracy", lossy) : "",
      left_out ? fmt::format("; {} more were left out", left_out) : "");
}

/// Kernels that were stored without verdicts count as unknown.
std::string kernels_lines(const Json& kernels, const Json& faults) {
  if (kernels.empty()) return "";
  const auto is_proved = [](const Json& kernel) { return kernel.value("verdict", "") == "proved"; };
  std::string text = fmt::format("kernels     {} of {} proved",
                                 std::ranges::count_if(kernels, is_proved), kernels.size());
  if (const auto first = std::ranges::find_if_not(kernels, is_proved); first != kernels.end()) {
    text += fmt::format("; {}: {}", first->value("name", ""),
                        first->value("reason", "it was never checked"));
  }
  for (const Json& fault : faults)
    text += "\nfault       " + plan_fault_sentence(fault.get<std::string>());
  return text + "\n";
}

std::string sizes_lines(const Json& sizes) {
  std::string lines;
  for (const Json& size : sizes) {
    const auto name = size["name"].get<std::string>(), op = size["fixed_by"].get<std::string>();
    if (!op.empty()) lines += fmt::format("sizes       {} needs '{}' as a number\n", op, name);
  }
  return lines;
}

std::string moves_lines(const Json& moves) {
  std::map<std::string, int> counts;
  for (const Json& move : moves) ++counts[move["what"]];
  return joined(counts, "", [](const auto& count) {
    return fmt::format("moved       {}{}\n", count.first,
                       count.second > 1 ? fmt::format(" x{}", count.second) : "");
  });
}

std::string offload_line(const Json& regions) {
  if (regions.empty()) return "";
  const auto taken = std::count_if(regions.begin(), regions.end(),
                                   [](const Json& region) { return region["offloaded"] == true; });
  return fmt::format("offloaded   {} of {} regions{}\n", taken, regions.size(),
                     taken < regions.size() ? "; the others are cheaper here" : "");
}

std::string time_line(const Json& seconds_by_stage, bool is_cached) {
  std::vector<std::string> stages;
  double total = 0;
  for (const char* stage : {"prove", "saturate", "extract", "validate", "loops", "codegen"}) {
    const double seconds = seconds_by_stage.value(stage, 0.0);
    total += seconds;
    if (seconds > 0) stages.push_back(fmt::format("{} {}", stage, duration_text(seconds)));
  }
  if (stages.empty()) return "";  // A standalone kernel keeps no times.
  return fmt::format("built in    {} ({}){}\n", duration_text(total), joined(stages),
                     is_cached ? ", earlier: taken from the cache" : "");
}

}  // namespace

std::string_view verdict_name(ir::Verdict verdict) {
  if (verdict == ir::Verdict::Proved) return "proved";
  return verdict == ir::Verdict::Refuted ? "refuted" : "unknown";
}

std::string_view numerics_name(Numerics numerics) {
  return numerics == Numerics::Strict ? "strict" : "relaxed";
}

std::vector<std::string> range_premises(const ir::Step& step) {
  std::vector<std::string> texts;
  for (ir::Value v = 0; v < std::ssize(step.premises); ++v) {
    if (step.premises[v].narrows()) texts.push_back(range_text(v, step.premises[v]));
  }
  return texts;
}

std::string assumed_text(const ir::Step& step, const Outcome& outcome) {
  const std::string_view standing =
      outcome.pricing.checks_premises ? " (checked in each call)" : " (taken on trust)";
  std::vector<std::string> facts = step.facts;
  for (ir::Value v = 0; v < std::ssize(step.assumed); ++v) {
    if (step.assumed[v].narrows()) facts.push_back(range_text(v, step.assumed[v]));
  }
  for (const auto& [v, type] : step.narrow)
    facts.push_back(fmt::format("{} fits {}", ir::variable_name(v), ir::name(type)));
  for (std::string& premise : range_premises(step)) facts.push_back(premise.append(standing));
  if (step.needs_stability) {
    facts.push_back(fmt::format("new intermediates stay in range and do not cancel{}", standing));
  }
  return joined(facts, "; ");
}

std::string_view accuracy_of(const ir::Step& step, const Outcome& outcome) {
  // The tests hold every built-in rule to it.
  const auto own = std::ranges::find(outcome.user_rules, step.rule, &RuleProof::name);
  return own == outcome.user_rules.end() ? "passed" : accuracy_of(*own);
}

std::string plan_fault_sentence(std::string_view fault) {
  return fmt::format(
      "The first plan was wrong, so a plain and slow one runs. Please report this: {}.", fault);
}

std::string claim_side(const ir::Program& claim, int side) {
  return ir::term_text(claim, claim.results()[side]);
}

std::string report_json(const Outcome& outcome) {
  const Optimized& optimized = outcome.optimized;
  const ir::Target& target = outcome.pricing.target;
  Json steps = Json::array(), left_out = Json::array();
  for (size_t k = 0; k < optimized.steps.size(); ++k) {
    steps.push_back(step_json(optimized.steps[k], outcome));
    steps.back()["trusted"] = optimized.proofs[k].trusted;
  }
  for (const ir::Step& step : optimized.left_out) {
    left_out.push_back(step_json(step, outcome));
    left_out.back()["reason"] = why_left_out(step);
  }
  Json default_layout = Json::array();
  for (const ir::Step& step : optimized.default_layout)
    default_layout.push_back(step_json(step, outcome));
  Json user_rules = Json::array(), kernels = Json::array();
  for (const RuleProof& rule : outcome.user_rules) {
    user_rules.push_back({{"rule", rule.name},
                          {"verdict", verdict_name(rule.verdict)},
                          {"scope", rule.scope},
                          {"accuracy", accuracy_of(rule)}});
  }
  for (const KernelOutcome& kernel : outcome.kernels) kernels.push_back(kernel_json(kernel));
  Json moves = Json::array();
  for (const ir::Move& move : optimized.moves) {
    const Location location = move.location ? *move.location : Location();
    moves.push_back({{"what", move.what}, {"place", location.place}, {"origin", location.origin}});
  }
  Json regions = Json::array();
  for (const Offer& offer : outcome.offers) {
    regions.push_back({{"backend", offer.backend},
                       {"ops", offer.ops},
                       {"price", offer.price},
                       {"own_price", offer.own_price},
                       {"offloaded", offer.taken}});
  }
  const ir::Boundary& boundary = optimized.program.boundary();
  Json sizes = Json::array(), conditions = Json::array(), donations = Json::array();
  for (const ir::Dimension& dimension : boundary.dimensions) {
    sizes.push_back({{"name", dimension.name},
                     {"low", dimension.range.low},
                     {"high", dimension.range.high},
                     {"fixed_by", dimension.fixed_by}});
  }
  for (const auto& [constraint, asker] : boundary.conditions) {
    conditions.push_back({{"what", ir::spelled(constraint, boundary.dimensions)}, {"op", asker}});
  }
  for (const ir::Donation& donation :
       outcome.results_in_place.empty() ? std::vector<ir::Donation>() : boundary.donations) {
    donations.push_back({{"argument", donation.argument},
                         {"result", donation.result},
                         {"appends", donation.growing_axis >= 0},
                         {"in_place", bool{outcome.results_in_place[donation.result]}}});
  }
  return dumped({
      {"version", kReportVersion},
      {"numerics", numerics_name(outcome.pricing.numerics)},
      {"target", {{"triple", target.triple}, {"cpu", target.cpu}, {"threads", target.threads}}},
      {"cached", false},
      {"cost",
       {{"before", optimized.cost_before},
        {"after", optimized.cost_after},
        {"unit", outcome.pricing.own_price ? "own" : "seconds"}}},
      {"ops",
       {{"before", outcome.ops_before},
        {"after", optimized.program.size() - optimized.program.argument_count()}}},
      {"sizes", sizes},
      {"size_conditions", conditions},
      {"donations", donations},
      {"saturation", saturation_json(outcome)},
      {"steps", steps},
      {"default_layout", default_layout},
      {"left_out", left_out},
      {"moves", moves},
      {"user_rules", user_rules},
      {"why_not", why_not_json(optimized.fates)},
      {"kernels", kernels},
      {"plan_faults", outcome.plan_faults},
      {"regions", regions},
      {"workspace_bytes", outcome.workspace_bytes},
      {"seconds",
       {{"prove", outcome.prove_seconds},
        {"saturate", optimized.seconds.saturate},
        {"extract", optimized.seconds.extract},
        {"validate", optimized.seconds.validate},
        {"loops", outcome.plan_proof_seconds},
        {"codegen", outcome.compile_seconds}}},
  });
}

std::string marked_cached(const std::string& report) {
  // Spares parsing a long report. Quotes inside strings are escaped, so this can only be the key.
  constexpr std::string_view kFresh = "\"cached\": false";
  return std::string(report).replace(report.find(kFresh), kFresh.size(), "\"cached\": true");
}

std::string summarize_own_rules(const std::string& report) {
  const Json parsed = Json::parse(report);
  std::set<std::string> lossy;
  for (const Json& step : parsed["steps"]) {
    if (step["accuracy"] == "failed") lossy.insert(step["rule"]);
  }
  return why_not_lines(parsed["why_not"]) + joined(lossy, "", [](const std::string& rule) {
           return fmt::format("lossy       {} was used, and fails the test of accuracy\n", rule);
         });
}

std::string summarize(const std::string& text) {
  const Json report = Json::parse(text);
  const Json &saturation = report["saturation"], &cost = report["cost"];
  const bool is_own = cost.value("unit", "") == "own";
  return rules_line(report["steps"]) + steps_line(report["steps"], report["left_out"].size()) +
         kernels_lines(report["kernels"], report.value("plan_faults", Json::array())) +
         sizes_lines(report.value("sizes", Json::array())) +
         moves_lines(report.value("moves", Json::array())) +
         why_not_lines(report.value("why_not", Json::array())) +
         fmt::format("saturation  {}: {} nodes in {} classes\n",
                     saturation["stop_reason"].get<std::string>(),
                     saturation["nodes"].get<int64_t>(), saturation["classes"].get<int64_t>()) +
         offload_line(report["regions"]) +
         fmt::format("predicted   {} before, {} after\n", price_text(cost["before"], is_own),
                     price_text(cost["after"], is_own)) +
         time_line(report["seconds"], report["cached"]);
}

}  // namespace isoform::driver
