#include "formats/onnx/external_data.h"

#include "support/error.h"

namespace isoform::formats {
namespace {

namespace fs = std::filesystem;

bool leads_out(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.lexically_normal().begin() == "..";
}

/// `models_home` is the folder in which the model really lies, if that is known.
Bytes read_external(const std::string& location, const fs::path& folder,
                    const fs::path& models_home) {
  const auto refuse = [&] {
    fail("the external data path '{}' leaves the model's folder", location);
  };
  if (location.find('\0') != std::string::npos || leads_out(location)) refuse();
  std::error_code error;
  const fs::path path = fs::canonical(folder / location, error);
  if (error || !fs::is_regular_file(path, error)) {
    fail("its external data '{}' is not a file in '{}'", location, folder.string());
  }
  if (leads_out(path.lexically_relative(fs::canonical(folder, error))) &&
      path.parent_path() != models_home) {
    refuse();
  }
  return Bytes::read(path);
}

}  // namespace

ExternalData data_below(const fs::path& folder) {
  return [folder](const std::string& location) { return read_external(location, folder, {}); };
}

ExternalData data_beside(const fs::path& model) {
  return [model](const std::string& location) {
    std::error_code unknown;
    return read_external(location, fs::absolute(model).parent_path(),
                         fs::canonical(model, unknown).parent_path());
  };
}

}  // namespace isoform::formats
