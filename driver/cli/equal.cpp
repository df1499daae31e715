#include <nlohmann/json.hpp>

#include "driver/arrays.h"
#include "driver/cli/program_flags.h"
#include "driver/report.h"
#include "formats/arrays/npy.h"
#include "support/error.h"
#include "verify/counterexample.h"

namespace isoform::cli {
namespace {

struct EqualFlags : ProgramFlags {
  std::string other, inputs;
  bool as_json = false;
};

std::string equivalence_json(const Equivalence& result) {
  const nlohmann::ordered_json entry{{"verdict", driver::verdict_name(result.verdict)},
                                     {"numerics", driver::numerics_name(result.numerics)},
                                     {"premises", result.premises},
                                     {"trusted", result.trusted},
                                     {"loses_digits", result.loses_digits},
                                     {"detail", result.detail}};
  return entry.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

void compare_files(const EqualFlags& flags) {
  if (flags.path == "-" && flags.other == "-") throw UsageError("only one program can be '-'");
  const Program first = flags.program();
  const Equivalence result =
      equal(first, flags.model(flags.other).bind(flags.bindings()), flags.options());
  show_progress("");

  std::string text = result.str() + "\n";
  std::vector<formats::NamedTensor> inputs;
  for (const Array& array : result.inputs) {
    text += fmt::format("    {} = {}\n", first.arguments()[inputs.size()].name,
                        verify::tensor_text(ir::as_pairs(driver::to_ir(array))));
    inputs.push_back({fmt::format("in{}", inputs.size()), driver::to_ir(array)});
  }
  std::vector<Output> outputs{text_output("-", flags.as_json ? equivalence_json(result) : text)};
  if (!flags.inputs.empty() && !inputs.empty()) {
    outputs.push_back(
        {{output_path(flags.inputs), [&](const Sink& sink) { formats::write_npz(inputs, sink); }}});
  }
  flags.write(std::move(outputs), "", {flags.other});
  if (result.verdict != Verdict::Proved) throw CheckFailed("the programs were not proved equal");
}

}  // namespace

Command equal_command() {
  const auto flags = std::make_shared<EqualFlags>();
  return {"equal", "Proves that two programs are equal, or finds inputs on which they differ",
          flags->rule_options({
              {"OTHER", &flags->other, "The program to compare it with", {}, true},
              {"--inputs", &flags->inputs, "FILE.npz: writes the inputs that show a difference"},
              {"--json", &flags->as_json, "Prints {verdict, numerics, premises, ...}"},
          }),
          [flags] { compare_files(*flags); }};
}

}  // namespace isoform::cli
