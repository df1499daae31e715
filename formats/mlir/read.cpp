#include "formats/mlir/read.h"

#include <algorithm>

#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/parsed.h"
#include "formats/mlir/signature.h"
#include "formats/mlir/syntax/parser.h"
#include "ir/limits.h"

namespace isoform::formats::mlir {
namespace {

using Functions = std::unordered_map<std::string, const Op*>;

void refuse_other_formats(const Source& source) {
  const std::string_view text = source.text();
  const auto refuse = [&](std::string_view what, std::string_view advice) {
    throw LocatedError(
        fmt::format("{}: error: this is {}, not MLIR text\nnote: {}", source.name(), what, advice));
  };
  if (text.starts_with("ML\xEFR")) {
    refuse("MLIR bytecode", "pass the text that mlir_module() or as_text() gives");
  }
  constexpr size_t kSniffedBytes = 64;
  if (text.substr(0, kSniffedBytes).find('\0') != std::string_view::npos) {
    refuse("binary data",
           "if it is from Exported.serialize(), pass jax.export.deserialize(b).mlir_module()");
  }
  if (Lexer(source).at("HloModule")) {
    refuse("HLO text", "use jax.jit(f).lower(...).as_text(), which gives StableHLO");
  }
}

void collect_functions(const Source& source, const std::vector<Op>& ops, Functions& functions) {
  for (const Op& op : ops) {
    if (op.name == "builtin.module" && !op.regions.empty()) {
      collect_functions(source, op.regions[0].ops, functions);
    }
    if (op.name != "func.func" || op.regions.empty() || op.regions[0].ops.empty()) continue;
    const Attr* name = find(op.attrs, {"sym_name"});
    if (!name) source.fail(op.at, "this function has no name");
    source.locate(op.at, [&] { signature_of(op); });
    if (!functions.emplace(unquote(name->text), &op).second) {
      source.fail(name->at, fmt::format("@{} is defined twice", unquote(name->text)));
    }
  }
}

void refuse_platform_argument(const Source& source, const Op& entry) {
  for (size_t k = 0; k < entry.regions[0].arguments.size(); ++k) {
    const Attr* constant = find(attributes_of(entry, k), {"jax.global_constant"});
    if (constant && unquote(constant->text) == "_platform_index") {
      source.fail(constant->at, "this program was exported for several platforms",
                  "export for cpu alone: jax.export.export(f, platforms=[\"cpu\"])");
    }
  }
}

/// Measures what inlining would make, in time linear in the text, and refuses what is too much.
class CallChecker {
 public:
  CallChecker(const Source& source, const Functions& functions)
      : source_(source), functions_(functions) {}

  void check(const Op& entry) { measure_function(entry, entry.at, 0); }

 private:
  struct Size {
    int64_t ops = 0;
    int calls = 0;  ///< The longest chain.
  };

  Size measure_function(const Op& function, size_t at, int callers) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    if (!is_new && !entry->second) source_.fail(at, "recursive calls are not supported");
    if (callers + (is_new ? 0 : entry->second->calls) > ir::kMaxCallDepth) {
      source_.fail(at, fmt::format("the call depth is past the limit of {}", ir::kMaxCallDepth));
    }
    if (!is_new) return *entry->second;

    // Regions are walked from a list, so that the stack grows with calls alone.
    Size size;
    for (std::vector<const Region*> pending{function.regions.data()}; !pending.empty();) {
      const Region& region = *pending.back();
      pending.pop_back();
      for (const Op& op : region.ops) {
        for (const Region& inner : op.regions) pending.push_back(&inner);
        add(op, callers, size);
      }
    }
    return *(sizes_[&function] = size);
  }

  void add(const Op& op, int callers, Size& size) {
    ++size.ops;
    if (const Attr* callee = callee_of(op)) {
      const auto found = functions_.find(unquote(callee->text));
      if (found == functions_.end()) {
        source_.fail(callee->at, fmt::format("@{} has no definition in this file", callee->text));
      }
      const Size inner = measure_function(*found->second, op.at, callers + 1);
      size.ops += inner.ops;
      size.calls = std::max(size.calls, inner.calls + 1);
    }
    if (size.ops > ir::kMaxOps) {
      source_.fail(op.at, fmt::format("with calls inlined, the program is past the limit of {} ops",
                                      ir::kMaxOps));
    }
  }

  const Source& source_;
  const Functions& functions_;
  std::unordered_map<const Op*, std::optional<Size>> sizes_;
};

bool may_have_own_syntax(std::string_view name) {
  constexpr std::string_view kParsedWithoutReader[] = {"builtin.module", "func.func",
                                                       "ml_program.global", "sdy.mesh",
                                                       "tensor.parallel_insert_slice"};
  return name.find('.') != std::string_view::npos && !is_terminator({.name = name}) &&
         std::ranges::count(kParsedWithoutReader, name) == 0;
}

}  // namespace

std::string name_of(const Op& function) {
  return unquote(find(function.attrs, {"sym_name"})->text);
}

bool is_public(const Op& function) {
  const Attr* visibility = find(function.attrs, {"sym_visibility"});
  return !visibility || unquote(visibility->text) == "public";
}

Parsed::Parsed(const Source& text) : source(text) {
  refuse_other_formats(source);
  file = parse_file(source, [&](const Token& name) {
    if (may_have_own_syntax(name.text)) reader_for({.name = name.text, .at = name.at}, source);
  });
  collect_functions(source, file.ops, functions);
}

std::vector<std::string> Parsed::public_functions() const {
  std::vector<std::string> names;
  for (const auto& [name, function] : functions) {
    if (functions.size() == 1 || name == "main" || is_public(*function)) names.push_back(name);
  }
  std::ranges::sort(names, {}, [&](const std::string& name) { return functions.at(name)->at; });
  return names;
}

ir::Program Parsed::read(const std::string& function, Keeper* keeper,
                         std::span<const ir::Type> arguments) {
  const Op& entry = *functions.at(function);
  refuse_platform_argument(source, entry);
  CallChecker(source, functions).check(entry);
  return source.locate(
      entry.at, [&] { return Importer(source, file, keeper).import(entry, functions, arguments); });
}

}  // namespace isoform::formats::mlir

namespace isoform::formats {

void refuse_without_entry(const Source& source, bool has_functions) {
  source.fail(0, has_functions ? "no function is named @main" : "there is no function here",
              "a program is a func.func named @main, or a file's only public function");
}

MlirFunction read_first_function(const Source& source, const Resources& resources,
                                 std::span<const ir::Type> arguments) {
  mlir::Parsed parsed(source);
  parsed.file.given = resources;
  std::vector<std::string> names = parsed.public_functions();
  if (names.empty()) refuse_without_entry(source, !parsed.functions.empty());
  if (parsed.functions.contains("main")) names = {"main"};
  const mlir::Op& entry = *parsed.functions.at(names[0]);
  MlirFunction function{names[0], names.size() == 1, source.locate(entry.at, [&] {
                          return mlir::declared_inputs(parsed, entry);
                        })};
  if (!arguments.empty() || std::ranges::none_of(function.inputs, &DeclaredInput::is_open))
    function.program = parsed.read(names[0], nullptr, arguments);
  return function;
}

ir::Program read_mlir(const Source& source, const Resources& resources) {
  MlirFunction function = read_first_function(source, resources);
  if (!function.is_entry) refuse_without_entry(source, true);
  return function.program ? std::move(*function.program) : mlir::Parsed(source).read(function.name);
}

}  // namespace isoform::formats
