#include <iterator>
#include <string>

#include "rules/dsl/rule.h"

namespace isoform::rules {
namespace {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

constexpr EmbeddedFile kLibraryFiles[] = {
#include "rule_library.inc"
};

}  // namespace

std::span<const Rule> library() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    for (const auto& [name, text] : kLibraryFiles) {
      std::vector<Rule> topic = parse_rules(Source(std::string(name), std::string(text)));
      all.insert(all.end(), std::move_iterator(topic.begin()), std::move_iterator(topic.end()));
    }
    return all;
  }();
  return rules;
}

}  // namespace isoform::rules
