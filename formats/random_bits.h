#pragma once

// The counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"
// (2011). Keys and counters are ui64, and each result is a ui32.

#include "formats/term.h"

namespace isoform::formats {

/// Two words.
Terms threefry(Term key, Term counter);
/// Four words.
Terms philox(Term key, Term counter_low, Term counter_high);

Term double_word(Term low, Term high);

}  // namespace isoform::formats
