#pragma once

// What a program and its callers agree on, beyond the types of the arguments and results.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/affine/simplify.h"

namespace isoform::ir {

/// A size that the source leaves to each call. Symbol k stands for that of dimension k.
struct Dimension {
  struct Place {
    int argument, axis;
  };

  std::string name;
  std::vector<Place> places;
  Interval range;
  /// Over the symbols: the open size with the number of this dimension, if the program has one.
  Affine open_size;
  std::string fixed_by;  ///< The op that needs it as a number, if one does.
};

/// Something that the dimensions of each call must meet.
struct SizeCondition {
  Constraint constraint;  ///< Over the symbols.
  std::string asker;      ///< The op that needs it.
};

/// A caller may give the same memory for the two.
struct Donation {
  int argument, result;
  /// If not negative, the result is the argument with more rows along this axis. The caller gives
  /// the argument in memory that has room for them: see ir/donations.h.
  int growing_axis = -1;
  bool is_asked = false;  ///< Every call overwrites the argument, unless it is given a result.

  friend bool operator==(const Donation&, const Donation&) = default;
};

class Program;

/// What is left to read of a source in which sizes depend on the data. The program before it gives
/// the numbers that it waits for, as an i64 vector, and then the arrays that it goes on from.
struct Sequel {
  /// Any other number is compiled in.
  static bool may_be_size(int64_t number) { return number >= 0 && number <= int64_t{1} << 31; }

  std::string key;                 ///< Equal only for equal sequels of one source.
  std::vector<int64_t> forwarded;  ///< The arguments that it needs too.
  std::string reason;              ///< Why one program cannot do it all.
  /// Its program takes an empty array [size, 0] for each number, those arrays and those arguments.
  std::function<Program(const std::vector<int64_t>& numbers)> read;
};

struct Boundary {
  std::vector<Dimension> dimensions;
  std::vector<SizeCondition> conditions;
  std::vector<Donation> donations;
  std::vector<int64_t> complex_arguments, complex_results;  ///< Positions: see ir/complex.h.
  bool has_status = false;  ///< The last result is that of with_status.
  /// The last argument is a ui64[2] that callers never see: a seed, and the number of the call.
  bool draws_noise = false;
  std::shared_ptr<const Sequel> sequel;
};

}  // namespace isoform::ir
