#include "python/checks.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "isoform/properties.h"
#include "python/arrays.h"
#include "python/options.h"
#include "python/text.h"

namespace isoform::python {
namespace {

const char* word_for(Verdict verdict) {
  return verdict == Verdict::Proved    ? "proved"
         : verdict == Verdict::Refuted ? "refuted"
                                       : "unknown";
}

const char* word_for(Numerics numerics) {
  return numerics == Numerics::Strict ? "strict" : "relaxed";
}

nb::list texts_of(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(lenient_str(text));
  return list;
}

nb::list prove_file(nb::handle file, bool cache) {
  const auto work = [rules = rule_file_of(file), cache](const Caller& caller) {
    return prove(rules, {.cache = cache, .interrupted = caller.interrupted});
  };
  nb::list proofs;
  for (const RuleProof& p : interruptibly(work)) {
    proofs.append(nb::make_tuple(p.name, word_for(p.verdict), word_for(p.numerics), p.scope,
                                 p.trusted, lenient_str(p.detail), p.accuracy, p.backward_accuracy,
                                 p.loses_digits));
  }
  return proofs;
}

nb::tuple compare(const Program& first, const Program& second, nb::handle options) {
  const Equivalence e = interruptibly([=, how = GivenOptions(options)](const Caller& caller) {
    return equal(first, second, how.with(caller));
  });
  return nb::make_tuple(word_for(e.verdict), word_for(e.numerics), texts_of(e.premises), e.trusted,
                        e.loses_digits, lenient_str(e.detail), to_numpy(e.inputs),
                        lenient_str(e.str()));
}

std::string score_prices(const std::vector<Program>& programs, nb::handle options, double seconds,
                         nb::handle measure) {
  return interruptibly([=, how = GivenOptions(options)](const Caller& caller) {
    Timing timing{seconds};
    if (!measure.is_none()) {
      timing.measure = [&](const Program& form) {
        const std::string text = form.text();
        double measured = 0;
        caller.run_on_own_thread([&] { measured = nb::cast<double>(measure(lenient_str(text))); });
        return measured;
      };
    }
    return score(programs, how.with(caller), timing);
  });
}

nb::tuple tuple_of(const properties::Case& given) {
  return nb::make_tuple(given.program, to_numpy(given.arguments));
}

nb::tuple draw_case(uint32_t seed, const std::vector<std::string>& ops, const nb::list& dtypes,
                    std::string_view numerics, int steps, int64_t elements) {
  properties::Domain domain{ops, {}, numerics_of(numerics), steps, elements};
  for (const nb::handle dtype : dtypes) domain.types.push_back(element_of(dtype));
  return tuple_of(properties::random_case(seed, domain));
}

}  // namespace

void define_checks(nb::module_& m) {
  m.def("prove", prove_file);
  m.def("equal", compare);
  m.def("score", score_prices, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  m.def("random_case", draw_case);
  m.def("hard_data", [](const Program& program, uint32_t seed) {
    return to_numpy(properties::hard_data(program, seed));
  });
  m.def("simpler_cases", [](const Program& program, const nb::tuple& arguments) {
    nb::list cases;
    for (const auto& simpler : properties::simpler_cases({program, copies_of(arguments)}))
      cases.append(tuple_of(simpler));
    return cases;
  });
  m.def("case_text", [](const Program& program, const nb::tuple& arguments) {
    return lenient_str(properties::Case{program, copies_of(arguments)}.str());
  });
  m.def("mismatch", [](const nb::tuple& got, const nb::tuple& expected, std::string_view numerics) {
    return properties::mismatch(copies_of(got), copies_of(expected), numerics_of(numerics));
  });
}

}  // namespace isoform::python
