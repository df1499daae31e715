#include "isoform/properties.h"

#include <cmath>
#include <tuple>
#include <utility>

#include "driver/arrays.h"
#include "driver/properties/random_program.h"
#include "driver/properties/shrink.h"
#include "driver/signature.h"
#include "ir/builder.h"
#include "support/error.h"
#include "support/task.h"
#include "verify/counterexample.h"
#include "verify/programs/test_data.h"

namespace isoform::properties {
namespace {

Case as_case(const driver::Specimen& specimen) {
  Case result{Program(ir::make_body(specimen.program))};
  // Copies, since a caller may write to them, and some are constants of other cases.
  for (const Array& array : driver::to_public(specimen.arguments)) {
    result.arguments.push_back(driver::to_public(driver::snapshot(array)));
  }
  return result;
}

void check_domain(const Domain& domain) {
  constexpr int kMostSteps = 1000;
  constexpr int64_t kMostElements = 1 << 22;
  for (const std::string& name : domain.ops) {
    if (ir::find_op(name) == nullptr) fail("there is no op '{}'; docs/ops.md lists them", name);
  }
  if (domain.steps < 1 || domain.steps > kMostSteps) fail("steps must be from 1 to {}", kMostSteps);
  if (domain.elements < 1 || domain.elements > kMostElements) {
    fail("elements must be from 1 to {}", kMostElements);
  }
}

std::optional<std::string> failure_of(const Property& property, const Case& given) {
  try {
    return property(given);
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

std::string Case::str() const {
  std::string text = program.text();
  for (size_t k = 0; k < arguments.size(); ++k) {
    text +=
        fmt::format("// argument {} = {}\n", k, verify::tensor_text(driver::to_ir(arguments[k])));
  }
  return text;
}

Case random_case(uint32_t seed, const Domain& domain) {
  check_domain(domain);
  return Task::run([&] { return as_case(driver::random_specimen(seed, domain)); });
}

std::vector<Array> hard_data(const Program& program, uint32_t seed) {
  driver::require_fixed_sizes(program.ir(), "making test data");
  return Task::run([&] {
    const verify::TestData data({&program.ir()});
    return driver::to_public(seed % 2 == 0 ? data.special(seed) : data.hard(seed, seed));
  });
}

std::vector<Case> simpler_cases(const Case& failing) {
  driver::require_fixed_sizes(failing.program.ir(), "shrinking a case");
  driver::Signature::of(failing.program.ir()).sizes_of(failing.arguments);
  driver::Specimen specimen{failing.program.ir()};
  for (const Array& array : failing.arguments)
    specimen.arguments.push_back(driver::snapshot(array));
  return Task::run([&] {
    std::vector<Case> cases;
    for (const driver::Specimen& simpler : simpler_specimens(specimen))
      cases.push_back(as_case(simpler));
    return cases;
  });
}

std::optional<std::string> mismatch(const std::vector<Array>& got,
                                    const std::vector<Array>& expected, Numerics numerics) {
  if (got.size() != expected.size()) {
    return fmt::format("there are {} results, not {}", got.size(), expected.size());
  }
  for (size_t k = 0; k < got.size(); ++k) {
    const ir::Tensor own = driver::to_ir(got[k]), wanted = driver::to_ir(expected[k]);
    if (own.type() != wanted.type()) {
      return fmt::format("result {} is {}, not {}", k, own.type().str(), wanted.type().str());
    }
    for (int64_t at = 0, count = own.type().count(); at < count; ++at) {
      const ir::Scalar a = own.at(at), b = wanted.at(at);
      if (a == b || (std::isnan(a.to_float()) && std::isnan(b.to_float()))) continue;
      if (numerics == Numerics::Relaxed && a.to_float() == 0 && b.to_float() == 0) continue;
      const ir::Ints index = ir::to_ints(ir::delinearize(at, ir::to_affines(own.type().shape)));
      return fmt::format("at {} result {} is {}, not {}", ir::str(index), k, a.str(), b.str());
    }
  }
  return std::nullopt;
}

Outcome check(const Property& property, const Domain& domain, int cases, uint32_t seed) {
  if (cases < 1) fail("cases must be positive");
  for (; cases > 0; --cases, ++seed) {
    Case failing = random_case(seed, domain);
    std::optional<std::string> message = failure_of(property, failing);
    if (!message) continue;
    for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
      for (const Case& simpler : simpler_cases(failing)) {
        const std::optional<std::string> again = failure_of(property, simpler);
        if (!again) continue;
        std::tie(failing, message, has_shrunk) = std::tuple(simpler, again, true);
        break;
      }
    }
    return {failing, fmt::format("the case of seed {} fails, and shrinks to\n{}{}", seed,
                                 failing.str(), *message)};
  }
  return {};
}

}  // namespace isoform::properties
