#pragma once

// NumPy's array files. bf16 is the two-byte void type, which is how ml_dtypes saves it.

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"
#include "support/bytes.h"

struct zip;

namespace isoform::formats {

/// Takes either byte order and either axis order. `name` is for messages.
ir::Tensor parse_npy(const Bytes& bytes, const std::string& name);
/// All of the file that comes before the elements.
std::string npy_header(const ir::Type& type);

ir::Tensor read_npy(const std::filesystem::path& path);
void write_npy(const ir::Tensor& tensor, const Sink& sink);

/// An open .npz. Members are decoded on request, so those nobody asks for may hold anything.
class NpzReader {
 public:
  explicit NpzReader(const std::filesystem::path& path);

  bool contains(const std::string& name) const;
  ir::Tensor read(const std::string& name) const;

 private:
  std::string path_;
  std::shared_ptr<zip> archive_;
  std::vector<std::string> names_;  ///< In the archive's order, without ".npy".
};

struct NamedTensor {
  std::string name;
  ir::Tensor value;
};

/// Uncompressed, like numpy.savez. The same arrays give the same bytes.
void write_npz(std::span<const NamedTensor> arrays, const Sink& sink);

}  // namespace isoform::formats
