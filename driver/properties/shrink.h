#pragma once

#include "driver/properties/specimen.h"

namespace isoform::driver {

Specimen without_unused_arguments(const Specimen& specimen);

/// Each is strictly simpler, so that shrinking ends. The boldest cuts come first.
std::vector<Specimen> simpler_specimens(const Specimen& specimen);

}  // namespace isoform::driver
