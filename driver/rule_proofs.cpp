#include "driver/rule_proofs.h"

#include <nlohmann/json.hpp>

#include "driver/cache.h"
#include "support/task.h"
#include "verify/accuracy/rule_test.h"
#include "verify/memo.h"

namespace isoform {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RuleProof, name, verdict, numerics, scope, trusted, detail,
                                   accuracy, backward_accuracy, loses_digits)

namespace driver {
namespace {

struct ProofKey {
  std::string text;

  uint64_t hash() const { return std::hash<std::string>()(text); }
  friend bool operator==(const ProofKey&, const ProofKey&) = default;
};

}  // namespace

RuleProof examine(const rules::Rule& rule, verify::Effort effort) {
  verify::RuleProof proof = verify::prove(rule, effort);
  RuleProof result{rule.name,
                   proof.verdict,
                   rule.numerics,
                   std::move(proof.scope),
                   std::move(proof.trusted),
                   std::move(proof.detail)};
  if (effort != verify::Effort::Quick && rule.numerics == Numerics::Relaxed &&
      proof.verdict != Verdict::Refuted) {
    const verify::RuleAccuracy accuracy = verify::test_accuracy(rule);
    result.accuracy = name(accuracy.forwards);
    result.backward_accuracy = name(accuracy.backwards);
    result.loses_digits = accuracy.forward_failure;
  }
  return result;
}

RuleProof examine_once(const rules::Rule& rule, const Options& options) {
  static verify::Memo<ProofKey, RuleProof> known;
  const std::string key = proof_key({rule.name, rule.text, rule.shared_text});
  return known.get({key}, [&] {
    if (const auto stored = options.cache ? find_cached_proof(key) : std::nullopt) {
      return nlohmann::json::from_msgpack(*stored).get<RuleProof>();
    }
    stop_if_interrupted();
    if (options.progress) options.progress("proving " + rule.name);
    RuleProof proof = examine(rule, verify::Effort::Thorough);
    std::string bytes;
    nlohmann::json::to_msgpack(proof, bytes);
    if (options.cache) store_cached_proof(key, bytes);
    return proof;
  });
}

}  // namespace driver

std::vector<RuleProof> prove(const RuleFile& file, const Options& options) {
  return Task::run(options.interrupted, [&] {
    std::vector<RuleProof> proofs;
    for (const rules::Rule& rule : rules::parse_rules(Source(file.name, file.text))) {
      proofs.push_back(driver::examine_once(rule, options));
    }
    return proofs;
  });
}

}  // namespace isoform
