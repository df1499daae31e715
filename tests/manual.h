#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include <array>

#include "support/file.h"
#include "support/output_files.h"

namespace isoform {

/// Checks the generated table of a page, between its two marks. With ISOFORM_UPDATE_DOCS set, it
/// writes the table instead.
inline void expect_manual_table(const std::string& path, const std::string& table) {
  constexpr std::string_view kMark = "<!-- ops -->\n";
  const std::string page = read_file(path);
  const size_t begin = page.find(kMark) + kMark.size(), end = page.rfind(kMark) - 1;
  if (std::getenv("ISOFORM_UPDATE_DOCS")) {
    return write_files(std::array{file_of(path, page.substr(0, begin) + table + page.substr(end))});
  }
  EXPECT_EQ(page.substr(begin, end - begin), table)
      << "Run this test with ISOFORM_UPDATE_DOCS=1 to regenerate the table.";
}

}  // namespace isoform
