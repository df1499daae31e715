#include "verify/programs/fingerprints.h"

#include <cmath>
#include <random>

#include "support/hash.h"
#include "verify/programs/runs.h"

namespace isoform::verify {

void Fingerprint::add(const ir::Tensor& value) {
  const ElementType type = value.type().element;
  tolerance_ = !ir::is_float(type) ? 0 : ir::byte_size(type) == 2 ? 5e-2 : 1e-3;
  std::minstd_rand weights(++runs_);
  for (int64_t k = 0, count = value.type().count(); k < count; ++k) {
    const double x = value.at(k).to_float();
    const double weight = 2.0 * weights() / std::minstd_rand::max() - 1;
    if (!std::isfinite(x)) {
      places_not_finite_ = hash_mix(places_not_finite_, k + 1);
      continue;
    }
    sums_[k % sums_.size()] += weight * x;
    squares_ += x * x;
  }
}

bool Fingerprint::resembles(const Fingerprint& other) const {
  if (runs_ == 0 || places_not_finite_ != other.places_not_finite_) return false;
  for (size_t k = 0; k < sums_.size(); ++k) {
    if (std::abs(sums_[k] - other.sums_[k]) > tolerance_ * std::sqrt(squares_)) return false;
  }
  return true;
}

std::vector<Fingerprint> fingerprints(const ir::Program& program) {
  constexpr int64_t kMostWorkForTwoRuns = 100'000'000;
  const TestData data({&program});
  std::vector<Fingerprint> all(program.size());
  const ir::Observer note = [&](ir::Value v, const ir::Tensor& value) { all[v].add(value); };
  for (const uint32_t trial : {TestData::kNormal, TestData::kPositive}) {
    bounded_run(program, [&] { return ir::interpret(program, data.plain(trial), {}, note); });
    if (work_of(program) > kMostWorkForTwoRuns) break;
  }
  return all;
}

}  // namespace isoform::verify
