#pragma once

#include <cstdint>
#include <vector>

#include "driver/properties/specimen.h"
#include "isoform/properties.h"

namespace isoform::driver {

/// A well-typed program that grows from one argument by random steps.
///
/// Its results do not depend on what the numerics leave free. Floats are summed only where they
/// are small whole numbers, which every order adds exactly; in relaxed mode that goes for all
/// float arithmetic, and infinities are kept out of it.
Specimen random_specimen(uint32_t seed, const properties::Domain& domain);

}  // namespace isoform::driver
