#include "formats/mlir/print/function.h"

#include <algorithm>

#include "formats/mlir/print.h"
#include "formats/mlir/print/lower.h"
#include "ir/assertions.h"
#include "ir/rebuild.h"
#include "ir/routine.h"

namespace isoform::formats::mlir {
namespace {

void write_plain(Writer& w, const Heading& heading, const ir::Program& program,
                 const Statements& statements) {
  (w.dialect() == Dialect::Linalg ? write_linalg : write_stablehlo)(w, heading, program,
                                                                    statements);
}

std::string attribute_entries(const ir::Node& node) {
  return listed(ir::range(0, std::ssize(node.op->attrs)), [&](int64_t k) {
    const ir::AttrSpec& spec = node.op->attrs[k];
    const std::string text = ir::str(spec, node.attrs[k]);
    const bool is_word = text[0] != '[' && spec.kind != ir::AttrKind::Axis;
    return fmt::format("{} = {}", spec.name, is_word ? quote(text) : text);
  });
}

/// Turns each declared op into a statement: a composite in StableHLO, and a call in linalg.
class DeclaredOps {
 public:
  DeclaredOps(Dialect dialect, Statements& statements, std::set<std::string>& symbols)
      : dialect_(dialect), statements_(statements), symbols_(symbols) {}

  ir::Program as_statements(const ir::Program& program) {
    if (!ir::any_node(program, [](const ir::Node& node) { return node.op->declared; }))
      return program;
    return ir::replaced(
        program, [&](ir::Builder& b, ir::Value v, const ir::Values& operands) -> ir::Values {
          const ir::Node& node = program[v];
          if (node.op->declared) {
            const int64_t number = statement_for(node, program.types(node.operands));
            return b.add_opaque(ir::kVerbatim, operands,
                                {number, ir::Bodies{statements_.all[number].body}});
          }
          if (node.bodies().empty() || node.is(ir::kVerbatim)) return {};
          const auto change = [&](const ir::Body& body) {
            return ir::make_body(as_statements(*body));
          };
          return b.add_opaque(*node.op, operands, ir::with_bodies(node, change).attrs.values());
        });
  }

  void write_definitions(Writer& w) const {
    for (const Definition& definition : definitions_) {
      const ir::Program meaning = ir::expanded(*statements_.all[definition.statement].body);
      Heading heading = plain_heading("private @" + identifier(definition.symbol), meaning);
      for (auto* ports : {&heading.arguments, &heading.results}) {
        for (Heading::Port& port : *ports) port.type.type = as_printed(port.type.type);
      }
      write_plain(w, heading, meaning, {});
    }
  }

 private:
  struct Definition {
    const ir::OpDef* op;
    ir::Attributes attrs;
    std::vector<ir::Type> operands;
    std::string symbol;
    int64_t statement;
  };

  ir::Type as_printed(const ir::Type& type) const {
    return dialect_ == Dialect::Linalg ? type.with(signless(type.element)) : type;
  }

  int64_t statement_for(const ir::Node& node, const std::vector<ir::Type>& operands) {
    const auto known = std::ranges::find_if(definitions_, [&](const Definition& other) {
      return other.op == node.op && other.attrs == node.attrs && other.operands == operands;
    });
    if (known != definitions_.end()) return known->statement;

    const std::string& name = node.op->declared->full_name;
    std::string symbol = name;
    for (int k = 1; !symbols_.insert(symbol).second; ++k) symbol = fmt::format("{}_{}", name, k);
    Statement statement{.body = node.op->declared->meaning(operands, node.attrs)};
    for (int k = 0; k < std::ssize(operands); ++k) {
      statement.operands.push_back({fmt::format("%{}", k), Statement::Operand::Kind::Argument, k});
    }
    statement.source = std::make_shared<Source>(
        "",
        fmt::format(
            "{} : ({}) -> {}",
            use_of(node, identifier(symbol), listed(statement.operands, &Statement::Operand::name)),
            listed(operands, [&](const ir::Type& type) { return tensor_type(as_printed(type)); }),
            tensor_type(as_printed(node.type))));
    statement.end = statement.source->text().size();
    definitions_.push_back({node.op, node.attrs, operands, symbol, std::ssize(statements_.all)});
    statements_.all.push_back(std::move(statement));
    return definitions_.back().statement;
  }

  std::string use_of(const ir::Node& node, const std::string& symbol,
                     const std::string& operands) const {
    const std::string name = quote(node.op->declared->full_name), entries = attribute_entries(node);
    const auto under = [&](std::string_view key) {
      return entries.empty() ? "" : fmt::format("{} = {{{}}}, ", key, entries);
    };
    if (dialect_ == Dialect::Linalg) {
      return fmt::format("func.call @{}({}) {{{}{} = {}}}", symbol, operands,
                         under(kDeclaredAttributesKey), kDeclaredOpKey, name);
    }
    return fmt::format("stablehlo.composite {} {} {{{}decomposition = @{}}}", name, operands,
                       under("composite_attributes"), symbol);
  }

  Dialect dialect_;
  Statements& statements_;
  std::set<std::string>& symbols_;
  std::vector<Definition> definitions_;
};

}  // namespace

void write_assertions(Writer& w, const ir::Program& program, std::span<const std::string> truths) {
  for (size_t k = 0; k < truths.size(); ++k) {
    w.line("cf.assert {}, {}", w.op("tensor.extract {}[] : tensor<i1>", truths[k]),
           quote(program.assertions()[k].message));
  }
}

void write_function(Writer& w, const Heading& heading, const ir::Program& program,
                    Statements statements, std::set<std::string>& symbols) {
  const ir::Program restored = ir::without_routines(as_written(program, statements));
  DeclaredOps declared(w.dialect(), statements, symbols);
  write_plain(w, heading, declared.as_statements(restored), statements);
  declared.write_definitions(w);
}

}  // namespace isoform::formats::mlir

std::string isoform::formats::print_mlir(const ir::Program& given, Dialect dialect) {
  // Nothing says that the consumer of plain StableHLO knows `cf.assert`.
  const ir::Program program = dialect == Dialect::Linalg ? given : ir::with_nan_for_failures(given);
  mlir::Writer w(dialect);
  std::set<std::string> symbols{"main"};
  w.line("module {{");
  mlir::write_function(
      w, mlir::plain_heading(dialect == Dialect::Linalg ? "@main" : "public @main", program),
      program, {}, symbols);
  w.line("}}");
  return w.take();
}
