#include "driver/standalone/c_header.h"

#include <algorithm>
#include <set>

#include "runtime/c_interface.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

constexpr std::string_view kHeaderText =
    R"({banner} {release} compiled for {triple} ({cpu}).
   It needs only the C library and libm. */
#ifndef ISOFORM_KERNEL_{name}_H
#define ISOFORM_KERNEL_{name}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef ISOFORM_INTERFACE_VERSION
#define ISOFORM_INTERFACE_VERSION {version}
#define ISOFORM_WORKSPACE_ALIGNMENT {alignment}

/* What a call returns. After these errors, nothing was written. */
enum {{
  ISOFORM_OK,
  ISOFORM_UNSUPPORTED_CPU, /* The kernel uses instructions that this CPU lacks. */
  ISOFORM_OUT_OF_MEMORY,
  ISOFORM_MISALIGNED_WORKSPACE
}};

typedef void (*isoform_task)(void* closure, int64_t share);

/* What a caller may lend to a call. Any member may be null, and so may the context. */
typedef struct {{
  /* Scratch memory, for one call at a time. Without it, the call allocates its own. */
  void* workspace;
  /* Runs task(closure, share) for shares 0 to count - 1, on any threads, and waits for them.
     Without it, the calling thread does all the work. */
  void (*parallel_for)(void* user, isoform_task task, void* closure, int64_t count);
  void* user;
}} isoform_context;

typedef struct {{
  const char* name;
  const char* type; /* "f32", "i64", "ui8"... An "i1" is a byte that holds 0 or 1. */
  int rank;
  const int64_t* shape;
  size_t bytes;
}} isoform_array;
#elif ISOFORM_INTERFACE_VERSION != {version}
#error "these kernels have different interface versions: compile them with one release of isoform"
#endif

/* A call returns this or more if the program found its arguments wrong, as with an index out of
   range. The results then mean nothing. */
#define ISOFORM_ASSERTION_FAILED {first_assertion}

#define {NAME}_WORKSPACE_BYTES {workspace_bytes}
#define {NAME}_MAX_THREADS {threads}
{arrays}{dimensions}
/* The ISOFORM_INTERFACE_VERSION that the code was compiled with. */
extern const int {name}_interface_version;
/* {NAME}_WORKSPACE_BYTES, for callers that load the kernel at run time. */
extern const int64_t {name}_workspace_bytes;

/* Arrays are dense and row-major, and a result must overlap no other array. Calls are reentrant.{donations} */
int {name}_call(const void* const* arguments, void* const* results, {sizes_parameter}const isoform_context* context);
{seed}
static inline int {name}_run({parameters}
    const isoform_context* context) {{
  const void* const arguments[] = {{{argument_names}NULL}};
  void* const results[] = {{{result_names}NULL}};{sizes_list}
  return {name}_call(arguments, results, {sizes_name}context);
}}

static inline const char* {name}_status_message(int status) {{
  switch (status) {{
    case ISOFORM_OK: return "no error";
    case ISOFORM_UNSUPPORTED_CPU: return "this CPU lacks instructions that the kernel uses";
    case ISOFORM_OUT_OF_MEMORY: return "out of memory";
    case ISOFORM_MISALIGNED_WORKSPACE: return "the workspace is not aligned";
{failures}    default: return "not a status of this kernel";
  }}
}}

#ifdef __cplusplus
}}
#endif

#endif
)";

bool is_alphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

std::string upper_case(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

std::string c_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool plain = is_alphanumeric(c) || std::string_view(" _.,:-/'()[]").find(c) != text.npos;
    quoted += plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return quoted + "\"";
}

/// The text that describes the arguments, or the results.
struct Side {
  std::string tables, parameters, names;
};

Side describe_side(const std::string& kernel, const std::vector<Parameter>& arrays, bool is_input) {
  const std::string prefix = is_input ? "in" : "out", table = is_input ? "argument" : "result";
  Side side;
  std::string rows;
  std::set<std::string> taken;
  for (const auto& [name, type] : arrays) {
    const std::string numbered = fmt::format("{}{}", prefix, taken.size());
    std::string identifier = name == numbered ? name : prefix + "_" + c_identifier(name);
    if (!taken.insert(identifier).second) taken.insert(identifier = numbered);

    const std::string shape = fmt::format("{}_{}_shape", kernel, numbered);
    const std::string sizes = ir::str(type.shape);
    if (!type.shape.empty()) {
      side.tables += fmt::format("static const int64_t {}[] = {{{}}};\n", shape,
                                 sizes.substr(1, sizes.size() - 2));
    }
    rows += fmt::format("    {{{}, \"{}\", {}, {}, {}}},\n", c_string(name), ir::name(type.element),
                        type.shape.size(), type.shape.empty() ? "NULL" : shape,
                        ir::contains(type.shape, -1) ? 0 : type.bytes());
    side.parameters += fmt::format("\n    {}{}* {}, /* {} */", is_input ? "const " : "",
                                   ir::info(type.element).c_name, identifier, type.str());
    side.names += identifier + ", ";
  }
  side.tables = fmt::format(
      "\n#define {}_COUNT {}\n{}static const isoform_array {}_{}s[] = {{\n{}"
      "    {{NULL, NULL, 0, NULL, 0}}}};\n",
      upper_case(kernel + "_" + table), arrays.size(), side.tables, kernel, table, rows);
  return side;
}

/// C for an expression over `sizes`. What is divided may be negative, and must round down.
std::string c_expression(const ir::Affine& e) {
  std::string sum = std::to_string(e.offset());
  for (const auto& [atom, coefficient] : e.terms()) {
    const std::string a = c_expression(atom->lhs), b = c_expression(atom->rhs);
    const std::string rest = fmt::format("(({0}) % ({1}) + ({1})) % ({1})", a, b);
    using enum ir::AffineAtom::Kind;
    const std::string term = atom->is_variable()     ? fmt::format("sizes[{}]", atom->index)
                             : atom->kind == Product ? fmt::format("({}) * ({})", a, b)
                             : atom->kind == Mod     ? "(" + rest + ")"
                                                 : fmt::format("((({}) - {}) / ({}))", a, rest, b);
    sum = (coefficient == 1 ? term : fmt::format("{} * {}", coefficient, term)) +
          (sum == "0" ? "" : " + " + sum);
  }
  return sum;
}

/// The macros for the dimensions, and the function that gives the results' shapes.
std::string describe_dimensions(const std::string& kernel, const Signature& signature,
                                const std::vector<std::string>& names) {
  if (names.empty()) return {};
  std::string text = fmt::format(
      "\n/* Each call gives these dimensions, in this order. An array that has one shows -1 in its "
      "shape,\n"
      "   and 0 as its bytes. A size that does not fit is refused, and nothing is written. */\n"
      "#define {}_DIMENSION_COUNT {}\n",
      upper_case(kernel), names.size());
  for (size_t k = 0; k < names.size(); ++k) {
    const auto [low, high] = signature.dimensions[k].range;
    text += fmt::format("#define {0} {1}\n#define {0}_MIN {2}\n#define {0}_MAX {3}\n",
                        upper_case(kernel + "_" + names[k]), k, low, high);
  }
  text += fmt::format(
      "\n/* Writes the shape that a result has at these sizes. */\n"
      "static inline void {}_result_shape(int result, const int64_t* sizes, int64_t* shape) {{\n"
      "  (void)sizes, (void)shape;\n  switch (result) {{\n",
      kernel);
  for (size_t k = 0; k < signature.result_shapes.size(); ++k) {
    text += fmt::format("    case {}:\n", k);
    for (size_t axis = 0; axis < signature.result_shapes[k].size(); ++axis)
      text += fmt::format("      shape[{}] = {};\n", axis,
                          c_expression(signature.result_shapes[k][axis]));
    text += "      break;\n";
  }
  return text + "  }\n}\n";
}

}  // namespace

std::string c_identifier(std::string_view text) {
  std::string identifier(text);
  std::ranges::replace_if(identifier, std::not_fn(is_alphanumeric), '_');
  return identifier;
}

std::string c_header(const std::string& name, const KernelImage& image) {
  const Signature& signature = image.signature;
  const Side in = describe_side(name, signature.arguments, true);
  const Side out = describe_side(name, signature.results, false);
  std::vector<std::string> sizes;
  for (const ir::Dimension& dimension : signature.dimensions) {
    const std::string own = "size_" + c_identifier(dimension.name);
    const auto clashes = [&](const std::string& other) {
      return upper_case(other) == upper_case(own);
    };
    sizes.push_back(std::ranges::any_of(sizes, clashes) ? fmt::format("size{}", sizes.size())
                                                        : own);
  }
  const std::string donations = joined(signature.donations, "", [](const ir::Donation& donation) {
    return fmt::format(
        "\n   But result {} may be argument {} itself, which is then updated, unless the call is "
        "refused.",
        donation.result, donation.argument);
  });
  const ir::Target& target = image.compiled.target;
  std::string failures;
  int failure = 0;
  const auto add_failure = [&](const std::string& message) {
    failures += fmt::format("    case ISOFORM_ASSERTION_FAILED + {}: return {};\n", failure++,
                            c_string(message));
  };
  if (signature.draws_noise)
    failures += fmt::format("    case {}: return \"the system gives no random numbers\";\n",
                            int{runtime::kNoNoise});
  for (const ir::Assertion& assertion : image.assertions) add_failure(assertion.message);
  for (const ir::SizeCheck& check : signature.checks) add_failure(check.message);
  using fmt::arg;
  return fmt::format(
      fmt::runtime(kHeaderText), arg("banner", kHeaderBanner),
      arg("first_assertion", int{runtime::kFirstAssertion}), arg("failures", failures),
      arg("name", name), arg("NAME", upper_case(name)), arg("release", version()),
      arg("triple", c_string(target.triple)), arg("cpu", target.cpu),
      arg("version", runtime::kInterfaceVersion), arg("alignment", runtime::kAlignment),
      arg("workspace_bytes",
          ir::ceildiv(image.compiled.workspace_bytes, runtime::kAlignment).constant() *
              runtime::kAlignment),
      arg("threads", target.threads), arg("arrays", in.tables + out.tables),
      arg("dimensions", describe_dimensions(name, signature, sizes)), arg("donations", donations),
      arg("seed", signature.draws_noise
                      ? fmt::format("\n/* From now on, calls draw the sequence of this seed. Until "
                                    "then, each draws fresh noise. */\n"
                                    "void {}_seed(uint64_t seed);\n",
                                    name)
                      : ""),
      arg("sizes_parameter", sizes.empty() ? "" : "const int64_t* sizes,\n    "),
      arg("sizes_name", sizes.empty() ? "" : "sizes, "),
      arg("sizes_list",
          sizes.empty() ? "" : fmt::format("\n  const int64_t sizes[] = {{{}}};", joined(sizes))),
      arg("parameters", in.parameters + out.parameters +
                            joined(sizes, "",
                                   [](const std::string& size) {
                                     return fmt::format("\n    int64_t {},", size);
                                   })),
      arg("argument_names", in.names), arg("result_names", out.names));
}

}  // namespace isoform::driver
