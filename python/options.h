#pragma once

#include "isoform/options.h"
#include "python/threads.h"

namespace isoform::python {

/// The package's Options, in a form that background work can own.
class GivenOptions {
 public:
  /// `given` must live while the caller waits.
  explicit GivenOptions(nb::handle given);

  Options with(const Caller& caller) const;

 private:
  Options options_;
  nb::handle cost_;
};

RuleFile rule_file_of(nb::handle given);
Numerics numerics_of(std::string_view name);
Dialect dialect_of(std::string_view name);

}  // namespace isoform::python
