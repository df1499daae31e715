#include "driver/cli/program_flags.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "driver/arrays.h"
#include "driver/calibration/calibration.h"
#include "driver/cli/cost_command.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "formats/arrays/npy.h"
#include "support/error.h"
#include "support/file.h"

namespace isoform::cli {
namespace {

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// A name of digits is a position.
ArgumentKey key_of(const std::string& name) {
  const auto position = parse_number<int>(name);
  return position ? ArgumentKey(*position) : name;
}

/// Splits "NAME=VALUE".
std::pair<ArgumentKey, std::string> split_binding(const std::string& text, std::string_view usage) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw UsageError(fmt::format("expected {}, not '{}'", usage, text));
  }
  return {key_of(text.substr(0, equals)), text.substr(equals + 1)};
}

Shape parse_shape(const std::string& text) {
  Shape shape;
  for (size_t begin = 0; !text.empty() && begin <= text.size();) {
    const size_t end = std::min(text.find_first_of("x,", begin), text.size());
    const auto size = parse_number<int64_t>(std::string_view(text).substr(begin, end - begin));
    if (!size || *size < 0) throw UsageError(fmt::format("'{}' is not a shape like 1x128", text));
    shape.push_back(*size);
    begin = end + 1;
  }
  return shape;
}

}  // namespace

std::vector<Option> ProgramFlags::reading_options(std::vector<Option> own) {
  own.insert(own.begin(),
             {"PROGRAM", &path, "MLIR text, an ONNX model, or - for standard input", {}, true});
  return ir::join(
      std::move(own),
      {{"--constant", &constants, "ARG=FILE.npy: fixes an argument, by position or name"},
       {"--shape", &shapes,
        "NAME=1x128: an input's shape. NAME=8 or NAME=1..512: a dimension's size or range"},
       {"--donate", &donated, "An argument, by position or name, that a result may overwrite"}});
}

std::vector<Option> ProgramFlags::rule_options(std::vector<Option> own) {
  return ir::join(reading_options(std::move(own)),
                  {{"--numerics",
                    &numerics,
                    "What rewrites may change; relaxed by default",
                    {"strict", "relaxed"}},
                   {"--rules", &rules, "A file of your own rules, which are proved first"},
                   {"--disable-rule", &disabled_rules, "Leaves out a rule by name"},
                   {"--node-limit", &limits.nodes, "Nodes that rules may add"},
                   {"--match-limit", &limits.matches, "Matches to try"},
                   {"--iteration-limit", &limits.iterations, "Rounds of matching"},
                   {"--time-limit", &limits.seconds, "Seconds of saturation"},
                   {"-q,--quiet", &quiet, "Prints no summary or progress"}});
}

std::vector<Option> ProgramFlags::all_options(std::vector<Option> own) {
  return ir::join(
      rule_options(std::move(own)),
      {{"--assume-in-range", &assume_in_range,
        "Takes the premises of rewrites on trust, and checks none"},
       {"--no-optimize", &no_optimize, "Applies no rule but those of the default layout"},
       {"--allow-unproved-rules", &allow_unproved,
        "Takes rules that are neither proved nor refuted"},
       {"--require-proved-kernels", &require_proved_kernels,
        "Fails if the loops of a kernel are not proved"},
       {"--why", &why, "Tells why a built-in rule was not used, as for your own"},
       {"--cost", &cost, "A command that gives your own price for each op"},
       {"--extract", &extraction, "How to pick the cheapest form", {"fast", "exact"}},
       {"--greedy", &greedy, "Rewrites one match at a time instead of saturating"},
       {"--threads", &threads, "The most threads that a call uses"},
       {"--report", &report, "Writes the report, as JSON"}});
}

Model ProgramFlags::model(const std::string& file) const {
  Model model =
      file == "-" ? Model::parse(read_file(kStandardInput), "<stdin>") : Model::read(file);
  for (const auto& [name, bytes] : model.files()) {
    onnx_files_.push_back(
        name.empty() ? file : std::filesystem::path(file).replace_filename(name).string());
  }
  return model;
}

Bindings ProgramFlags::bindings() const {
  Bindings result;
  for (const std::string& text : shapes) {
    const auto [key, shape] = split_binding(text, "--shape NAME=1x128");
    const size_t dots = shape.find("..");
    if (dots == std::string::npos) {
      result.shapes[key] = parse_shape(shape);
      continue;
    }
    const auto low = parse_number<int64_t>(shape.substr(0, dots)),
               high = parse_number<int64_t>(shape.substr(dots + 2));
    if (!low || !high || *low < 0 || *low > *high)
      throw UsageError(fmt::format("'{}' is not a range like 1..512", shape));
    result.ranges[text.substr(0, text.find('='))] = {*low, *high};
  }
  for (const std::string& name : donated) result.donated.push_back(key_of(name));
  for (const std::string& text : constants) {
    const auto [key, file] = split_binding(text, "--constant ARG=FILE.npy");
    result.constants.insert_or_assign(key, driver::to_public(formats::read_npy(input_path(file))));
  }
  return result;
}

Options ProgramFlags::options() const {
  Options result{.numerics = numerics == "strict" ? Numerics::Strict : Numerics::Relaxed,
                 .optimize = !no_optimize,
                 .allow_unproved_rules = allow_unproved,
                 .disabled_rules = disabled_rules,
                 .limits = limits,
                 .extraction = extraction == "exact" ? Extraction::Exact : Extraction::Fast,
                 .greedy = greedy,
                 .threads = static_cast<int>(std::min<int64_t>(threads.value_or(0), INT32_MAX)),
                 .assume_in_range = assume_in_range,
                 .why = why,
                 .require_proved_kernels = require_proved_kernels};
  if (!cost.empty()) result.cost = cost_from_command(cost);
  for (const std::string& file : rules) result.rules.push_back(RuleFile::read(input_path(file)));
  if (!quiet && isatty(STDERR_FILENO)) result.progress = show_progress;
  return result;
}

void ProgramFlags::summarize(const std::string& report_json) const {
  show_progress("");
  if (!quiet) std::fputs(driver::summarize(report_json).c_str(), stderr);
}

void ProgramFlags::write(std::vector<Output> outputs, const std::string& report_json,
                         std::vector<std::string> inputs) const {
  if (!report.empty()) outputs.insert(outputs.begin(), text_output(report, report_json));
  inputs.push_back(path);
  for (const auto& files : {onnx_files_, rules, constant_files()}) {
    inputs = ir::join(std::move(inputs), files);
  }
  inputs.push_back(driver::calibration_path(driver::host_for({})));
  write_outputs(std::move(outputs), inputs);
}

std::vector<std::string> ProgramFlags::constant_files() const {
  std::vector<std::string> files;
  for (const std::string& text : constants) files.push_back(text.substr(text.find('=') + 1));
  return files;
}

Output ProgramFlags::program_output(const std::string& name, std::string text) const {
  Output output = text_output(name, std::move(text));
  if (onnx_files_.empty()) output.may_replace = {path};
  return output;
}

}  // namespace isoform::cli
