#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <functional>
#include "isoform/array.h"
#include "isoform/metadata.h"
#include "isoform/operation.h"

namespace isoform {

namespace ir {
class Builder;
class Program;
}  // namespace ir
namespace driver {
struct Provenance;
}
namespace formats {
struct Reading;
}

/// An argument's position or name.
using ArgumentKey = std::variant<int, std::string>;

/// What is fixed when a program is read.
struct Bindings {
  /// These arguments become weights, which are copied. The program takes the others, in order.
  std::map<ArgumentKey, Array> constants;
  /// Shapes for inputs that leave some open. A symbolic dimension's name takes one size.
  std::map<ArgumentKey, Shape> shapes;
  /// Symbolic dimensions that stay open. One without a name goes by that of its place: "x[0]".
  std::map<std::string, Range> ranges;
  /// As for Program::donating.
  std::vector<ArgumentKey> donated;
};

/// A function of tensors. Immutable, and cheap to copy.
class Program {
 public:
  explicit Program(std::shared_ptr<const ir::Program> program,
                   std::shared_ptr<const driver::Provenance> provenance = {})
      : ir_(std::move(program)), provenance_(std::move(provenance)) {}

  /// Reads MLIR text (StableHLO, or tensor and linalg) or an ONNX model.
  static Program read(const std::filesystem::path& path, const Bindings& bindings = {});
  static Program parse(std::string bytes, const Bindings& bindings = {});

  std::vector<Parameter> arguments() const;
  std::vector<Parameter> results() const;
  /// A call of its kernel overwrites these arguments, each with a result of its type.
  Program donating(const std::vector<int>& arguments) const;

  /// MLIR. One that was read from MLIR keeps its name, its signature and the rest of its module.
  /// By default in the dialect that it was optimized for, and otherwise in StableHLO.
  std::string text(std::optional<Dialect> dialect = {}) const;

  /// Evaluates the program as written, slowly: the reference for what a kernel should give.
  /// `interrupted` is as in Options.
  std::vector<Array> interpret(const std::vector<Array>& arguments,
                               const std::function<bool()>& interrupted = {}) const;

  /// isoform's own representation, which is not part of the stable interface.
  const ir::Program& ir() const { return *ir_; }
  const driver::Provenance* provenance() const { return provenance_.get(); }

 private:
  std::shared_ptr<const ir::Program> ir_;
  std::shared_ptr<const driver::Provenance> provenance_;
};

/// A file that has been read once, and gives a Program for each set of shapes.
class Model {
 public:
  struct Input {
    std::string name;
    TensorType type;  ///< A dimension that is left open is -1.
  };

  static Model read(const std::filesystem::path& path);
  /// `name` stands in messages where a path would.
  static Model parse(std::string bytes, std::string name = "<input>");
  /// Likewise, for an ONNX model that may keep weights in files below `folder`.
  static Model parse(std::string bytes, std::string name, const std::filesystem::path& folder);

  /// For a reader that is not built in. It works on isoform's own representation, which is not
  /// stable.
  explicit Model(formats::Reading reading);

  /// MLIR text in which `dense_resource<NAME>` stands for an array that is given beside it.
  static Model parse_with_resources(std::string text,
                                    const std::map<std::string, Array>& resources);

  /// The bytes of a model with open sizes, or any of ONNX, as they were read: its own under the
  /// empty name, and each file of external data under the name by which it refers to it.
  using Files = std::map<std::string, std::string_view>;
  Files files() const;
  static Model parse(const Files& files, std::string name);

  /// The same with `constants` fixed, and with further inputs, at these positions, that it ignores.
  Model with_signature(const std::map<ArgumentKey, Array>& constants,
                       const std::map<size_t, Parameter>& ignored) const;

  const std::vector<Input>& inputs() const;
  /// The inputs of an ONNX model that have a default. They are weights, which constants may
  /// replace.
  std::vector<std::string> defaulted_inputs() const;
  /// The same model, in which these of them are inputs like the others, at the end of the list.
  Model overriding(const std::vector<std::string>& names) const;
  /// Empty unless it is an ONNX model.
  ModelMetadata metadata() const;
  /// The position of the input that a key means: its position, its name, or "in0", "in1" and so on.
  std::optional<size_t> find_input(const ArgumentKey& key) const;
  Program bind(const Bindings& bindings = {}) const;
  /// Nothing, where bind() would refuse because sizes are left to each call or to the data.
  std::optional<Program> bind_if_settled(const Bindings& bindings) const;
  /// The program for a call that gives the other inputs these shapes, in order. It leaves their
  /// sizes open as far as it can, and is only the first stage if others depend on the data:
  /// docs/sizes.md.
  Program bind_for_call(const Bindings& bindings, const std::vector<Shape>& shapes) const;
  /// For optimize(), which rewrites every public function: it takes a module without a @main too.
  Program bind_module(const Bindings& bindings = {}) const;

 private:
  struct Contents;
  explicit Model(Contents contents);

  std::shared_ptr<const Contents> contents_;
};

/// Makes a Program op by op. An op that is not well typed is an Error.
class Builder {
 public:
  enum class Value : int32_t {};
  using Attribute = OpAttribute;

  Builder();
  Builder(Builder&&) noexcept;
  Builder& operator=(Builder&&) noexcept;
  ~Builder();

  Value argument(TensorType type, std::string name = {});
  Value constant(const Array& value);
  Value splat(TensorType type, double value);
  /// Any op that rules can name, with its attributes in the same order: docs/ops.md.
  Value op(std::string_view name, const std::vector<Value>& operands,
           const std::vector<Attribute>& attributes = {});
  /// The product of two matrices.
  Value matmul(Value a, Value b);

  TensorType type(Value value) const;
  Program finish(const std::vector<Value>& results) const;

 private:
  friend class Tensor;

  std::shared_ptr<ir::Builder> ir_;
};

}  // namespace isoform
