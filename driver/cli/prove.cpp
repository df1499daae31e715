#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/files.h"
#include "driver/report.h"
#include "driver/rule_proofs.h"
#include "rules/dsl/rule.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::cli {
namespace {

using driver::verdict_name;

struct ProveFlags {
  std::vector<std::string> files, names;
  bool json = false, thorough = false;
};

std::vector<rules::Rule> selected_rules(const ProveFlags& flags) {
  std::vector<rules::Rule> all;
  if (flags.files.empty()) all.assign(rules::library().begin(), rules::library().end());
  for (const std::string& path : flags.files) {
    const std::vector<rules::Rule> more = rules::parse_rules(read_source(path));
    if (more.empty()) fail("{} holds no rule", path);
    all.insert(all.end(), more.begin(), more.end());
  }
  for (const std::string& name : flags.names) {
    if (std::ranges::count(all, name, &rules::Rule::identity) == 0) {
      fail("no rule is named '{}'", name);
    }
  }
  std::erase_if(all, [&](const rules::Rule& rule) {
    return !flags.names.empty() && std::ranges::count(flags.names, rule.identity()) == 0;
  });
  return all;
}

nlohmann::ordered_json as_json(const rules::Rule& rule, const RuleProof& proof) {
  nlohmann::ordered_json entry{{"rule", rule.name},
                               {"verdict", verdict_name(proof.verdict)},
                               {"numerics", driver::numerics_name(rule.numerics)},
                               {"file", rule.source->name()},
                               {"comment", rule.comment}};
  if (proof.verdict == Verdict::Proved) {
    entry["scope"] = proof.scope;
    entry["trusted"] = proof.trusted;
  } else {
    entry[proof.verdict == Verdict::Refuted ? "counterexample" : "reason"] = proof.detail;
  }
  if (!proof.accuracy.empty()) {
    entry["accuracy"] = proof.accuracy;
    entry["backward_accuracy"] = proof.backward_accuracy;
    if (!proof.loses_digits.empty()) entry["loses_digits"] = proof.loses_digits;
  }
  return entry;
}

std::string indented(const std::string& lines) {
  std::string text;
  for (const char c : "\n" + lines) text += c == '\n' ? "\n    " : std::string(1, c);
  return lines.empty() ? "" : text;
}

std::string accuracy_text(const RuleProof& proof) {
  if (proof.accuracy == "untested") {
    return "its accuracy is untested, since no example met its guards; it is never used backwards";
  }
  if (proof.accuracy == "failed") {
    return "it fails the test of accuracy, and is still applied as written:\n" + proof.loses_digits;
  }
  return proof.backward_accuracy == "failed"
             ? "it loses accuracy backwards, so it is never used that way"
             : "";
}

std::string as_text(const RuleProof& proof) {
  std::string text = fmt::format("{:8}{}", verdict_name(proof.verdict), proof.name);
  if (proof.verdict == Verdict::Proved) text += ": " + proof.scope;
  if (!proof.trusted.empty()) text += " (trusts " + joined(proof.trusted) + ")";
  return text + indented(proof.detail) + indented(accuracy_text(proof)) + "\n";
}

void prove_rules(const ProveFlags& flags) {
  const std::vector<rules::Rule> all = selected_rules(flags);
  const auto effort = flags.thorough ? verify::Effort::Exhaustive : verify::Effort::Quick;
  nlohmann::ordered_json entries = nlohmann::ordered_json::array();
  int refuted = 0, unknown = 0;
  for (const rules::Rule& rule : all) {
    const RuleProof proof = flags.files.empty() || flags.thorough ? driver::examine(rule, effort)
                                                                  : driver::examine_once(rule, {});
    refuted += proof.verdict == Verdict::Refuted;
    unknown += proof.verdict == Verdict::Unknown;
    entries.push_back(as_json(rule, proof));
    if (!flags.json) print(as_text(proof));
  }
  if (flags.json) {
    print(entries.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  }
  if (refuted + unknown > 0) {
    throw CheckFailed(fmt::format("{} proved, {} refuted, {} unknown",
                                  all.size() - refuted - unknown, refuted, unknown));
  }
  if (!flags.json) print(fmt::format("{} proved\n", all.size()));
}

}  // namespace

Command prove_command() {
  const auto flags = std::make_shared<ProveFlags>();
  return {"prove",
          "Proves rules, or finds counterexamples to them",
          {{"FILE", &flags->files, "Rule files; the built-in rules by default"},
           {"--rule", &flags->names, "Proves only the rule of this name"},
           {"--thorough", &flags->thorough,
            "Goes to higher ranks, which may take minutes, and tests accuracy"},
           {"--json", &flags->json, "Prints a list of {rule, verdict, ...}"}},
          [flags] { prove_rules(*flags); }};
}

}  // namespace isoform::cli
