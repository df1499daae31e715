#include "rules/dsl/declared_op.h"

#include <map>
#include <mutex>

#include "rules/dsl/evaluator.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

using ir::Expr;

class DeclaredOp : Oracle {
 public:
  DeclaredOp(std::string_view dialect, Rule meaning, size_t operands,
             std::vector<ir::AttrSpec> attrs)
      : meaning_(std::move(meaning)),
        declaration_{
            .full_name = fmt::format("{}.{}", dialect, meaning_.name),
            .meaning = std::bind_front(&DeclaredOp::as_program, this),
            .conditions = [this](auto types, auto values) { return at(types, values).conditions; }},
        def_{.name = meaning_.name,
             .attrs = std::move(attrs),
             .infer = std::bind_front(&DeclaredOp::infer, this),
             .define = std::bind_front(&DeclaredOp::define, this),
             .declared = &declaration_} {
    for (size_t k = 0; k < operands; ++k) def_.operands.emplace_back(meaning_.nodes[k].name);
  }
  DeclaredOp(const DeclaredOp&) = delete;

  const ir::OpDef& def() const { return def_; }

 private:
  /// Its first terms are the operands.
  Instance at(std::span<const ir::SymbolicType> operands, std::span<const ir::Attribute> attrs) {
    Evaluator evaluator(meaning_, *this);
    NodeId parameter = 0;
    for (const ir::SymbolicType& type : operands) {
      evaluator.bind(parameter++,
                     TermRef{evaluator.add_term({Instance::Term::Kind::Variable, type})});
    }
    for (const ir::Attribute& value : attrs) evaluator.bind(parameter++, value);
    evaluator.instance().left = {0};
    bool is_available = false;
    try {
      is_available = evaluator.assume_conditions();
    } catch (const NeedsNumber&) {
      throw;
    } catch (const Error&) {
      is_available = false;  // A condition without a value does not hold.
    }
    if (!is_available) {
      throw Unavailable(fmt::format("'{}' needs `{}`", meaning_.name,
                                    meaning_.condition_texts[evaluator.conditions_met()]));
    }
    evaluator.build_right();
    return std::move(evaluator.instance());
  }

  Instance at(const ir::OpView& op) {
    std::vector<ir::SymbolicType> operands;
    std::vector<ir::Attribute> attrs;
    for (int k = 0; k < op.operand_count(); ++k) operands.push_back(op.type(k));
    for (const ir::AttrSpec& spec : def_.attrs) attrs.push_back(op.attr(spec.name));
    return at(operands, attrs);
  }

  ir::SymbolicType infer(const ir::OpView& op) {
    const Instance instance = at(op);
    for (const ir::Constraint& c : instance.right_valid) op.require(c, "its meaning is not valid");
    return instance.terms[instance.right[0]].type;
  }

  Expr define(const ir::OpView& op, const ir::Affines&) {
    const Instance instance = at(op);
    std::vector<Expr> elements;
    std::vector<ir::SymbolicType> types;
    for (const Instance::Term& term : instance.terms) {
      const int rank = types.emplace_back(term.type).rank();
      if (term.kind == Instance::Term::Kind::Op) {
        ir::Guard already_required;
        const ir::OpView inner(*term.op, ir::pick(types, term.operands), term.attrs,
                               &already_required);
        elements.push_back(
            inline_operands(inner.define(rank), rank, ir::pick(elements, term.operands)));
      } else {
        const auto position = static_cast<int>(elements.size());
        elements.push_back(term.value ? term.value : op.read(position, ir::dims(rank)));
      }
    }
    return elements[instance.right[0]];
  }

  ir::Body as_program(std::span<const ir::Type> operands, const ir::Attributes& attrs) {
    std::vector<ir::SymbolicType> types;
    for (const ir::Type& type : operands) types.push_back(ir::symbolic(type));
    const Instance instance = at(types, attrs.values());
    ir::Builder b;
    const ir::Values values =
        build_terms(instance, b, [&](TermId k) { return b.argument(operands[k]); });
    return ir::make_body(b.finish({values[instance.right[0]]}));
  }

  Expr fact(const Question&, const Instance&) override { bug("an op asks for no facts"); }
  ir::Affine lanes(ElementType) override { bug("an op asks for no lanes"); }
  ir::Affine panel(ElementType, const ir::Affine&) override { bug("an op asks for no panel"); }
  bool decide(const Expr&) override {
    throw NeedsNumber(fmt::format("the form of '{}' depends on a size", meaning_.name));
  }

  const Rule meaning_;
  const ir::Declaration declaration_;
  ir::OpDef def_;
};

}  // namespace

const ir::OpDef& declare_op(std::string_view dialect, Rule meaning, size_t operands,
                            std::vector<ir::AttrSpec> attrs) {
  static std::mutex mutex;
  static auto& ops = *new std::map<std::pair<std::string, std::string>, DeclaredOp>;
  const std::lock_guard lock(mutex);
  std::pair key(meaning.name, meaning.shared_text);
  return ops.try_emplace(std::move(key), dialect, std::move(meaning), operands, std::move(attrs))
      .first->second.def();
}

}  // namespace isoform::rules
