#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "formats/arrays/npy.h"
#include "support/error.h"
#include "support/temporary.h"

namespace isoform::formats {
namespace {

constexpr std::string_view kMemberSuffix = ".npy";
/// 1 January 1980, the first date of the zip format. A time_t would depend on the time zone.
constexpr uint16_t kMemberDate = 1 << 5 | 1;

std::string describe_zip_error(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

/// Lets libzip write a new archive to an open file, which has no name and so is never left behind.
zip_int64_t write_to_file(void* state, void* data, zip_uint64_t size, zip_source_cmd_t command) {
  auto* file = static_cast<std::FILE*>(state);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_WRITE:
      return std::fwrite(data, 1, size, file) == size ? static_cast<zip_int64_t>(size) : -1;
    case ZIP_SOURCE_SEEK_WRITE: {
      const auto* seek = static_cast<const zip_source_args_seek_t*>(data);
      return fseeko(file, seek->offset, seek->whence);
    }
    case ZIP_SOURCE_TELL_WRITE:
      return ftello(file);
    case ZIP_SOURCE_COMMIT_WRITE:
      return std::fflush(file);
    case ZIP_SOURCE_ERROR:
      return -1;
    default:
      return 0;
  }
}

}  // namespace

NpzReader::NpzReader(const std::filesystem::path& path) : path_(path.string()) {
  int code = 0;
  zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, &code);
  if (code == ZIP_ER_NOZIP) {
    fail("cannot read '{}': it is not an npz archive, or is truncated", path_);
  }
  if (!archive) fail("cannot read '{}': {}", path_, describe_zip_error(code));
  archive_.reset(archive, zip_discard);
  for (zip_int64_t k = 0; k < zip_get_num_entries(archive, 0); ++k) {
    const char* member = zip_get_name(archive, k, 0);
    if (!member) fail("cannot read '{}': {}", path_, zip_strerror(archive));
    std::string& name = names_.emplace_back(member);
    if (name.ends_with(kMemberSuffix)) name.resize(name.size() - kMemberSuffix.size());
  }
}

bool NpzReader::contains(const std::string& name) const {
  return std::ranges::find(names_, name) != names_.end();
}

ir::Tensor NpzReader::read(const std::string& name) const {
  if (!contains(name)) fail("'{}' has no array named '{}'", path_, name);
  const std::string shown = fmt::format("{}[{}]", path_, name);
  const auto index = std::ranges::find(names_, name) - names_.begin();
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen_index(archive_.get(), index, 0), zip_fclose);
  zip_stat_t claimed;
  if (!member || zip_stat_index(archive_.get(), index, 0, &claimed) != 0)
    fail("cannot read '{}': {}", shown, zip_strerror(archive_.get()));

  constexpr uint64_t kMostInflation = 1032;  // Of deflate. The directory may claim any size.
  std::string bytes;
  bytes.reserve(std::min(claimed.size, std::filesystem::file_size(path_) * kMostInflation));
  char block[1 << 16];
  while (const zip_int64_t count = zip_fread(member.get(), block, sizeof block)) {
    if (count < 0) fail("cannot read '{}': {}", shown, zip_file_strerror(member.get()));
    bytes.append(block, count);
  }
  return parse_npy(std::move(bytes), shown);
}

// The archive is put together in a temporary file, because libzip cannot write to a pipe.
void write_npz(std::span<const NamedTensor> arrays, const Sink& sink) {
  // libzip writes nothing for an empty archive, which is a lone end-of-directory record.
  if (arrays.empty()) return sink(std::string("PK\x05\x06").append(18, '\0'));

  const auto require = [](bool succeeded) {
    if (!succeeded)
      fail("cannot write the npz archive to a temporary file: {}", std::strerror(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(fdopen(open_nameless_file(), "w+b"),
                                                             std::fclose);
  require(file != nullptr);
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> target(
      zip_source_function_create(write_to_file, file.get(), nullptr), zip_source_free);
  require(target != nullptr);
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(target.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  require(archive != nullptr);
  zip_source_keep(target.get());

  std::vector<std::string> headers(arrays.size());  // Read only when the archive is closed.
  for (size_t k = 0; k < arrays.size(); ++k) {
    ir::Tensor tensor = arrays[k].value;
    headers[k] = npy_header(tensor.type());
    const zip_buffer_fragment_t parts[] = {
        {reinterpret_cast<zip_uint8_t*>(headers[k].data()), headers[k].size()},
        {reinterpret_cast<zip_uint8_t*>(tensor.data()), tensor.bytes().size()}};
    const std::string name = arrays[k].name + std::string(kMemberSuffix);
    zip_source_t* source = zip_source_buffer_fragment(archive.get(), parts, std::size(parts), 0);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) {
      zip_source_free(source);
      fail("cannot add '{}' to the npz archive: {}", name, zip_strerror(archive.get()));
    }
    require(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(archive.get(), index, 0, kMemberDate, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  std::rewind(file.get());
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get())) sink({block, count});
  require(std::ferror(file.get()) == 0);
}

}  // namespace isoform::formats
