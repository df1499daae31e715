#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/dimension.h"
#include "formats/onnx/external_data.h"
#include "ir/program.h"

namespace isoform::formats {

/// A value that the caller supplies. A graph input that has an initializer is a weight instead.
struct OnnxInput {
  std::string name;
  ElementType element;
  std::optional<std::vector<OnnxDimension>> dimensions;  ///< Nothing if even the rank is open.
  /// Its values decide a shape or an axis, so build() needs it among the constants.
  bool decides_shape = false;

  /// "f32[batch, 3, ?]".
  std::string type_str() const;
};

struct OnnxBindings {
  /// An input's name and its shape, or a symbolic dimension's name and its one size.
  std::map<std::string, ir::Ints> shapes;
  /// Inputs fixed at compile time. One may also replace a graph input's initializer.
  std::map<std::string, ir::Tensor> constants;
};

/// A parsed model, from which programs are built for any shapes. They all borrow its weights and
/// keep them alive. Cheap to copy, and safe to use from several threads.
class OnnxModel {
 public:
  /// Refuses a malformed model, and one with ops that isoform lacks. `name` is for messages.
  /// External data is read now, and is refused if there is no way to find it.
  static OnnxModel parse(const Bytes& bytes, std::string name, const ExternalData& external = {});

  /// The bytes that were read, by their locations. The model's own have the empty one.
  std::map<std::string, std::string_view> files() const;
  const std::vector<OnnxInput>& inputs() const;
  /// The graph inputs that have an initializer.
  std::vector<std::string> defaulted_inputs() const;
  /// Whether `bindings` settle every shape. If not, build() says what is missing.
  bool is_settled_by(const OnnxBindings& bindings) const;
  /// The program's arguments are the inputs that are not among the constants, in order. Arguments
  /// and results keep their ONNX names.
  ir::Program build(const OnnxBindings& bindings = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Whether bytes of unknown origin start as an ONNX model does, which no program text can.
inline bool looks_like_onnx(std::string_view bytes) { return bytes.starts_with('\x08'); }

struct OnnxOpInfo {
  std::string_view name;
  std::vector<std::string_view> compile_time_inputs;  ///< By their names in the specification.
};

/// The supported ops, by name.
std::vector<OnnxOpInfo> onnx_ops();

}  // namespace isoform::formats
