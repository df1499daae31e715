#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/files.h"
#include "egraph/egglog.h"
#include "support/error.h"

namespace isoform::cli {
namespace {

struct SaturateFlags {
  std::string path;
  bool json = false;
  std::optional<int64_t> nodes, matches;
  std::optional<double> seconds;
};

std::string statistics_as_json(const egraph::Statistics& statistics) {
  using Json = nlohmann::ordered_json;
  Json rules = Json::array();
  for (const egraph::RuleStatistics& rule : statistics.rules) {
    rules.push_back({{"rule", rule.name},
                     {"matches", rule.matches},
                     {"applied", rule.applied},
                     {"seconds", rule.seconds}});
  }
  const Json json{{"nodes", statistics.nodes},
                  {"classes", statistics.classes},
                  {"seconds", statistics.seconds},
                  {"iterations", statistics.iterations.size()},
                  {"stop_reason", name(statistics.stop_reason)},
                  {"rules", rules}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string statistics_as_text(const egraph::Statistics& statistics) {
  std::string text = fmt::format("{}: {} nodes in {} classes, after {} iterations and {:.3f} s\n",
                                 name(statistics.stop_reason), statistics.nodes, statistics.classes,
                                 statistics.iterations.size(), statistics.seconds);
  for (const egraph::RuleStatistics& rule : statistics.rules) {
    text += fmt::format("{:>10} matches {:>9} applied {:>7.3f} s  {}\n", rule.matches, rule.applied,
                        rule.seconds, rule.name);
  }
  return text;
}

void saturate_file(const SaturateFlags& flags) {
  // About 2 GiB. A few lines of rules can ask for more memory than any machine has.
  constexpr int64_t kDefaultNodeLimit = 10'000'000;
  egraph::Limits limits{.nodes = flags.nodes.value_or(kDefaultNodeLimit)};
  limits.matches = flags.matches.value_or(limits.matches);
  limits.seconds = flags.seconds.value_or(limits.seconds);
  const Source source = read_source(flags.path);
  const egraph::Statistics statistics = egraph::run_egglog(source, limits);
  print(flags.json ? statistics_as_json(statistics) : statistics_as_text(statistics));
}

}  // namespace

Command saturate_command() {
  const auto flags = std::make_shared<SaturateFlags>();
  return {"saturate",
          "Runs the bare e-graph engine on a file in a subset of egglog",
          {{"FILE", &flags->path, "An .egg file, or - for standard input", {}, true},
           {"--json", &flags->json, "Prints JSON"},
           {"--node-limit", &flags->nodes, "Stops at this many nodes; ten million by default"},
           {"--match-limit", &flags->matches, "Stops a run after this many matches"},
           {"--time-limit", &flags->seconds, "Stops a run after this many seconds"}},
          [flags] { saturate_file(*flags); }};
}

}  // namespace isoform::cli
