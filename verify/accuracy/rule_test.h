#pragma once
// The test of a relaxed rule: both sides run on hard data that meets its guards and premises, and
// are compared with the left side in f64.

#include <string>
#include <string_view>

namespace isoform::rules {
struct Rule;
}

namespace isoform::verify {

enum class Accuracy : uint8_t {
  Passed,
  Failed,    ///< The new side was far worse, or alone out of range, or alone inexact.
  Untested,  ///< No example in f32 or a narrow float met the guards.
};

std::string_view name(Accuracy accuracy);

struct RuleAccuracy {
  Accuracy forwards = Accuracy::Passed;
  Accuracy backwards = Accuracy::Passed;
  /// For a direction that failed, the inputs and the errors.
  std::string forward_failure, backward_failure;
};

/// Seeded, so that a rule always gets the same answer. A strict rule passes untried.
RuleAccuracy test_accuracy(const rules::Rule& rule);

}  // namespace isoform::verify
