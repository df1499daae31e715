#include "verify/programs/tester.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/ops.h"
#include "ir/rebuild.h"
#include "verify/accuracy/error.h"
#include "verify/programs/runs.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {
namespace {

using ProgramPair = std::array<const ir::Program*, 2>;

constexpr int64_t kWorkOfAHugeTrial = 250'000'000;

/// All that is not finite counts as one value, and so do the two zeros.
double gap_between(ir::Scalar a, ir::Scalar b) {
  if (a == b) return 0;
  const double x = a.to_float(), y = b.to_float();
  if (!ir::is_float(a.type)) return std::max(std::abs(x - y), 1.0);
  if (std::isfinite(x) && std::isfinite(y)) return std::abs(x - y);
  return std::isfinite(x) || std::isfinite(y) ? std::numeric_limits<double>::infinity() : 0;
}

/// Wide types have bits to spare, which makes it unlikelier that noise cancels by luck.
int noisy_places(ElementType type) {
  return type == ElementType::F64 ? 1024 : type == ElementType::F32 ? 4 : 2;
}

bool any_in(const ProgramPair& programs, const std::function<bool(const ir::Node&)>& is_wanted) {
  return ir::any_node(*programs[0], is_wanted) || ir::any_node(*programs[1], is_wanted);
}

/// The elements at which two programs differ on some arguments. Each test drops those that it
/// explains.
class Mismatches {
 public:
  Mismatches(const ProgramPair& programs, const Tensors& arguments)
      : programs_(programs), arguments_(arguments) {
    results_ = run_both([&](const ir::Program& p) { return ir::interpret(p, arguments_); });
    for (size_t r = 0; results_ && r < (*results_)[0].size(); ++r) {
      for (int64_t k = 0, count = (*results_)[0][r].type().count(); k < count; ++k) {
        const Place place{r, k};
        if (!has_same_bits(*results_, place)) places_.push_back(place);
      }
    }
  }

  bool has_results() const { return results_.has_value(); }

  /// The interpreter does not round the products of a dot, but a strict kernel does.
  void drop_unless_strict() {
    if (!any_in(programs_, &ir::Node::is_contraction)) return;
    drop_if(
        [&](const ir::Program& p) {
          return ir::interpret(p, arguments_, {.rounds_products = true});
        },
        has_same_bits);
  }

  void drop_roundings() {
    std::erase_if(places_, [&](const Place& place) { return gap(*results_, place) == 0; });
    if (!any_in(programs_, [](const ir::Node& n) { return ir::is_float(n.type.element); })) return;
    drop_if([&](const ir::Program& p) { return true_results(p, arguments_); },
            [&](const Results& truths, const Place& place) {
              return gap(truths, place) < gap(*results_, place) / 2;
            });
    constexpr uint32_t kNoisyRuns = 8;
    constexpr double kMargin = 4;
    for (uint32_t seed = 0; seed < kNoisyRuns; ++seed) {
      const auto run = [&](const ir::Program& p) {
        return ir::interpret(p, arguments_, {}, rounding_noise(p, seed, noisy_places));
      };
      drop_if(run, [&](const Results& noisy, const Place& place) {
        const auto moved = [&](int k) {
          return gap_between(place.in(noisy[k]), place.in((*results_)[k]));
        };
        return kMargin * (moved(0) + moved(1)) >= gap(*results_, place);
      });
    }
  }

  std::optional<Difference> first() const {
    if (places_.empty()) return std::nullopt;
    const Place& place = places_[0];
    const ir::Ints& shape = (*results_)[0][place.result].type().shape;
    return Difference{arguments_, place.result,
                      ir::to_ints(ir::delinearize(place.position, ir::to_affines(shape))),
                      place.in((*results_)[0]), place.in((*results_)[1])};
  }

 private:
  using Results = std::array<Tensors, 2>;
  using Run = std::function<Tensors(const ir::Program&)>;

  struct Place {
    size_t result;
    int64_t position;

    ir::Scalar in(const Tensors& results) const { return results[result].at(position); }
  };

  static bool has_same_bits(const Results& results, const Place& place) {
    return agree(place.in(results[0]), place.in(results[1]), Numerics::Strict);
  }
  static double gap(const Results& results, const Place& place) {
    return gap_between(place.in(results[0]), place.in(results[1]));
  }

  std::optional<Results> run_both(const Run& run) const {
    Results results;
    for (const int k : {0, 1}) {
      auto own = bounded_run(*programs_[k], [&] { return run(*programs_[k]); });
      if (!own) return std::nullopt;
      results[k] = std::move(*own);
    }
    return results;
  }

  template <class Explains>
  void drop_if(const Run& run, const Explains& explains) {
    if (places_.empty()) return;
    const std::optional<Results> other = run_both(run);
    std::erase_if(places_, [&](const Place& place) { return !other || explains(*other, place); });
  }

  const ProgramPair& programs_;
  const Tensors& arguments_;
  std::optional<Results> results_;
  std::vector<Place> places_;
};

/// How far each of two programs is from the truth, over some trials.
class Errors {
 public:
  explicit Errors(const ProgramPair& programs) : programs_(programs) {}

  void add(const Tensors& arguments, uint32_t seed) {
    for (const int k : {0, 1}) {
      const ir::Program& p = *programs_[k];
      // Nothing is wider than f64, so its rounding is imitated.
      const auto places = [](ElementType type) { return type == ElementType::F64 ? 1 : 0; };
      const auto got = bounded_run(
          p, [&] { return ir::interpret(p, arguments, {}, rounding_noise(p, seed, places)); });
      const auto truths = bounded_run(p, [&] { return true_results(p, arguments); });
      if (!got || !truths) return;
      deviations_[k].resize(got->size());
      for (size_t r = 0; r < got->size(); ++r) deviations_[k][r].add((*got)[r], (*truths)[r]);
    }
  }

  std::optional<LostDigits> loss(const Tensors& arguments) const {
    for (size_t r = 0; r < deviations_[1].size(); ++r) {
      for (const int k : {1, 0}) {
        const Deviation &own = deviations_[k][r], &other = deviations_[1 - k][r];
        if (own.is_far_above(other))
          return LostDigits{arguments, k == 0, own.relative(), other.relative()};
      }
    }
    return std::nullopt;
  }

 private:
  const ProgramPair& programs_;
  std::array<std::vector<Deviation>, 2> deviations_;
};

}  // namespace

Tester::Tester(const ir::Program& first, const ir::Program& second, int64_t work,
               std::vector<ir::ValueRange> assumed)
    : programs_{&first, &second},
      data_({&first, &second}, std::move(assumed)),
      budget_(work),
      work_(work_of(first) + work_of(second) + 1) {}

uint32_t Tester::affordable(uint32_t least, uint32_t most) const {
  if (programs_[0]->argument_count() == 0 || work_ > kWorkOfAHugeTrial) return 1;
  return static_cast<uint32_t>(std::clamp<int64_t>(budget_ / work_, least, most));
}

std::optional<Difference> Tester::attempt(Tensors arguments, Numerics numerics) {
  constexpr int kMostStalls = 16;
  if (stalls_ == kMostStalls) return std::nullopt;
  Mismatches mismatches(programs_, arguments);
  const auto loops = [](const ir::Node& node) { return node.is(ir::kWhile); };
  trials_ += mismatches.has_results() ? 1 : 0;
  stalls_ += !mismatches.has_results() && any_in(programs_, loops) ? 1 : 0;
  const auto has_free_order = [](const ir::Node& node) {
    return (node.is(ir::kReduce) || node.is(ir::kReduceWindow)) &&
           ir::is_float(node.type.element) && node.scalar_op("combiner") == ir::ScalarOp::Multiply;
  };
  if (numerics == Numerics::Strict && !any_in(programs_, has_free_order)) {
    mismatches.drop_unless_strict();
  } else {
    mismatches.drop_roundings();
  }
  return mismatches.first();
}

std::optional<Difference> Tester::on_plain_data(Numerics numerics) {
  const uint32_t count = affordable(TestData::kPositive + 1, 24);
  for (uint32_t trial = 0; trial < count; ++trial) {
    // Whole numbers are easier to read, but would overflow in a deep model.
    if (auto found =
            attempt(data_.plain(count == 1 ? uint32_t{TestData::kNormal} : trial), numerics))
      return found;
  }
  return std::nullopt;
}

std::optional<Difference> Tester::on_special_data(Numerics numerics,
                                                  const std::vector<Hint>& hints) {
  for (size_t k = 0; k < std::min<size_t>(hints.size(), affordable(2, 100)); ++k) {
    if (auto found = attempt(data_.hinted(hints[k]), numerics)) return found;
  }
  for (uint32_t trial = 0; trial < affordable(2, 400); ++trial) {
    const Tensors arguments = trial % 4 == 3 ? data_.hard(trial, trial) : data_.special(trial);
    if (auto found = attempt(arguments, numerics)) return found;
  }
  return std::nullopt;
}

std::optional<LostDigits> Tester::find_lost_digits() const {
  constexpr uint32_t kConfirmingDraws = 6;  // A few elements can be accurate by luck.
  std::optional<LostDigits> overflow;
  for (uint32_t recipe = 0; recipe < affordable(2, 100); ++recipe) {
    const Tensors arguments = data_.hard(recipe, 0);
    Errors errors(programs_);
    errors.add(arguments, 0);
    const std::optional<LostDigits> once = errors.loss(arguments);
    if (!once || (overflow && std::isinf(once->error))) continue;
    for (uint32_t noise = 1; noise <= kConfirmingDraws; ++noise) {
      errors.add(data_.hard(recipe, noise), noise);
    }
    const std::optional<LostDigits> pooled = errors.loss(arguments);
    if (!pooled || pooled->is_first != once->is_first) continue;
    if (std::isfinite(once->error)) return once;
    overflow = once;
  }
  return overflow;
}

}  // namespace isoform::verify
