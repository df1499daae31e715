#pragma once

#include <functional>

#include "extract/tensor/pricing.h"
#include "formats/mlir/statement.h"
#include "isoform/options.h"

namespace isoform::driver {

/// Options::cost, asked once for each kind of op, and checked. Null if there is none. Both
/// arguments must outlive it. `statements` are those that verbatim ops stand for.
std::function<double(const extract::Quote&)> own_price(
    const Options& options, const formats::Statements* statements = nullptr);

}  // namespace isoform::driver
