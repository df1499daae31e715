#pragma once

// What a call must give a kernel and what it gets, in a form that can be stored.

#include <nlohmann/json_fwd.hpp>
#include <span>

#include "ir/open_sizes.h"
#include "isoform/array.h"

namespace isoform::driver {

struct Signature {
  std::vector<Parameter> arguments, results;
  std::vector<ir::Dimension> dimensions;
  std::vector<ir::SizeCheck> checks;
  /// Over the dimensions. Empty if there are none.
  std::vector<ir::Affines> result_shapes;
  std::vector<ir::Donation> donations;
  /// For each donation, the shape that memory is laid out for.
  std::vector<ir::Ints> donation_bounds;

  bool draws_noise = false;          ///< The code takes one more argument.
  std::optional<ir::Sequel> sequel;  ///< Only its key, and what is forwarded.
  ir::Ints unread;  ///< Forwarded arguments that may lie in any way, as a cache does.

  static Signature of(const ir::Program& program);

  /// The dimensions of a call. An Error names the first array or dimension that does not fit.
  ir::Ints sizes_of(std::span<const Array> given) const;
  /// The same question, quickly and without the reason.
  bool fits(std::span<const Array> given) const;
  void check(std::span<const int64_t> sizes) const;

  TensorType argument_type(size_t k, std::span<const int64_t> sizes) const;
  TensorType result_type(size_t k, std::span<const int64_t> sizes) const;

  /// Only "arguments" and "results" are always there, as in the first stored kernels.
  void write(nlohmann::json& description) const;
  static Signature read(const nlohmann::json& description);
};

/// The program for one call, given its dimensions.
ir::Program at_dimensions(const ir::Program& program, const ir::Ints& sizes);

/// Refuses a program with open sizes, for something that needs the numbers.
void require_fixed_sizes(const ir::Program& program, std::string_view for_what);

}  // namespace isoform::driver
