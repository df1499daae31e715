#include "formats/mlir/module.h"

#include <algorithm>
#include <map>
#include <set>

#include "formats/mlir/keeper.h"
#include "formats/mlir/parsed.h"
#include "formats/mlir/print/function.h"

namespace isoform::formats {
namespace mlir {
namespace {

using Symbols = std::set<std::string>;

bool dialect_has(Dialect dialect, std::string_view op) {
  if (op.starts_with("func.")) return true;
  if (op.starts_with("stablehlo.") || op.starts_with("chlo.") || op.starts_with("sdy.")) {
    return dialect == Dialect::StableHlo;
  }
  const bool is_gone_from_mlir_22 = op == "tensor.pack" || op == "tensor.unpack" ||
                                    op.starts_with("linalg.elemwise_") ||
                                    op.find("matmul_transpose_") != std::string_view::npos;
  return dialect == Dialect::Linalg && !is_gone_from_mlir_22;
}

/// The aliases, symbols and resources that a text names, each with its sigil.
Symbols names_in(const Source& source, size_t begin, size_t end) {
  Symbols names;
  for (Lexer lex(source, begin); lex.peek().at < end && !lex.at(Token::Kind::End);) {
    const Token token = lex.take();
    if (token.kind == Token::Kind::Hash || token.kind == Token::Kind::Bang)
      names.emplace(token.text);
    if (token.kind == Token::Kind::Symbol) names.insert('@' + unquote(token.text.substr(1)));
    if (token.text == "dense_resource" && lex.accept("<"))
      names.insert('<' + unquote(lex.peek().text));
  }
  return names;
}

/// Replaces parts of a file, and drops the definitions that nothing names any more.
class Editor {
 public:
  Editor(const Parsed& parsed, const std::function<bool(const Op&)>& is_in_dialect)
      : parsed_(parsed), text_(parsed.source.text()) {
    for (const auto& [name, definition] : parsed.file.aliases) {
      const size_t begin = offset_of(definition);
      parts_[begin] = {std::string(name), begin + definition.size()};
    }
    add_ops(parsed.file.ops, is_in_dialect);
    for (const Attr& group : parsed.file.resources_by_dialect) {
      parts_[offset_of(group.entry)] = {.end = offset_of(group.entry) + group.entry.size()};
    }
    size_t next = 0;
    for (auto& [begin, part] : parts_) {
      roots_.merge(names_in(parsed.source, next, begin));
      part.names = names_in(parsed.source, begin, next = part.end);
    }
    roots_.merge(names_in(parsed.source, next, text_.size()));
    // What nothing named before is no business of ours.
    const Symbols live = live_names();
    for (const auto& [begin, part] : parts_) {
      if (!part.name.empty() && !part.is_foreign && !live.contains(part.name))
        roots_.insert(part.name);
    }
    for (const auto& [name, blob] : parsed.file.resources) {
      if (!live.contains('<' + name)) roots_.insert('<' + name);
    }
  }

  const Symbols& symbols() const { return symbols_; }

  void replace(const Op& function, const std::string& text) {
    Part& part = parts_.at(function.at);
    const Source source("", text);
    part = {.end = part.end,
            .names = names_in(source, 0, text.size()),
            .replacement = with_call_sites_named(source)};
  }

  std::string text() {
    const Symbols live = live_names();
    for (const Attr& group : parsed_.file.resources_by_dialect) drop_dead_blobs(group, live);
    std::string edited;
    size_t next = 0;
    for (const auto& [begin, part] : parts_) {
      const bool is_dead = !part.name.empty() && !live.contains(part.name);
      if (!is_dead && !part.replacement) continue;
      edited.append(text_.substr(next, begin - next));
      next = part.end;
      if (!is_dead) {
        edited += *part.replacement;
      } else if (const size_t rest = text_.find_first_not_of(" \t\r", next);
                 text_.substr(std::min(rest, text_.size())).starts_with('\n')) {
        edited.erase(edited.find_last_not_of(" \t") + 1);
        next = rest + 1;
      }
    }
    edited.append(text_.substr(next));
    if (!call_sites_.empty() && !edited.ends_with('\n')) edited += '\n';
    for (const auto& [site, alias] : call_sites_) edited += fmt::format("{} = {}\n", alias, site);
    return edited;
  }

 private:
  struct Part {
    std::string name;  ///< Empty for one that always stays.
    size_t end = 0;
    bool is_foreign = false;
    Symbols names;  ///< That it uses.
    std::optional<std::string> replacement;
  };

  /// An inlined op is located at a call site. MLIR takes an alias ahead of its definition only as a
  /// whole location, so each call site gets one of its own, at the end of the file.
  std::string with_call_sites_named(const Source& function) {
    const std::string_view text = function.text();
    std::string named;
    size_t copied = 0;
    for (Lexer lex(function, 0); !lex.at(Token::Kind::End);) {
      const Token first = lex.take();
      if (first.text != "loc" || !lex.accept("(") || lex.peek().text != "callsite") continue;
      size_t end = 0;
      for (int depth = 1; depth > 0 && !lex.at(Token::Kind::End);) {
        const Token token = lex.take();
        depth += (token.text == "(") - (token.text == ")");
        end = token.at + token.text.size();
      }
      const std::string site(text.substr(first.at, end - first.at));
      if (site.find('#') == std::string::npos) continue;
      std::string& alias = call_sites_[site];
      while (alias.empty() ||
             std::ranges::count(parsed_.file.aliases, alias, &File::Alias::name) > 0)
        alias = fmt::format("#loc{}", next_alias_++);
      named += fmt::format("{}loc({})", text.substr(copied, first.at - copied), alias);
      copied = end;
    }
    return named.append(text.substr(copied));
  }

  size_t offset_of(std::string_view part) const { return part.data() - text_.data(); }

  void add_ops(const std::vector<Op>& ops, const std::function<bool(const Op&)>& is_in_dialect) {
    for (const Op& op : ops) {
      if (op.name == "builtin.module" && !op.regions.empty())
        add_ops(op.regions[0].ops, is_in_dialect);
      const Attr* name = find(op.attrs, {"sym_name"});
      if (op.name == "sdy.mesh" && !op.positional.empty()) name = op.positional.data();
      if (name == nullptr) continue;
      const std::string symbol = unquote(name->text);
      symbols_.insert(symbol);
      if (op.name != "func.func" && op.name != "sdy.mesh") continue;
      const bool stays = op.name == "func.func" && is_public(op);
      parts_[op.at] = {stays ? "" : '@' + symbol, op.end_of_location, !is_in_dialect(op)};
    }
  }

  Symbols live_names() const {
    std::multimap<std::string_view, const Part*> by_name;
    for (const auto& [begin, part] : parts_) by_name.emplace(part.name, &part);
    Symbols live;
    std::vector<std::string_view> pending(roots_.begin(), roots_.end());
    for (pending.emplace_back(); !pending.empty();) {
      const std::string_view name = pending.back();
      pending.pop_back();
      if (!live.emplace(name).second) continue;
      for (auto [it, end] = by_name.equal_range(name); it != end; ++it) {
        pending.insert(pending.end(), it->second->names.begin(), it->second->names.end());
      }
    }
    return live;
  }

  void drop_dead_blobs(const Attr& group, const Symbols& live) {
    std::vector<std::string_view> kept;
    for (const Attr& blob : group.items) {
      if (live.contains('<' + std::string(blob.key))) kept.push_back(blob.entry);
    }
    if (kept.size() == group.items.size()) return;
    parts_.at(offset_of(group.entry)).replacement =
        fmt::format("{}: {{\n      {}\n    }}", group.key, joined(kept, ",\n      "));
  }

  const Parsed& parsed_;
  std::string_view text_;
  std::map<size_t, Part> parts_;  ///< By where they begin.
  Symbols roots_, symbols_;
  std::map<std::string, std::string> call_sites_;  ///< With their aliases.
  int next_alias_ = 1;
};

}  // namespace
}  // namespace mlir

MlirModule::MlirModule(std::shared_ptr<const Source> source, Dialect dialect)
    : source_(std::move(source)),
      dialect_(dialect),
      parsed_(std::make_unique<mlir::Parsed>(*source_)) {}
MlirModule::MlirModule(MlirModule&&) noexcept = default;
MlirModule& MlirModule::operator=(MlirModule&&) noexcept = default;
MlirModule::~MlirModule() = default;

std::vector<std::string> MlirModule::public_functions() const {
  return parsed_->public_functions();
}

bool MlirModule::is_in_dialect(const std::string& function) const {
  return is_in_dialect(*parsed_->functions.at(function));
}

bool MlirModule::is_in_dialect(const mlir::Op& root) const {
  // From a list, since a function that is never read may call to any depth.
  std::set<const mlir::Op*> seen;
  for (std::vector<const mlir::Op*> pending{&root}; !pending.empty();) {
    const mlir::Op& op = *pending.back();
    pending.pop_back();
    if (!mlir::dialect_has(dialect_, op.name)) return false;
    for (const mlir::Region& region : op.regions) {
      for (const mlir::Op& inner : region.ops) pending.push_back(&inner);
    }
    const mlir::Attr* name = mlir::callee_of(op);
    const auto callee =
        name ? parsed_->functions.find(mlir::unquote(name->text)) : parsed_->functions.end();
    if (callee != parsed_->functions.end() && seen.insert(callee->second).second)
      pending.push_back(callee->second);
  }
  return true;
}

MlirModule::Function MlirModule::read(const std::string& function) {
  mlir::Keeper keeper(source_, dialect_, [this](const mlir::Op& op) { return is_in_dialect(op); });
  ir::Program program = parsed_->read(function, &keeper);
  return {function, std::move(program), std::move(keeper.statements), keeper.ops};
}

std::string MlirModule::with(std::span<const Function> functions) const {
  mlir::Editor editor(*parsed_, [this](const mlir::Op& op) { return is_in_dialect(op); });
  std::set<std::string> symbols = editor.symbols();
  for (const Function& function : functions) {
    const mlir::Op& op = *parsed_->functions.at(function.name);
    const size_t indentation = mlir::indentation_at(*source_, op.at);
    mlir::Writer w(dialect_, indentation);
    mlir::write_function(w, mlir::heading_of(op, function.program, function.arguments, dialect_),
                         function.program, function.statements, symbols);
    const std::string text = w.take();
    editor.replace(op, text.substr(indentation, text.size() - indentation - 1));
  }
  std::string text = editor.text();
  std::erase(text, '\r');
  return text;
}

}  // namespace isoform::formats
