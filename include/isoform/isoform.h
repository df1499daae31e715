#pragma once

// Read or build a Program, then optimize() it for another compiler or compile() it and call it.
// Everything that an input can cause is an isoform::Error.

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "isoform/array.h"
#include "isoform/error.h"
#include "isoform/options.h"
#include "isoform/program.h"

namespace isoform {

std::string_view version();

struct Optimized {
  Program program;
  std::string report;  ///< JSON: docs/commands.md.
};

/// The cheapest equal program for another compiler to take.
Optimized optimize(const Program& program, const Options& options = {});

/// A compiled program. Copies share it. It may be called from many threads at once, and after fork.
class Kernel {
 public:
  struct State;
  explicit Kernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  /// Opens a shared library that compile_to_file() wrote.
  static Kernel load(const std::filesystem::path& library, int threads = 0);

  const std::vector<Parameter>& arguments() const;
  const std::vector<Parameter>& results() const;
  /// JSON: docs/commands.md.
  const std::string& report() const;

  /// Checks the arguments' types, and returns new arrays. An assertion of the program that fails,
  /// such as one on an index, is an Error.
  std::vector<Array> operator()(const std::vector<Array>& arguments) const;

  /// Checks only the program's assertions. Arrays are dense, row-major and aligned to their
  /// elements, and a result overlaps no other array.
  void run(const void* const* arguments, void* const* results) const;

  /// Room for a result, not cleared. It reuses the memory of results that the caller has dropped.
  Array allocate_result(size_t index) const;

  /// Bytes from which deserialize() makes the same kernel in another process. They hold machine
  /// code: take them only from a source that you trust.
  std::string serialize() const;
  static Kernel deserialize(std::string_view bytes);

 private:
  std::shared_ptr<const State> state_;
};

/// Optimizes for this machine, proves each step, and generates code.
Kernel compile(const Program& program, const Options& options = {});

/// A machine to compile for ahead of time. By default, this one.
struct Machine {
  std::string triple;  ///< Such as "aarch64-linux-gnu".
  std::string cpu;     ///< LLVM's name. With a triple, the default is its baseline.
};

/// Writes NAME.so or NAME.o with NAME.h beside it, or NAME.s or NAME.ll. Returns the report. A
/// NAME.h that isoform did not write is an Error.
std::string compile_to_file(const Program& program, const std::filesystem::path& path,
                            const Options& options = {}, const Machine& machine = {});

}  // namespace isoform
