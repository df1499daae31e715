#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "support/file.h"
#include "support/output_files.h"

namespace isoform {

/// Bytes that never change, which copies share. Those of a large file are mapped, and take memory
/// only between a reader's touch and page_out().
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::string bytes);
  /// For as long as `owner` keeps them alive.
  Bytes(std::string_view bytes, std::shared_ptr<const void> owner)
      : view_(bytes), owner_(std::move(owner)) {}

  /// The file as it is now. Nothing that happens to it later has any effect.
  static Bytes read(const std::filesystem::path& path);
  /// Of a file that nobody will write to.
  static Bytes map(const Descriptor& file, size_t size);

  std::string_view view() const { return view_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// `within` lies in view().
  Bytes part(std::string_view within) const { return {within, owner_}; }

  /// The same bytes, for when their owner might change them after all.
  Bytes snapshot() const;

  void page_out() const;
  /// Hands them over in pieces, and pages out each.
  void stream(const Sink& sink) const;

 private:
  bool is_mapped() const;

  std::string_view view_;
  std::shared_ptr<const void> owner_;
};

}  // namespace isoform
