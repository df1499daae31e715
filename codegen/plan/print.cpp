#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "codegen/plan/exprs.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {
namespace {

using ir::Expr;

/// Names each subexpression that is used twice, so that the text stays as small as the nest.
std::string stores_text(const Nest& nest) {
  std::unordered_map<Expr, int> uses;
  const std::vector<Expr> parts = subexprs(nest);
  for (const Expr& e : parts) {
    for (const Expr& argument : e->args) ++uses[argument];
  }
  std::string text;
  std::unordered_map<Expr, Expr> shortened;
  int names = 0;
  for (const Expr& e : parts) {
    ir::ExprNode node = *e;
    for (Expr& argument : node.args) argument = shortened.at(argument);
    shortened[e] = Expr::of(std::move(node));
    if (uses[e] < 2 || e->args.empty()) continue;
    const Expr name = Expr::read(--names, e->type, {});
    text += fmt::format("    {} is {}\n", name.str(), std::exchange(shortened[e], name).str());
  }
  for (const Store& store : nest.stores) {
    text += fmt::format("    x{}[{}{}] = {}\n", store.target, store.position.str(),
                        store.shift ? " + " + shortened.at(store.shift).str() : "",
                        shortened.at(store.value).str());
  }
  return text;
}

std::string kernel_text(const Kernel& kernel) {
  std::string text = kernel.name;
  for (const GridLoop& loop : kernel.grid) {
    text += fmt::format(" grid({}/{})", loop.extent, loop.step);
  }
  text += kernel.shares > 1 ? fmt::format(" shares({})\n", kernel.shares) : "\n";
  if (kernel.sort) {
    text += fmt::format("  sort {} by {}\n", kernel.sort->length, kernel.sort->before.str());
  }
  for (const Nest& nest : kernel.nests) {
    text += fmt::format("  for {} {}\n{}", ir::str(nest.shape),
                        nest.contraction ? "in tiles" : fmt::format("by {}", nest.lanes),
                        stores_text(nest));
  }
  return text;
}

std::string steps_text(const Steps& steps, const std::string& indent) {
  constexpr const char* kVerbs[] = {"run", "swap", "while", "case", "unless"};
  std::string text;
  for (const Step& step : steps) {
    text += fmt::format("{}{} {}{}\n", indent, kVerbs[static_cast<int>(step.kind)],
                        step.kind == Step::Kind::Run ? fmt::format("k{}", step.kernel) : "",
                        ir::str({step.buffers.begin(), step.buffers.end()}));
    for (const Steps& body : step.bodies) {
      text += indent + " do\n" + steps_text(body, indent + "  ");
    }
  }
  return text;
}

}  // namespace

std::string Plan::str() const {
  std::string text;
  for (size_t k = 0; k < kernels.size(); ++k) {
    text += fmt::format("k{}: {}", k, kernel_text(kernels[k]));
  }
  return fmt::format("{}setup:\n{}call, with {} bytes:\n{}", text, steps_text(setup.steps, "  "),
                     call.workspace_bytes, steps_text(call.steps, "  "));
}

}  // namespace isoform::codegen
