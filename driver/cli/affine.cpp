#include "verify/affine.h"

#include <memory>

#include "driver/cli/command.h"
#include "driver/cli/files.h"
#include "formats/mlir/read.h"
#include "ir/affine/simplify.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::cli {
namespace {

ir::AffineMap read_map(const std::string& text) {
  return formats::parse_affine_map(Source("<map>", text));
}

/// The simplifier's answer is printed only once the solver agrees with it.
ir::AffineMap simplified(const ir::AffineMap& map) {
  const ir::AffineMap simpler{map.dim_count, map.symbol_count, ir::simplify(map.results)};
  const ir::Verdict verdict = verify::compare_maps(map, simpler).verdict;
  expect(verdict != ir::Verdict::Refuted, "simplifying a map keeps its values");
  return verdict == ir::Verdict::Proved ? simpler : map;
}

void compare(const ir::AffineMap& a, const ir::AffineMap& b) {
  const auto arity = [](const ir::AffineMap& map) {
    return fmt::format("{} dimensions, {} symbols and {} results", map.dim_count, map.symbol_count,
                       map.results.size());
  };
  if (arity(a) != arity(b)) fail("the first map has {}, but the second has {}", arity(a), arity(b));
  const verify::MapComparison found = verify::compare_maps(a, b);
  if (found.verdict == ir::Verdict::Proved) {
    return print("proved: the maps are equal for all integers\n");
  }
  if (found.verdict == ir::Verdict::Unknown) {
    print("unknown: found neither a proof nor a point where the maps differ\n");
    throw CheckFailed("the maps are not known to be equal");
  }
  std::vector<std::string> point;
  for (const auto& [letter, values] : {std::pair('d', found.dims), std::pair('s', found.symbols)}) {
    for (size_t k = 0; k < values.size(); ++k) {
      point.push_back(fmt::format("{}{} = {}", letter, k, values[k]));
    }
  }
  const auto image = [&](const ir::AffineMap& map) {
    return joined(map.results, ", ", [&](const ir::Affine& e) {
      return std::to_string(e.evaluate(found.dims, found.symbols));
    });
  };
  print(fmt::format("refuted:{}{} the first map gives ({}) and the second ({})\n",
                    point.empty() ? "" : " at ", joined(point), image(a), image(b)));
  throw CheckFailed("the maps differ");
}

}  // namespace

Command affine_command() {
  const auto maps = std::make_shared<std::pair<std::string, std::string>>();
  return {"affine",
          "Simplifies an affine map, or proves two equal",
          {{"MAP", &maps->first, "In MLIR's syntax: '(d0)[s0] -> (d0 floordiv 4 + s0)'", {}, true},
           {"OTHER", &maps->second, "A second map, to compare with the first"}},
          [maps] {
            const ir::AffineMap map = read_map(maps->first);
            if (!maps->second.empty()) return compare(map, read_map(maps->second));
            print(simplified(map).str() + "\n");
          }};
}

}  // namespace isoform::cli
