#include "formats/mlir/dialects/attributes.h"

#include <algorithm>

namespace isoform::formats::mlir {
namespace {

/// Keywords, promises, hints and permissions to be less exact, for the ops whose names start with
/// `ops`.
struct Hints {
  std::string_view ops;
  std::string_view names;  ///< With spaces between.
};

constexpr Hints kHints[] = {
    {"", "operandSegmentSizes operand_segment_sizes resultSegmentSizes result_layout xla_shape"},
    {"arith.", "exact fastmath isExact nneg nonNeg overflow overflowFlags"},
    {"bufferization.alloc_tensor", "memory_space size_hint"},
    {"builtin.module", "sym_name sym_visibility"},
    {"chlo.scan", "attributes is_associative scan_dim_size"},
    {"chlo.top_k", "is_stable"},
    {"func.", "arg_attrs dlti no_inline res_attrs sym_visibility"},
    {"linalg.", "linalg.memoized_indexing_maps"},
    {"linalg.generic", "doc library_call"},
    {"math.", "fastmath"},
    {"scf.execute_region", "no_inline"},
    {"scf.forall", "mapping"},
    {"scf.if", "else"},
    {"scf.index_switch", "case default"},
    {"sdy.", "sdy.sharding"},
    {"stablehlo.composite", "composite_attributes name version"},
    {"stablehlo.custom_call", "api_version backend_config operand_layouts result_layouts"},
    {"stablehlo.dynamic_broadcast_in_dim",
     "known_expanding_dimensions known_nonexpanding_dimensions"},
    {"stablehlo.dynamic_gather", "indices_are_sorted"},
    {"stablehlo.gather", "indices_are_sorted"},
    {"stablehlo.map", "dimensions"},
    {"stablehlo.scatter", "indices_are_sorted unique_indices"},
    {"stablehlo.sort", "is_stable"},
    {"tensor.expand_shape", "static_output_shape"},
    {"tensor.pad", "nofold"},
};

bool is_hint(const Op& op, std::string_view name) {
  const auto lists = [&](const Hints& hints) {
    return op.name.starts_with(hints.ops) &&
           fmt::format(" {} ", hints.names).find(fmt::format(" {} ", name)) != std::string::npos;
  };
  return name.find(' ') == std::string_view::npos && std::ranges::any_of(kHints, lists);
}

std::string_view dialect_of(std::string_view name) { return name.substr(0, name.find('.')); }

/// Another dialect's, by its name or by its value, or a note that a pass left for itself.
bool is_annotation(const Op& op, const Attr& attr) {
  constexpr std::string_view kReadDialects[] = {"#arith", "#chlo", "#linalg", "#stablehlo"};
  if (attr.key.find('.') != std::string_view::npos) {
    return dialect_of(attr.key) != dialect_of(op.name);
  }
  const bool is_foreign = attr.kind == Attr::Kind::Opaque && attr.text.starts_with('#') &&
                          std::ranges::count(kReadDialects, dialect_of(attr.text)) == 0;
  return is_foreign || attr.key.starts_with('_');
}

/// Any op of arith or math may have one. The generic form numbers them.
void take_rounding_mode(const Site& s) {
  constexpr std::string_view kModes[] = {"to_nearest_even", "downward", "upward", "toward_zero",
                                         "to_nearest_away"};
  const auto word = std::ranges::find_first_of(s.op.positional, kModes, {}, &Attr::text);
  const Attr* mode = word != s.op.positional.end() ? &*word : s.find({"roundingmode"});
  if (mode == nullptr) return;
  std::string name = s.word(*mode);
  if (mode->kind == Attr::Kind::Number && size_t(s.number(*mode)) < std::size(kModes)) {
    name = kModes[s.number(*mode)];
  }
  if (name == kModes[0]) return;
  s.in.source().fail(mode->at, fmt::format("the rounding mode {:.80} is not supported", name),
                     "arithmetic and conversions round to nearest even");
}

void refuse_unread(const Site& s, const Attr& attr) {
  if (attr.use == Attr::Use::ByFields) {
    for (const Attr& field : s.in.fields(attr)) {
      if (!field.key.empty()) refuse_unread(s, field);
    }
  }
  const std::string_view name = attr.key.empty() ? attr.text : attr.key;
  if (attr.use != Attr::Use::None || is_hint(s.op, name) ||
      (!attr.key.empty() && is_annotation(s.op, attr))) {
    return;
  }
  s.in.source().fail(
      attr.at, fmt::format("the attribute '{:.80}' of {} is not supported", name, s.op.name),
      "it might change the result; an annotation has its dialect in its name, as in 'my.note'");
}

}  // namespace

void refuse_unread_attributes(const Site& s) {
  if (s.op.name.starts_with("arith.") || s.op.name.starts_with("math.")) take_rounding_mode(s);
  for (const Attr& attr : s.op.attrs) refuse_unread(s, attr);
  for (const Attr& attr : s.op.positional) refuse_unread(s, attr);
}

}  // namespace isoform::formats::mlir
