#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "formats/onnx/model.h"
#include "formats/onnx/wire.h"

namespace isoform::formats::onnx {

using SharedBytes = std::shared_ptr<const std::string>;

/// Decodes the tensors of one model. They borrow from the model's bytes, or from files in `folder`,
/// each of which is read once.
class TensorDecoder {
 public:
  TensorDecoder(SharedBytes model, std::optional<std::filesystem::path> folder)
      : model_(std::move(model)), folder_(std::move(folder)) {}

  /// From a TensorProto.
  StoredTensor dense(Message message);
  /// From a SparseTensorProto, with its zeros filled in.
  StoredTensor sparse(Message message);

 private:
  struct Storage;

  ir::Tensor elements(const ir::Type& type, Storage storage);
  SharedBytes external_file(const std::string& location);

  SharedBytes model_;
  std::optional<std::filesystem::path> folder_;
  std::map<std::filesystem::path, SharedBytes> files_;
};

}  // namespace isoform::formats::onnx
