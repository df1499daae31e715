#pragma once

// NumPy's array files. bf16 is the two-byte void type, which is how ml_dtypes saves it.

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

struct zip;

namespace isoform::formats {

/// Takes either byte order and either axis order. `name` is for messages.
ir::Tensor parse_npy(std::string_view bytes, const std::string& name);
std::string print_npy(const ir::Tensor& tensor);

ir::Tensor read_npy(const std::filesystem::path& path);
void write_npy(const std::filesystem::path& path, const ir::Tensor& tensor);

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
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> arrays);

}  // namespace isoform::formats
