// Scores a cost model by what it is for: telling the forms of one program apart.

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>

#include "driver/calibration/timing.h"
#include "driver/pipeline.h"
#include "driver/provenance.h"
#include "driver/signature.h"
#include "formats/mlir/print.h"
#include "ir/rebuild.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/task.h"

namespace isoform {
namespace driver {
namespace {

using Numbers = std::vector<double>;

/// The forms of one program. The lists for cost models have the built-in one first.
struct Forms {
  std::vector<std::string> names;
  std::vector<ir::Program> programs;
  Numbers measured;
  std::vector<Numbers> prices;
  std::vector<size_t> chosen;

  size_t add(std::string name, const ir::Program& program) {
    const size_t position = std::ranges::find(programs, program) - programs.begin();
    if (position == programs.size()) {
      programs.push_back(program);
      names.push_back(std::move(name));
    }
    return position;
  }
};

/// The built-in price, off by a factor of up to 16 that depends on the op and its shape.
std::function<double(const PricedOperation&)> distorted_price(uint64_t seed) {
  return [seed](const PricedOperation& op) {
    uint64_t hash = std::accumulate(op.name.begin(), op.name.end(), seed, hash_mix);
    hash = std::accumulate(op.type.shape.begin(), op.type.shape.end(), hash, hash_mix);
    return std::ldexp(op.seconds, static_cast<int>(hash % 9) - 4);
  };
}

class Scorer {
 public:
  Scorer(const Options& options, const Timing& timing) : timing_(timing), models_{options} {
    models_[0].cost = nullptr;
    if (options.cost) models_.push_back(options);
  }

  Forms forms_of(const ir::Program& program) const {
    constexpr size_t kMostForms = 10, kDistortions = 4;
    Forms forms;
    forms.add("as written", program);
    std::vector<std::string> rules;
    for (const Options& model : models_) {
      const Optimized best = rewrite(program, model, pricing(model)).optimized;
      forms.chosen.push_back(
          forms.add(model.cost ? "your choice" : "the built-in choice", best.program));
      for (const ir::Step& step : best.steps) {
        if (std::ranges::count(rules, step.rule) == 0) rules.push_back(step.rule);
      }
    }
    const auto add_choice = [&](std::string name, const Options& how) {
      if (forms.names.size() == kMostForms) return;
      forms.add(std::move(name), rewrite(program, how, pricing(how)).optimized.program);
    };
    for (size_t k = 1; k <= kDistortions; ++k) {
      Options how = models_[0];
      how.cost = distorted_price(k);
      add_choice(fmt::format("by distorted prices ({})", k), how);
    }
    rules.resize(std::min(rules.size(), kMostForms));
    for (const std::string& rule : rules) {
      Options how = models_[0];
      how.disabled_rules.push_back(rule);
      add_choice("without " + rule, how);
    }
    for (const Options& model : models_) {
      const extract::Pricing own = pricing(model);
      forms.prices.emplace_back();
      for (const ir::Program& form : forms.programs)
        forms.prices.back().push_back(extract::predict(form, own));
    }
    forms.measured = timing_.measure ? measured_by_user(forms) : measured_here(forms);
    return forms;
  }

 private:
  extract::Pricing pricing(const Options& how) const {
    return timing_.measure ? portable_pricing(how) : kernel_pricing(how, host_for(how));
  }

  Numbers measured_by_user(const Forms& forms) const {
    Numbers times;
    const Dialect dialect = models_[0].dialect;
    for (const ir::Program& form : forms.programs) {
      const auto text = std::make_shared<Source>("<form>", formats::print_mlir(form, dialect));
      const Program program(ir::make_body(ir::expanded(form)),
                            std::make_shared<Provenance>(Provenance{text, "main", {}, dialect}));
      run_outside_tasks([&] { times.push_back(timing_.measure(program)); });
      if (!std::isfinite(times.back()) || times.back() <= 0) {
        fail("a measured time must be finite and positive, not {}", times.back());
      }
    }
    return times;
  }

  Numbers measured_here(const Forms& forms) const {
    constexpr int kRounds = 8;
    const extract::Pricing here = pricing(models_[0]);
    std::vector<TimedProgram> timed;
    for (const ir::Program& form : forms.programs) {
      timed.emplace_back(form, here);
    }
    // In turns, so that a change in the machine's speed hits all alike.
    Numbers times(timed.size(), std::numeric_limits<double>::infinity());
    for (size_t turn = 0; turn < kRounds * timed.size(); ++turn) {
      stop_if_interrupted();
      double& least = times[turn % timed.size()];
      least = std::min(
          least, timed[turn % timed.size()].seconds(timing_.seconds / kRounds / timed.size()));
    }
    return times;
  }

  const Timing& timing_;
  std::vector<Options> models_;
};

double middle_of(Numbers values) {
  if (values.empty()) return std::nan("");
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double average_of(Numbers values) {
  std::erase_if(values, [](double x) { return std::isnan(x); });
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// Spearman's. NaN, which JSON prints as null, where either list has only one value.
double rank_correlation(const Numbers& a, const Numbers& b) {
  const auto centred_rank = [](const Numbers& all, size_t k) {
    return std::accumulate(all.begin(), all.end(), 0.0,
                           [&](double sum, double x) { return sum + (x < all[k]) - (x > all[k]); });
  };
  double ab = 0, aa = 0, bb = 0;
  for (size_t k = 0; k < a.size(); ++k) {
    const double x = centred_rank(a, k), y = centred_rank(b, k);
    ab += x * y, aa += x * x, bb += y * y;
  }
  return ab / std::sqrt(aa * bb);
}

double regret_of(const Forms& forms, size_t model) {
  return forms.measured[forms.chosen[model]] / std::ranges::min(forms.measured) - 1;
}

nlohmann::ordered_json model_score(const std::vector<Forms>& all, size_t model) {
  Numbers ratios, errors, correlations, regrets;
  for (const Forms& forms : all) {
    for (size_t k = 0; k < forms.measured.size(); ++k)
      ratios.push_back(forms.prices[model][k] / forms.measured[k]);
    correlations.push_back(rank_correlation(forms.prices[model], forms.measured));
    regrets.push_back(regret_of(forms, model));
  }
  const double unit = middle_of(ratios);
  for (const double ratio : ratios) errors.push_back(unit > 0 ? std::abs(ratio / unit - 1) : 1);
  return {{"seconds_per_unit", 1 / unit},
          {"error", middle_of(errors)},
          {"rank_correlation", average_of(correlations)},
          {"regret", average_of(regrets)},
          {"worst_regret", std::ranges::max(regrets)}};
}

std::string score_json(const std::vector<Forms>& all) {
  constexpr const char* kModels[] = {"built_in", "own"};
  nlohmann::ordered_json whole;
  for (size_t model = 0; model < all[0].chosen.size(); ++model)
    whole[kModels[model]] = model_score(all, model);
  for (const Forms& forms : all) {
    nlohmann::ordered_json entry;
    for (size_t k = 0; k < forms.names.size(); ++k) {
      entry["forms"].push_back({{"name", forms.names[k]}, {"measured", forms.measured[k]}});
    }
    for (size_t model = 0; model < forms.chosen.size(); ++model) {
      for (size_t k = 0; k < forms.names.size(); ++k)
        entry["forms"][k][kModels[model]] = forms.prices[model][k];
      entry[kModels[model]] = {
          {"chosen", forms.chosen[model]},
          {"rank_correlation", rank_correlation(forms.prices[model], forms.measured)},
          {"regret", regret_of(forms, model)}};
    }
    whole["programs"].push_back(std::move(entry));
  }
  return whole.dump(2) + "\n";
}

}  // namespace
}  // namespace driver

std::string score(const std::vector<Program>& programs, const Options& options,
                  const Timing& timing) {
  for (const Program& program : programs)
    driver::require_fixed_sizes(program.ir(), "timing a program");
  if (programs.empty()) fail("there is no program to score a price on");
  if (!(timing.seconds > 0) || std::isinf(timing.seconds))
    fail("seconds must be a positive number");
  return Task::run(options.interrupted, [&] {
    const driver::Scorer scorer(options, timing);
    std::vector<driver::Forms> all;
    for (const Program& program : programs) all.push_back(scorer.forms_of(program.ir()));
    return driver::score_json(all);
  });
}

}  // namespace isoform
