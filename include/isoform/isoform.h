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

namespace driver {
class Noise;
}

std::string_view version();

struct Optimized {
  Program program;
  std::string report;  ///< JSON: docs/commands.md.
};

/// The cheapest equal program for another compiler to take, in `options.dialect`.
Optimized optimize(const Program& program, const Options& options = {});

/// What the prover and the tests made of one rule: docs/proofs.md.
struct RuleProof {
  std::string name;
  Verdict verdict = Verdict::Unknown;
  Numerics numerics = Numerics::Strict;
  std::string scope;                 ///< Of a proof.
  std::vector<std::string> trusted;  ///< Likewise.
  std::string detail;                ///< A counterexample, or why the verdict is unknown.
  /// "passed", "failed" or "untested". Empty for a rule that is strict or refuted.
  std::string accuracy, backward_accuracy;
  std::string loses_digits;  ///< The inputs on which it failed forwards.
};

/// A verdict for each rule, in order. Only a file that cannot be parsed is an Error. Of the
/// options, it takes the cache and the callbacks.
std::vector<RuleProof> prove(const RuleFile& rules, const Options& options = {});

/// Whether two programs compute the same: docs/equal.md.
struct Equivalence {
  Verdict verdict = Verdict::Unknown;
  /// A proof is strict if it can be, even where relaxed numerics were allowed.
  Numerics numerics = Numerics::Strict;
  std::vector<std::string> premises;  ///< What a proof assumes of the arguments.
  std::vector<std::string> trusted;   ///< The facts that it takes as given: docs/proofs.md.
  std::string loses_digits;  ///< Which program loses digits that the other keeps, if one does.
  std::string detail;        ///< Where they differ, or why the verdict is unknown.
  /// Arguments on which the interpreter shows the difference, or the lost digits.
  std::vector<Array> inputs;

  /// All of it but the inputs, for a person.
  std::string str() const;
};

/// Arguments are paired by position, and must have the same types. Of the options, it takes the
/// numerics, the rules, the limits and the callbacks.
Equivalence equal(const Program& first, const Program& second, const Options& options = {});

/// How score() measures.
struct Timing {
  double seconds = 1;  ///< About how long, for each program.
  /// The seconds of one call on hardware of your own. Forms are then chosen as by optimize(). By
  /// default, isoform's kernels are timed on this machine.
  std::function<double(const Program&)> measure;
};

/// Times several forms of each program, and tells how well the built-in price and `options.cost`
/// predict the times. JSON: docs/cost-model.md.
std::string score(const std::vector<Program>& programs, const Options& options = {},
                  const Timing& timing = {});

/// A compiled program. Copies share it. It may be called from many threads at once, and after fork.
class Kernel {
 public:
  struct State;
  explicit Kernel(std::shared_ptr<const State> state);

  /// Opens a shared library that compile_to_file() wrote.
  static Kernel load(const std::filesystem::path& library, int threads = 0);

  const std::vector<Parameter>& arguments() const;
  const std::vector<Parameter>& results() const;
  /// Those that each call settles. Empty if all sizes are fixed.
  const std::vector<Dimension>& dimensions() const;
  /// The arguments that operator() overwrites: see Program::donating.
  const std::vector<int>& overwritten_arguments() const;
  /// JSON: docs/commands.md.
  const std::string& report() const;

  /// Whether the arguments have types and sizes that it serves.
  bool takes(const std::vector<Array>& arguments) const;
  /// Checks the arguments' types, and returns new arrays. An assertion of the program that fails,
  /// such as one on an index, is an Error.
  std::vector<Array> operator()(const std::vector<Array>& arguments) const;
  /// The same into the caller's arrays. One that is the argument which the program donates to it is
  /// updated in place, unless the call is refused.
  void operator()(const std::vector<Array>& arguments, const std::vector<Array>& results) const;
  /// The size of each dimension, as run() takes them.
  std::vector<int64_t> sizes_of(const std::vector<Array>& arguments) const;
  std::vector<TensorType> result_types(const std::vector<Array>& arguments) const;

  /// Checks only the program's assertions, and `sizes`, which has one for each dimension. Arrays
  /// are dense, row-major and aligned to their elements. A result overlaps no other array, or else
  /// is its donated argument.
  void run(const void* const* arguments, void* const* results,
           const int64_t* sizes = nullptr) const;

  /// From now on, its random ops draw the sequence that this seed gives. Until then, each call
  /// draws fresh noise.
  void seed(uint64_t value) const;

  /// Room for a result of a fixed size, not cleared. It reuses the memory of results that the
  /// caller has dropped.
  Array allocate_result(size_t index) const;

  /// Bytes from which deserialize() makes the same kernel in another process. They hold machine
  /// code: take them only from a source that you trust.
  std::string serialize() const;
  static Kernel deserialize(std::string_view bytes);

 private:
  friend class ModelKernel;

  std::shared_ptr<const State> state_;
  std::shared_ptr<driver::Noise> noise_;
};

/// Optimizes for this machine, proves each step, and generates code.
Kernel compile(const Program& program, const Options& options = {});

/// What compile() would change and why, for a person: the text of `isoform explain`.
std::string explain(const Program& program, const Options& options = {});

/// A model with its weights, and a kernel for each class of sizes that it is called with. The
/// kernels share their packed weights. Copies share it, and many threads may call it at once.
class ModelKernel {
 public:
  struct Variant {
    std::string stage;  ///< Empty for the first, and so unless sizes depend on the data.
    Kernel kernel;
  };
  static constexpr size_t kMostVariants = 64;

  /// The constants are copied.
  explicit ModelKernel(Model model, Bindings bindings = {}, Options options = {});

  const Bindings& bindings() const;
  /// Those that the bindings leave to each call.
  const std::vector<Model::Input>& inputs() const;

  /// Compiles first, if no kernel takes these arguments.
  std::vector<Array> operator()(const std::vector<Array>& arguments) const;

  /// As for a Kernel.
  void seed(uint64_t value) const;

  /// A call in steps, for those who compile in their own way. The model outlives it.
  class Call {
   public:
    Call(const ModelKernel& model, std::vector<Array> arguments);

    /// Runs every stage but the last. False if it stopped at one that has no kernel yet.
    bool advance();
    /// That of the stage at which it is.
    Program program();
    void add(Kernel kernel);
    /// Once it has advanced: what is left to call.
    const Kernel& kernel() const { return kernel_.value(); }
    const std::vector<Array>& arguments() const { return arguments_; }
    bool has_run_stages() const { return !numbers_.empty(); }

   private:
    const ModelKernel& model_;
    std::vector<Array> arguments_;
    std::string stage_;
    std::optional<Kernel> kernel_;
    std::vector<Shape> first_shapes_;
    std::vector<std::vector<int64_t>> numbers_;  ///< That each stage so far has found.
    std::optional<Program> program_;             ///< Of stage number `stages_read_` - 1.
    size_t stages_read_ = 0;
  };

  /// The first stage for these arguments.
  Program program_for(const std::vector<Array>& arguments) const;
  /// Past kMostVariants, the one that was used longest ago goes.
  void add(Variant variant) const;
  /// The one that was used last comes last.
  std::vector<Variant> variants() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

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
