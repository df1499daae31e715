#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/declared.h"
#include "formats/onnx/external_data.h"
#include "ir/program.h"

namespace isoform::formats {

/// A parsed model, from which programs are built for any shapes. They all borrow its weights and
/// keep them alive. Cheap to copy, and safe to use from several threads.
class OnnxModel {
 public:
  /// Refuses a malformed model, and one with ops that isoform lacks. `name` is for messages.
  /// External data is read now, and is refused if there is no way to find it.
  static OnnxModel parse(const Bytes& bytes, std::string name, const ExternalData& external = {});

  /// The bytes that were read, by their locations. The model's own have the empty one.
  std::map<std::string, std::string_view> files() const;
  /// A graph input that has an initializer is a weight instead.
  const std::vector<DeclaredInput>& inputs() const;
  /// The graph inputs that have an initializer.
  std::vector<std::string> defaulted_inputs() const;
  /// The program's arguments are the inputs that are not among the constants, in order, and have
  /// these types. A constant may also replace a graph input's initializer. Arguments and results
  /// keep their ONNX names.
  ir::Program build(const std::vector<ir::Type>& arguments,
                    const std::map<std::string, ir::Tensor>& constants = {}) const;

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
