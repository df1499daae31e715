#include "driver/for_compiler.h"

#include <algorithm>
#include <map>

#include "driver/own_price.h"
#include "driver/report.h"
#include "driver/signature.h"
#include "formats/mlir/module.h"
#include "formats/mlir/print.h"
#include "ir/rebuild.h"
#include "support/task.h"

namespace isoform::driver {
namespace {

using formats::MlirModule;
using Function = MlirModule::Function;

/// A round gains something only where the last ran out of budget, or printing opened a way.
constexpr int kMostRounds = 8;

/// Nothing if it cannot be read. Only the program itself must be; other functions then stay.
std::optional<Function> read_other(MlirModule& module, const std::string& name) {
  try {
    return module.read(name);
  } catch (const Error&) {
    return std::nullopt;
  }
}

class Rounds {
 public:
  Rounds(const Program& program, const Options& options, const Extras& extras)
      : program_(program), options_(options), extras_(extras), equal_program_(program.ir()) {}

  ForCompiler run() {
    if (const Provenance* provenance = program_.provenance()) {
      entry_ = provenance->function;
      rebinding_ = provenance->rebinding;
      module_.emplace(provenance->source, options_.dialect);
    } else {
      Outcome first = rewrite(program_.ir(), options_, portable_pricing(options_),
                              {.dump_egraph = extras_.dump_egraph});
      module_ = parsed(formats::print_mlir(first.optimized.program, options_.dialect));
      note(entry_, std::move(first), true);
    }
    for (int round = 0; round < kMostRounds && improve();) ++round;
    return finish();
  }

  /// For a program that was printed as it is.
  ForCompiler only_decompose(Outcome so_far) {
    entry_ = program_.provenance()->function;
    module_.emplace(program_.provenance()->source, options_.dialect);
    costs_[entry_] = so_far.optimized.cost_after;
    outcome_ = std::move(so_far);
    return finish();
  }

 private:
  ForCompiler finish() {
    if (extras_.decompose_pack) decompose();
    Provenance result{.source = source_of(module_->with({})),
                      .function = entry_,
                      .optimized_for = options_.dialect};
    return {Program(ir::make_body(std::move(equal_program_)),
                    std::make_shared<Provenance>(std::move(result))),
            std::move(*outcome_)};
  }

  struct Draft {
    Function function;
    Outcome outcome;
    bool must_be_printed;
    double written_price;
  };

  /// Says whether the text changed.
  bool improve() {
    std::vector<Draft> drafts;
    for (const std::string& name : entry_first()) {
      if (std::optional<Function> function = read(name))
        drafts.push_back(rewritten(std::move(*function)));
    }
    rebinding_.reset();
    std::vector<Function> functions;
    for (const Draft& draft : drafts) functions.push_back(draft.function);
    MlirModule trial = parsed(module_->with(functions));

    std::vector<Function> taken;
    for (Draft& draft : drafts) {
      const bool is_taken =
          draft.must_be_printed || is_better(trial.read(draft.function.name), draft);
      note(draft.function.name, std::move(draft.outcome), is_taken);
      if (is_taken) taken.push_back(std::move(draft.function));
    }
    if (taken.empty()) return false;
    module_ = taken.size() == drafts.size() ? std::move(trial) : parsed(module_->with(taken));
    return true;
  }

  std::vector<std::string> entry_first() const {
    std::vector<std::string> names = module_->public_functions();
    std::erase(names, entry_);
    return ir::join({entry_}, names);
  }

  std::optional<Function> read(const std::string& name) {
    if (name != entry_) return read_other(*module_, name);
    Function function = module_->read(name);
    if (rebinding_) {
      function.program = rebinding_->apply(function.program);
      function.arguments = rebinding_->arguments;
    }
    return function;
  }

  Draft rewritten(Function function) const {
    const bool must_be_printed = function.arguments || !module_->is_in_dialect(function.name);
    const double price = must_be_printed ? 0 : written_price(function);
    Outcome outcome = rewrite(function.program, options_, pricing_for(function),
                              {.dump_egraph = extras_.dump_egraph && !outcome_});
    function.program = outcome.optimized.program;
    return {std::move(function), std::move(outcome), must_be_printed, price};
  }

  extract::Pricing pricing_for(const Function& function) const {
    extract::Pricing pricing = portable_pricing(options_);
    pricing.own_price = own_price(options_, &function.statements);
    return pricing;
  }

  /// Each op of the text counts as one, however many of isoform's it takes.
  double written_price(const Function& function) const {
    return extract::predict(options_.cost
                                ? function.program
                                : formats::as_written(function.program, function.statements),
                            pricing_for(function));
  }

  bool is_better(const Function& printed, const Draft& draft) const {
    constexpr double kRoundingOfSums = 1e-9;
    const double saving = draft.written_price - written_price(printed);
    return std::abs(saving) > kRoundingOfSums * draft.written_price
               ? saving > 0
               : printed.ops < draft.function.ops;
  }

  void note(const std::string& function, Outcome round, bool is_taken) {
    if (!is_taken) discard_result(round);
    Optimized& found = round.optimized;
    const auto [cost, is_first] = costs_.try_emplace(function, found.cost_before);
    const double before = cost->second;
    // A later round prices the printed form, so only the share that it saves carries over.
    if (found.cost_before > 0) cost->second *= found.cost_after / found.cost_before;
    if (!outcome_) {
      if (is_taken) equal_program_ = ir::expanded(found.program);
      found.program = is_taken ? found.program : program_.ir();
      outcome_ = std::move(round);
      return;
    }
    outcome_->optimized.cost_before += is_first ? before : 0;
    outcome_->optimized.cost_after += cost->second - (is_first ? 0 : before);
    if (is_taken && function == entry_) outcome_->optimized.program = found.program;
    add_search(*outcome_, round);
  }

  void decompose() {
    std::vector<Function> functions;
    for (const std::string& name : entry_first()) {
      std::optional<Function> function = read(name);
      if (!function) continue;
      Outcome lowered{.pricing = pricing_for(*function),
                      .optimized = {.program = function->program}};
      lowered.optimized.cost_before = extract::predict(function->program, lowered.pricing);
      decompose_packs(lowered);
      if (lowered.optimized.steps.empty()) continue;
      function->program = lowered.optimized.program;
      functions.push_back(std::move(*function));
      note(name, std::move(lowered), true);
    }
    module_ = parsed(module_->with(functions));
  }

  std::shared_ptr<const Source> source_of(std::string text) const {
    const Provenance* provenance = program_.provenance();
    return std::make_shared<Source>(
        (provenance ? provenance->source->name() : "<program>") + " (optimized)", std::move(text));
  }
  MlirModule parsed(std::string text) const {
    return {source_of(std::move(text)), options_.dialect};
  }

  const Program& program_;
  const Options& options_;
  const Extras& extras_;
  std::string entry_ = "main";
  std::optional<Provenance::Rebinding> rebinding_;  ///< Until the entry is printed.
  std::optional<MlirModule> module_;
  ir::Program equal_program_;  ///< The first round's, which has the names and assertions.
  std::optional<Outcome> outcome_;
  std::map<std::string, double> costs_;
};

ForCompiler without_rules(const Program& program, const Options& options, const Extras& extras) {
  Outcome outcome = rewrite(program.ir(), options, portable_pricing(options));
  const ir::Program& result = outcome.optimized.program;
  const Provenance* from = program.provenance();
  Provenance provenance{
      .source = std::make_shared<Source>("<printed>", printed(result, from, options.dialect)),
      .function = from ? from->function : "main",
      .optimized_for = options.dialect};
  Program spelled(ir::make_body(result), std::make_shared<Provenance>(std::move(provenance)));
  if (extras.decompose_pack)
    return Rounds(spelled, options, extras).only_decompose(std::move(outcome));
  return {std::move(spelled), std::move(outcome)};
}

}  // namespace

std::string printed(const ir::Program& program, const Provenance* provenance, Dialect dialect) {
  if (provenance == nullptr) return formats::print_mlir(program, dialect);
  MlirModule module(provenance->source, dialect);
  std::vector<Function> functions{{provenance->function, program}};
  if (provenance->rebinding) functions[0].arguments = provenance->rebinding->arguments;
  for (const std::string& name : module.public_functions()) {
    if (name == provenance->function || module.is_in_dialect(name)) continue;
    if (std::optional<Function> other = read_other(module, name))
      functions.push_back(std::move(*other));
  }
  return module.with(functions);
}

ForCompiler optimize_for_compiler(const Program& program, const Options& options,
                                  const Extras& extras) {
  require_fixed_sizes(program.ir(), "optimizing for another compiler");
  return Task::run(options.interrupted, [&] {
    return options.optimize ? Rounds(program, options, extras).run()
                            : without_rules(program, options, extras);
  });
}

}  // namespace isoform::driver

namespace isoform {

Optimized optimize(const Program& program, const Options& options) {
  const driver::ForCompiler result = driver::optimize_for_compiler(program, options);
  return {result.program, Task::run([&] { return driver::report_json(result.outcome); })};
}

}  // namespace isoform
