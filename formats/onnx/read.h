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
#include "isoform/metadata.h"

namespace isoform::formats {
namespace onnx {
struct ParsedModel;
}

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
  const std::vector<DeclaredInput>& inputs() const { return inputs_; }
  /// The graph inputs that have an initializer.
  std::vector<std::string> defaulted_inputs() const;
  /// The same model, in which these of them are inputs like the others, at the end of the list.
  OnnxModel overriding(const std::vector<std::string>& names) const;
  const ModelMetadata& metadata() const;
  /// The program's arguments are the inputs that are not among the constants, in order, and have
  /// these types. A constant may also replace a graph input's initializer. Arguments and results
  /// keep their ONNX names. If sizes depend on the data, it is only the first stage, and has a
  /// sequel. `avoids_stages` makes none that serve only speed.
  ir::Program build(const std::vector<ir::Type>& arguments,
                    const std::map<std::string, ir::Tensor>& constants = {},
                    bool avoids_stages = true) const;

 private:
  std::shared_ptr<const onnx::ParsedModel> parsed_;
  std::vector<DeclaredInput> inputs_;
};

/// Whether bytes of unknown origin start as an ONNX model does, which no program text can.
inline bool looks_like_onnx(std::string_view bytes) { return bytes.starts_with('\x08'); }

/// The supported ops, with any domain but the default one in front.
std::vector<std::string_view> onnx_ops();

}  // namespace isoform::formats
