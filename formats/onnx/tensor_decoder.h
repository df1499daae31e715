#pragma once

#include <string>

#include "formats/onnx/model.h"
#include "formats/onnx/wire.h"

namespace isoform::formats::onnx {

/// Decodes the tensors of one model. They borrow from its files.
class TensorDecoder {
 public:
  TensorDecoder(Bytes model, ExternalData external)
      : files_{{"", std::move(model)}}, external_(std::move(external)) {}

  const Files& files() const { return files_; }

  /// From a TensorProto.
  StoredTensor dense(Message message);
  /// From a SparseTensorProto, with its zeros filled in.
  StoredTensor sparse(Message message);

 private:
  struct Storage;

  ir::Tensor elements(const ir::Type& type, Storage storage);
  const Bytes& external_file(const std::string& location);

  Files files_;
  ExternalData external_;
};

}  // namespace isoform::formats::onnx
