#include "driver/compare.h"

#include <algorithm>
#include <cmath>

#include "ir/affine/affine.h"
#include "ir/complex.h"
#include "support/error.h"

namespace isoform::driver {

double tolerance(ElementType type) {
  switch (type) {
    case ElementType::BF16:
      return 4e-2;
    case ElementType::F16:
      return 5e-3;
    case ElementType::F32:
      return 2e-4;
    default:
      return 1e-10;
  }
}

Agreement compare(const ir::Tensor& got, const ir::Tensor& reference) {
  const ir::Type& type = reference.type();
  if (ir::is_complex(type.element)) return compare(ir::as_pairs(got), ir::as_pairs(reference));
  const int64_t count = type.count();
  double scale = 0;
  for (int64_t k = 0; k < count; ++k) {
    const double magnitude = std::abs(reference.at(k).to_float());
    if (std::isfinite(magnitude)) scale = std::max(scale, magnitude);
  }
  Agreement agreement;
  for (int64_t k = 0; k < count; ++k) {
    if (got.at(k) == reference.at(k)) continue;
    const double a = got.at(k).to_float(), b = reference.at(k).to_float();
    if (ir::is_float(type.element) && (a == b || (std::isnan(a) && std::isnan(b)))) continue;
    const double error = std::abs(a - b) / scale;
    if (!ir::is_float(type.element) || !(error <= tolerance(type.element))) {
      const ir::Ints index = ir::to_ints(ir::delinearize(k, ir::to_affines(type.shape)));
      agreement.mismatch = fmt::format("element {} is {}, but the interpreter gives {}",
                                       ir::str(index), got.at(k).str(), reference.at(k).str());
      break;
    }
    agreement.error = std::max(agreement.error, error);
  }
  return agreement;
}

}  // namespace isoform::driver
