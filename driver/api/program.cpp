#include "isoform/program.h"

#include "driver/arrays.h"
#include "driver/for_compiler.h"
#include "driver/noise.h"
#include "driver/signature.h"
#include "driver/stages.h"
#include "ir/donations.h"
#include "ir/interpreter.h"
#include "support/error.h"
#include "support/task.h"

namespace isoform {

Program Program::read(const std::filesystem::path& path, const Bindings& bindings) {
  return Model::read(path).bind(bindings);
}

Program Program::parse(std::string bytes, const Bindings& bindings) {
  return Model::parse(std::move(bytes)).bind(bindings);
}

std::vector<Parameter> Program::arguments() const { return driver::arguments_of(*ir_); }
std::vector<Parameter> Program::results() const { return driver::results_of(*ir_); }

Program Program::donating(const std::vector<int>& arguments) const {
  std::vector<ir::Donation> donations;
  for (const int k : arguments) {
    if (k < 0 || k >= ir_->argument_count()) fail("there is no argument {} to donate", k);
    donations.push_back({.argument = k, .result = -1, .is_asked = true});
  }
  return Program(ir::make_body(ir::with_donations(*ir_, donations)), provenance_);
}

std::string Program::text(std::optional<Dialect> dialect) const {
  driver::require_fixed_sizes(*ir_, "printing a program");
  if (!ir_->boundary().complex_arguments.empty() || !ir_->boundary().complex_results.empty())
    fail("a program with complex arguments or results cannot be printed");
  const std::optional<Dialect> own = provenance_ ? provenance_->optimized_for : std::nullopt;
  if (own && dialect.value_or(*own) == own) return std::string(provenance_->source->text());
  return Task::run(
      [&] { return driver::printed(*ir_, provenance(), dialect.value_or(Dialect::StableHlo)); });
}

std::vector<Array> Program::interpret(const std::vector<Array>& given,
                                      const std::function<bool()>& interrupted) const {
  const ir::Ints sizes = driver::Signature::of(*ir_).sizes_of(given);
  std::vector<ir::Tensor> tensors;
  for (const Array& array : given) tensors.push_back(ir::as_pairs(driver::snapshot(array)));
  if (ir_->boundary().draws_noise) {
    const auto [seed, call] = driver::Noise().next();
    tensors.push_back(ir::Tensor::of_ints(
        ElementType::U64, {static_cast<int64_t>(seed), static_cast<int64_t>(call)}));
  }
  tensors = Task::run(interrupted,
                      [&] { return ir::interpret(driver::at_dimensions(*ir_, sizes), tensors); });
  const size_t visible = ir_->visible_result_count();
  for (size_t k = visible; k < tensors.size(); ++k) {
    if (tensors[k].at(0).bits == 0) throw Error(ir_->assertions()[k - visible].error());
  }
  std::vector<Array> values;
  for (const ir::Tensor& result : std::span(tensors).first(visible)) {
    // A result may be one of the program's own constants, which the caller must not reach.
    values.push_back(driver::as_declared(
        result.copy(), ir::declared_result(*ir_, static_cast<int>(values.size())).element));
  }
  if (!ir_->boundary().sequel) return values;
  const driver::NextStage next = driver::next_stage(*ir_->boundary().sequel, given, values);
  return driver::next_program(*this, next.numbers).interpret(next.arguments, interrupted);
}

}  // namespace isoform
