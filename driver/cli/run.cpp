#include <algorithm>
#include <cstdio>

#include "driver/accuracy_check.h"
#include "driver/arrays.h"
#include "driver/cli/program_flags.h"
#include "driver/compare.h"
#include "driver/report.h"
#include "driver/signature.h"
#include "driver/stages.h"
#include "formats/arrays/npy.h"
#include "ir/builder.h"
#include "isoform/backend.h"
#include "support/error.h"
#include "support/stopwatch.h"
#include "support/text.h"
#include "verify/accuracy/hard_data.h"

namespace isoform::cli {
namespace {

struct RunFlags : ProgramFlags {
  std::vector<std::string> arrays;
  std::string output, backend;
  bool random = false, check = false, no_cache = false, always_offload = false;
  std::optional<int64_t> seed;
};

/// An argument that the command line must supply.
struct Wanted {
  std::string name;
  size_t position;  ///< Among all inputs, those fixed by --constant included.
};

/// An archive's keys for the arguments. Numbered keys count the constants only if they all can.
std::vector<std::string> archive_keys(const formats::NpzReader& archive,
                                      const std::vector<Wanted>& wanted) {
  const auto holds_all = [&](const auto& key_of) {
    return std::ranges::all_of(wanted,
                               [&](const Wanted& w) { return archive.contains(key_of(w)); });
  };
  const bool by_name = holds_all([](const Wanted& w) { return w.name; });
  const std::string prefix = archive.contains("arr_0") && !archive.contains("in0") ? "arr_" : "in";
  const auto numbered = [&](size_t number) { return prefix + std::to_string(number); };
  const bool counts_constants = holds_all([&](const Wanted& w) { return numbered(w.position); });
  std::vector<std::string> keys;
  for (const auto& [name, position] : wanted) {
    const std::string key = numbered(counts_constants ? position : keys.size());
    const bool is_named = archive.contains(name) && (prefix != "in" || !archive.contains(key));
    keys.push_back(by_name || is_named ? name : key);
  }
  return keys;
}

bool is_one_archive(const std::vector<std::string>& files) {
  return files.size() == 1 && files[0].ends_with(".npz");
}

/// An archive may also replace the defaults of an ONNX model's inputs.
void bind_defaulted_inputs(const Model& model, const std::string& path, Bindings& bindings) {
  const formats::NpzReader archive(path);
  for (const std::string& name : model.defaulted_inputs()) {
    if (archive.contains(name))
      bindings.constants.emplace(name, driver::to_public(archive.read(name)));
  }
}

std::vector<Array> read_arguments(const std::vector<std::string>& files,
                                  const std::vector<Wanted>& wanted) {
  std::vector<Array> arrays;
  if (is_one_archive(files)) {
    const formats::NpzReader archive(files[0]);
    for (const std::string& key : archive_keys(archive, wanted)) {
      if (!archive.contains(key)) {
        fail("'{}' has no array for argument {}: name it '{}'", files[0], arrays.size(),
             wanted[arrays.size()].name);
      }
      arrays.push_back(driver::to_public(archive.read(key)));
    }
    return arrays;
  }
  if (files.empty() && !wanted.empty()) {
    throw UsageError("give the arguments as .npy files or one .npz, or pass --random");
  }
  if (files.size() != wanted.size()) {
    fail("the program takes {} arrays, but {} were given", wanted.size(), files.size());
  }
  for (const std::string& file : files) {
    arrays.push_back(driver::to_public(formats::read_npy(input_path(file))));
  }
  return arrays;
}

/// The arguments for a program whose shapes are settled.
std::vector<Array> arguments_for(const std::vector<Parameter>& parameters, const RunFlags& flags) {
  std::vector<Wanted> wanted;
  std::vector<Array> random;
  for (const auto& [name, type] : parameters) {
    const uint64_t seed = flags.seed.value_or(0) * uint64_t{1000} + wanted.size();
    wanted.push_back({name, wanted.size()});
    if (flags.random && ir::contains(type.shape, -1)) {
      throw UsageError(fmt::format("--random needs the sizes of '{}', which is {}: give arrays",
                                   name, type.str()));
    }
    if (flags.random) {
      random.push_back(driver::as_declared(
          verify::random_tensor(ir::as_pairs(driver::to_ir(type)), seed), type.element));
    }
  }
  return flags.random ? random : read_arguments(flags.arrays, wanted);
}

struct Call {
  Program program;
  std::vector<Array> arguments;
};

/// Reads the arrays first, because they settle the shapes that an ONNX model leaves open.
Call read_call(const RunFlags& flags) {
  const Model model = flags.model();
  Bindings bindings = flags.bindings();
  if (flags.random) {
    const Program program = model.bind(bindings);
    return {program, arguments_for(program.arguments(), flags)};
  }

  std::vector<Wanted> wanted;
  for (const Model::Input& input : model.inputs()) wanted.push_back({input.name, wanted.size()});
  for (const auto& [key, array] : bindings.constants) {
    std::erase_if(wanted, [position = model.find_input(key)](const Wanted& w) {
      return w.position == position;
    });
  }
  const std::vector<Array> given = read_arguments(flags.arrays, wanted);
  if (is_one_archive(flags.arrays)) bind_defaulted_inputs(model, flags.arrays[0], bindings);
  return {ModelKernel(model, bindings).program_for(given), given};
}

/// The median of the calls that fit in a tenth of a second.
double time_calls(const Kernel& kernel, const std::vector<Array>& arguments,
                  const std::vector<Array>& results, double first_call) {
  constexpr double kBudget = 0.1;
  std::vector<double> times{first_call};
  for (const Stopwatch all; first_call + all.seconds() < kBudget && times.size() < 1000;) {
    const Stopwatch call;
    kernel(arguments, results);
    times.push_back(call.seconds());
  }
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

void check_results(const Program& program, const std::vector<Array>& arguments,
                   const std::vector<Array>& results, const Options& options, bool quiet) {
  const auto tensors = [](const std::vector<Array>& arrays) {
    std::vector<ir::Tensor> list;
    for (const Array& array : arrays) list.push_back(ir::as_pairs(driver::to_ir(array)));
    return list;
  };
  const driver::AccuracyCheck accuracy = driver::check_accuracy(
      driver::at_dimensions(program.ir(), driver::Signature::of(program.ir()).sizes_of(arguments)),
      options, tensors(arguments), tensors(results));
  if (!quiet) {
    fmt::print(stderr, "accuracy    against f64, off by {:.2g} as compiled and {:.2g} as written\n",
               accuracy.compiled_error, accuracy.written_error);
  }
  if (accuracy.loss) throw CheckFailed("rewriting lost accuracy: " + *accuracy.loss);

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

std::string result_line(const formats::NamedTensor& result) {
  constexpr int64_t kShown = 8;
  const int64_t count = result.value.type().count();
  const ir::Tensor real = ir::as_pairs(result.value);
  const std::string values = joined(ir::range(0, std::min(count, kShown)), ", ", [&](int64_t k) {
    if (!ir::is_complex(result.value.type().element)) return real.at(k).str();
    return fmt::format("({}, {})", real.at(2 * k).str(), real.at(2 * k + 1).str());
  });
  return fmt::format("{}: {} = [{}{}]\n", result.name, result.value.type().str(), values,
                     count > kShown ? ", ..." : "");
}

Output results_output(const RunFlags& flags, const std::vector<Array>& results) {
  std::vector<formats::NamedTensor> named;
  for (const Array& result : results) {
    named.push_back({fmt::format("out{}", named.size()), driver::to_ir(result)});
  }
  if (flags.output.empty()) return text_output("-", joined(named, "", result_line));
  const bool is_npy = flags.output.ends_with(".npy");
  if (is_npy && named.size() != 1) {
    throw UsageError(fmt::format("{} results need an .npz file", named.size()));
  }
  const auto produce = [named, is_npy](const Sink& sink) {
    is_npy ? formats::write_npy(named[0].value, sink) : formats::write_npz(named, sink);
  };
  // A result may be the next state of an argument. It is no new version of a weight or an archive.
  std::vector<std::string> alike = flags.arrays;
  std::erase_if(alike, [&](const std::string& file) { return !is_npy || !file.ends_with(".npy"); });
  return {{output_path(flags.output), produce}, alike};
}

void write_results(const RunFlags& flags, const Kernel& kernel, const std::vector<Array>& results) {
  flags.write({results_output(flags, results)}, kernel.report(), flags.arrays);
}

std::vector<Array> call_and_time(const Kernel& kernel, const std::vector<Array>& arguments,
                                 const RunFlags& flags, uint64_t stage = 0) {
  flags.summarize(kernel.report());
  // With arrays of its own for the results, no call overwrites an argument.
  const auto new_results = [&] {
    std::vector<Array> arrays;
    for (const TensorType& type : kernel.result_types(arguments)) arrays.emplace_back(type);
    return arrays;
  };
  const std::vector<Array> results = new_results();
  if (flags.seed) kernel.seed(*flags.seed + (stage << 32));
  const Stopwatch call;
  kernel(arguments, results);
  const double first_call = call.seconds();
  if (!flags.quiet) {
    // Later calls may draw other noise.
    fmt::print(stderr, "measured    {} a call\n",
               driver::duration_text(time_calls(kernel, arguments, new_results(), first_call)));
  }
  return results;
}

void run_library(const RunFlags& flags) {
  const std::pair<bool, std::string_view> of_programs[] = {
      {flags.check, "--check"},
      {!flags.backend.empty(), "--backend"},
      {!flags.constants.empty(), "--constant"},
      {!flags.shapes.empty(), "--shape"},
      {!flags.donated.empty(), "--donate"},
      {!flags.numerics.empty(), "--numerics"},
      {!flags.extraction.empty(), "--extract"},
      {!flags.cost.empty(), "--cost"},
      {!flags.why.empty(), "--why"},
      {flags.greedy, "--greedy"},
      {flags.assume_in_range, "--assume-in-range"},
      {flags.allow_unproved, "--allow-unproved-rules"},
      {flags.limits.nodes.has_value(), "--node-limit"},
      {flags.limits.matches.has_value(), "--match-limit"},
      {flags.limits.iterations.has_value(), "--iteration-limit"},
      {flags.limits.seconds.has_value(), "--time-limit"},
      {flags.no_optimize, "--no-optimize"},
      {!flags.rules.empty(), "--rules"},
      {!flags.disabled_rules.empty(), "--disable-rule"},
      {flags.require_proved_kernels, "--require-proved-kernels"}};
  for (const auto& [is_given, flag] : of_programs) {
    if (is_given)
      throw UsageError(fmt::format("{} needs the program, not a compiled kernel", flag));
  }
  const Kernel kernel = Kernel::load(flags.path, flags.options().threads);
  write_results(flags, kernel,
                call_and_time(kernel, arguments_for(kernel.arguments(), flags), flags));
}

/// One stage without its sequel, and with the sizes of this call unless they are to stay open.
Program alone(const Program& program, const std::vector<Array>& arguments, bool stays_open) {
  const ir::Ints sizes = driver::Signature::of(program.ir()).sizes_of(arguments);
  if (!program.ir().boundary().sequel && (stays_open || sizes.empty())) return program;
  ir::Program own = stays_open ? program.ir() : driver::at_dimensions(program.ir(), sizes);
  ir::Boundary boundary = own.boundary();
  boundary.sequel.reset();
  return Program(ir::make_body(std::move(own).with(std::move(boundary))));
}

void run_program(const RunFlags& flags) {
  Options options = flags.options();
  options.cache = !flags.no_cache;
  Offload offload{.whatever_the_price = flags.always_offload};
  if (flags.backend == "cblas") offload.backends = {cblas_backend()};

  const bool has_ranges = !flags.bindings().ranges.empty();
  auto [program, arguments] = read_call(flags);
  for (uint64_t stage = 0;; ++stage) {
    const Program called = alone(program, arguments, has_ranges);
    if (flags.check && called.ir().boundary().draws_noise)
      throw UsageError("--check cannot compare a program that draws random numbers");
    const Kernel kernel = compile(called, options, offload);
    const std::vector<Array> results = call_and_time(kernel, arguments, flags, stage);
    if (flags.check) check_results(called, arguments, results, options, flags.quiet);
    const auto& sequel = program.ir().boundary().sequel;
    if (!sequel) return write_results(flags, kernel, results);
    const driver::NextStage next = driver::next_stage(*sequel, arguments, results);
    program = driver::next_program(program, next.numbers);
    arguments = next.arguments;
  }
}

void run_and_write(const RunFlags& flags) {
  if (flags.random && !flags.arrays.empty()) throw UsageError("give arrays or --random, not both");
  if (flags.always_offload && flags.backend.empty()) {
    throw UsageError("--always-offload needs --backend");
  }
  flags.path.ends_with(".so") ? run_library(flags) : run_program(flags);
}

}  // namespace

Command run_command() {
  const auto flags = std::make_shared<RunFlags>();
  return {"run", "Compiles a program and runs it, or runs a compiled .so",
          flags->all_options({
              {"ARRAYS", &flags->arrays, "The arguments: .npy files, or one .npz"},
              {"--random", &flags->random, "Makes up the arguments"},
              {"--seed", &flags->seed, "For --random, and for random ops"},
              {"-o,--output", &flags->output, "An .npz for the results, as out0, out1, ..."},
              {"--check", &flags->check, "Compares with the input program, interpreted and in f64"},
              {"--backend",
               &flags->backend,
               "Offers the regions that it supports to another back end",
               {"cblas"}},
              {"--always-offload", &flags->always_offload, "Even those that isoform runs faster"},
              {"--no-cache", &flags->no_cache, "Neither reads nor writes the cache of kernels"},
          }),
          [flags] { run_and_write(*flags); }};
}

}  // namespace isoform::cli
