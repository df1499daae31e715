#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "isoform/enums.h"
#include "isoform/operation.h"

namespace isoform {

/// Rules of the user's own: docs/rules.md.
struct RuleFile {
  std::string name;
  std::string text;

  static RuleFile read(const std::filesystem::path& path);
};

/// When one runs out, the best program so far is used and the report says so. Those left unset
/// have the defaults in docs/engine.md.
struct Limits {
  std::optional<int64_t> nodes;
  std::optional<int64_t> matches;
  std::optional<int64_t> iterations;
  std::optional<double> seconds;
};

enum class Extraction : uint8_t { Fast, Exact };

struct Options {
  Numerics numerics = Numerics::Relaxed;
  bool optimize = true;
  /// Proved before use, and used beside the built-in rules. A refuted rule is a CheckFailed.
  std::vector<RuleFile> rules;
  /// Takes rules that could be neither proved nor refuted. The report names them.
  bool allow_unproved_rules = false;
  std::vector<std::string> disabled_rules;
  Limits limits;
  Extraction extraction = Extraction::Fast;
  /// For comparison: applies the rules one at a time while the cost falls, instead of saturating.
  bool greedy = false;

  /// The most threads that a call uses; 0 for every CPU that the process and its container may use.
  int threads = 0;
  /// Whether kernels and the proofs of rules are kept in the cache on disk.
  bool cache = true;

  /// Polled often. When it returns true, the work stops with Interrupted.
  std::function<bool()> interrupted;
  /// Told of each stage as it starts.
  std::function<void(std::string_view stage)> progress;

  /// Takes the premises of docs/numerics.md on trust: no call checks them, and nothing falls back.
  bool assume_in_range = false;

  /// What optimize() prices for, and prints.
  Dialect dialect = Dialect::StableHlo;
  /// A price of your own for each op, finite and not negative: docs/cost-model.md.
  std::function<double(const PricedOperation&)> cost;
  /// Built-in rules of which the report is to say why they were not used, as it does of yours.
  std::vector<std::string> why;

  /// Makes it a CheckFailed if the loops of a kernel are not proved.
  bool require_proved_kernels = false;
};

}  // namespace isoform
