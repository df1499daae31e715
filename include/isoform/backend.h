#pragma once

// Runs parts of a program in someone else's code: docs/backends.md.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "isoform/isoform.h"

namespace isoform {

/// Connected ops that one back end supports, as a function.
struct Region {
  /// An "argument" for each argument, in order, then ops and the "constant"s that they use.
  /// Operands come before their users.
  std::vector<Operation> operations;
  std::vector<int> results;  ///< Distinct, and never an argument or a constant.
  int threads = 1;           ///< The most that a call should use.
};

class Backend {
 public:
  /// Takes arrays as Kernel::run does. It may be called from many threads at once.
  using Function = std::function<void(const void* const* arguments, void* const* results)>;

  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  /// Not asked about arguments, what depends only on weights, or ops that have a body or a map.
  virtual bool supports(const Operation& operation) const = 0;
  /// The predicted seconds of one call.
  virtual double price(const Region& region) const = 0;
  /// The kernel keeps the back end alive, but not the region.
  virtual Function compile(const Region& region) const = 0;
};

struct Offload {
  /// An op goes to the first that supports it.
  std::vector<std::shared_ptr<const Backend>> backends;
  /// Otherwise a back end gets a region only if its price is below isoform's own.
  bool whatever_the_price = false;
};

/// Like compile(), but offers regions to the back ends. A kernel that uses one is neither cached
/// nor serializable.
Kernel compile(const Program& program, const Options& options, const Offload& offload);

/// Matrix products in f32 and f64 through OpenBLAS, which is loaded by the first call. An Error if
/// the library is missing, or was when isoform was built.
std::shared_ptr<const Backend> cblas_backend();

}  // namespace isoform
