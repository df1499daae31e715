#include <algorithm>
#include <cstdio>

#include "driver/arrays.h"
#include "driver/cli/program_flags.h"
#include "driver/compare.h"
#include "driver/report.h"
#include "formats/arrays/npy.h"
#include "isoform/backend.h"
#include "support/error.h"
#include "support/stopwatch.h"

namespace isoform::cli {
namespace {

struct RunFlags : ProgramFlags {
  std::vector<std::string> arrays;
  std::string output, backend;
  bool random = false, check = false, no_cache = false, always_offload = false;
  std::optional<int64_t> seed;
};

/// The arrays on the command line, one for each name.
std::vector<Array> read_arguments(const std::vector<std::string>& files,
                                  const std::vector<std::string>& names) {
  std::vector<Array> arrays;
  if (files.size() == 1 && files[0].ends_with(".npz")) {
    const formats::NpzReader archive(files[0]);
    const bool by_name =
        std::ranges::all_of(names, [&](const auto& name) { return archive.contains(name); });
    for (size_t k = 0; k < names.size(); ++k) {
      std::string key = by_name ? names[k] : fmt::format("in{}", k);
      if (!archive.contains(key) && archive.contains(names[k])) key = names[k];
      if (!archive.contains(key) && archive.contains("arr_0")) key = fmt::format("arr_{}", k);
      if (!archive.contains(key)) {
        fail("'{}' has no array for argument {}: name it '{}'", files[0], k, names[k]);
      }
      arrays.push_back(driver::to_public(archive.read(key)));
    }
    return arrays;
  }
  if (files.empty() && !names.empty()) {
    throw UsageError("give the arguments as .npy files or one .npz, or pass --random");
  }
  if (files.size() != names.size()) {
    fail("the program takes {} arrays, but {} were given", names.size(), files.size());
  }
  for (const std::string& file : files)
    arrays.push_back(driver::to_public(formats::read_npy(file)));
  return arrays;
}

/// Reads the arguments first, because they settle the shapes that an ONNX model leaves open.
Program bind_to_arrays(const RunFlags& flags, std::vector<Array>& arguments) {
  const Model model = flags.model();
  Bindings bindings = flags.bindings();
  if (flags.random) return model.bind(bindings);

  std::vector<Model::Input> open;
  std::vector<std::string> names;
  for (const Model::Input& input : model.inputs()) {
    const auto position = static_cast<int>(&input - model.inputs().data());
    const ArgumentKey keys[] = {position, input.name, fmt::format("in{}", position)};
    if (std::ranges::any_of(keys, [&](auto& key) { return bindings.constants.contains(key); }))
      continue;
    open.push_back(input);
    names.push_back(input.name);
  }
  const std::vector<Array> given = read_arguments(flags.arrays, names);
  const bool settled = model.is_settled_by(bindings);
  for (size_t k = 0; k < open.size(); ++k) {
    if (!settled) bindings.shapes.emplace(names[k], given[k].type().shape);
    if (open[k].must_be_constant) {
      bindings.constants.emplace(names[k], given[k]);
    } else {
      arguments.push_back(given[k]);
    }
  }
  Program program = model.bind(bindings);
  driver::check_arguments(program.arguments(), arguments);
  return program;
}

/// The median of the calls that fit in a tenth of a second.
double time_calls(const Kernel& kernel, const std::vector<Array>& arguments, double first_call) {
  constexpr double kBudget = 0.1;
  std::vector<double> times{first_call};
  for (const Stopwatch all; first_call + all.seconds() < kBudget && times.size() < 1000;) {
    const Stopwatch call;
    kernel(arguments);
    times.push_back(call.seconds());
  }
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

void check_results(const Program& program, const std::vector<Array>& arguments,
                   const std::vector<Array>& results, bool quiet) {
  const std::vector<Array> expected = program.interpret(arguments);
  double error = 0;
  for (size_t k = 0; k < results.size(); ++k) {
    const auto agreement = driver::compare(driver::to_ir(results[k]), driver::to_ir(expected[k]));
    if (agreement.mismatch) throw CheckFailed(fmt::format("out{}: {}", k, *agreement.mismatch));
    error = std::max(error, agreement.error);
  }
  if (quiet) return;
  fmt::print(stderr, "check       agrees with the interpreter (relative error {:.2g})\n", error);
}

void print_result(size_t position, const ir::Tensor& result) {
  constexpr int64_t kShown = 8;
  const int64_t count = result.type().count();
  std::string values;
  for (int64_t k = 0; k < std::min(count, kShown); ++k)
    values += (k ? ", " : "") + result.at(k).str();
  write_output("-", fmt::format("out{}: {} = [{}{}]\n", position, result.type().str(), values,
                                count > kShown ? ", ..." : ""));
}

void write_results(const std::string& path, const std::vector<Array>& results) {
  std::vector<formats::NamedTensor> named;
  for (const Array& result : results) {
    named.push_back({fmt::format("out{}", named.size()), driver::to_ir(result)});
  }
  if (path.empty()) {
    for (size_t k = 0; k < named.size(); ++k) print_result(k, named[k].value);
  } else if (!path.ends_with(".npy")) {
    formats::write_npz(path, named);
  } else if (named.size() == 1) {
    formats::write_npy(path, named[0].value);
  } else {
    throw UsageError(fmt::format("{} results need an .npz file", named.size()));
  }
}

void run_program(const RunFlags& flags) {
  const bool is_library = flags.path.ends_with(".so");
  if (flags.random && !flags.arrays.empty()) throw UsageError("give arrays or --random, not both");
  if (is_library && flags.check)
    throw UsageError("--check needs the program, not a compiled kernel");
  Options options = flags.options();
  options.cache = !flags.no_cache;
  if (is_library && !flags.backend.empty())
    throw UsageError("--backend needs the program, not a compiled kernel");
  if (flags.always_offload && flags.backend.empty())
    throw UsageError("--always-offload needs --backend");
  Offload offload{.whatever_the_price = flags.always_offload};
  if (flags.backend == "cblas") offload.backends = {cblas_backend()};

  std::vector<Array> arguments;
  std::optional<Program> program;
  if (!is_library) program = bind_to_arrays(flags, arguments);
  const Kernel kernel =
      program ? compile(*program, options, offload) : Kernel::load(flags.path, options.threads);
  std::vector<std::string> names;
  for (const auto& [name, type] : kernel.arguments()) {
    const uint64_t seed = flags.seed.value_or(0) * 1000 + names.size();
    if (flags.random)
      arguments.push_back(driver::to_public(driver::random_tensor(driver::to_ir(type), seed)));
    names.push_back(name);
  }
  if (is_library && !flags.random) arguments = read_arguments(flags.arrays, names);
  flags.conclude(kernel.report());

  const Stopwatch call;
  const std::vector<Array> results = kernel(arguments);
  if (!flags.quiet) {
    fmt::print(stderr, "measured    {} a call\n",
               driver::duration_text(time_calls(kernel, arguments, call.seconds())));
  }
  if (flags.check) check_results(*program, arguments, results, flags.quiet);
  write_results(flags.output, results);
}

}  // namespace

Command run_command() {
  const auto flags = std::make_shared<RunFlags>();
  return {"run", "Compiles a program and runs it, or runs a compiled .so",
          flags->all_options({
              {"ARRAYS", &flags->arrays, "The arguments: .npy files, or one .npz"},
              {"--random", &flags->random, "Makes up the arguments"},
              {"--seed", &flags->seed, "For --random"},
              {"-o,--output", &flags->output, "An .npz for the results, as out0, out1, ..."},
              {"--check", &flags->check, "Compares with the interpreter on the input program"},
              {"--backend",
               &flags->backend,
               "Offers the regions that it supports to another back end",
               {"cblas"}},
              {"--always-offload", &flags->always_offload, "Even those that isoform runs faster"},
              {"--no-cache", &flags->no_cache, "Neither reads nor writes the cache of kernels"},
          }),
          [flags] { run_program(*flags); }};
}

}  // namespace isoform::cli
