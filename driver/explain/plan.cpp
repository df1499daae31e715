#include "driver/explain/plan.h"

#include <unordered_map>
#include <utility>

#include "codegen/plan/contraction.h"
#include "codegen/plan/estimate.h"
#include "driver/report.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

using codegen::Buffer;
using codegen::Contraction;
using codegen::Nest;
using codegen::Step;
using codegen::Store;
using ir::Expr;

std::string size_text(int64_t bytes) {
  if (bytes < 1 << 10) return fmt::format("{} B", bytes);
  return bytes < 1 << 20 ? fmt::format("{:.4g} KiB", bytes / 0x1p10)
                         : fmt::format("{:.4g} MiB", bytes / 0x1p20);
}

std::string reason_text(const codegen::Reason& reason) {
  if (reason.saving <= 0) return std::string(reason.text);
  return fmt::format("{}, which saves {}", reason.text, duration_text(reason.saving));
}

/// Names each subexpression that is used twice, so that the text stays as small as the nest.
std::string stores_text(const Nest& nest) {
  std::unordered_map<Expr, int> uses;
  const std::vector<Expr> parts = codegen::subexprs(nest);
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
    text += fmt::format("      {} is {}\n", name.str(), std::exchange(shortened[e], name).str());
  }
  for (const Store& store : nest.stores) {
    text += fmt::format("      x{}[{}{}] = {}\n", store.target, store.position.str(),
                        store.shift ? " + " + shortened.at(store.shift).str() : "",
                        shortened.at(store.value).str());
  }
  return text;
}

std::string tiles_text(const Nest& nest) {
  const Contraction& c = *nest.contraction;
  const codegen::Tile& tile = c.tiling.tile;
  const auto& [block_panels, group_tiles, parted_loop, part_size] = c.blocking;
  const int64_t batch = nest.shape[Contraction::kBatch], panels = nest.shape[Contraction::kPanel];
  std::string text = fmt::format(
      "    for {}{} rows by {} panels, sums of {} terms\n"
      "      a tile of {} x {}, as {} {} lanes, {}\n",
      batch > 1 ? fmt::format("{} batches of ", batch) : "", nest.shape[Contraction::kRow], panels,
      c.depth(), tile.rows, tile.columns,
      c.tiling.form == codegen::Tiling::Form::Inner ? "inner products of" : "outer products of",
      tile.lanes, reason_text(nest.reason));
  if (block_panels < panels) {
    text += fmt::format("      panels go {} at a time, to stay in the cache\n", block_panels);
  }
  if (c.walk.parts() > 1) {
    text += fmt::format("      sums go in {} parts, {}\n", c.walk.parts(),
                        c.skips_zeros             ? "so that those of zeros can be skipped"
                        : c.tiling.part_terms > 0 ? "so that a wide operand is read along its rows"
                                                  : "since a whole one would not fit the cache");
  }
  if (c.skips_zeros)
    text += "      a part is skipped where one factor is all zeros and the other finite\n";
  if (c.is_needed) text += "      a tile whose results are all masked is skipped\n";
  return text;
}

std::string loops_text(const Nest& nest) {
  if (nest.contraction) return tiles_text(nest);
  if (nest.shape.empty()) return "    once\n";
  const std::string unrolled =
      nest.stores.size() > 1 ? fmt::format(", {} stores a point", nest.stores.size()) : "";
  return fmt::format(
      "    for {}{}: {}\n", ir::str(nest.shape), unrolled,
      nest.lanes > 1
          ? fmt::format("{} lanes along the last loop take the fewest instructions", nest.lanes)
          : "a point at a time takes the fewest instructions");
}

class PlanPrinter {
 public:
  PlanPrinter(const codegen::Plan& plan, const Outcome& outcome, bool with_stores)
      : plan_(plan),
        outcome_(outcome),
        estimate_(codegen::estimate(plan, plan.target.rates)),
        with_stores_(with_stores),
        is_printed_(plan.kernels.size()) {}

  std::string text() && {
    const ir::Target& target = plan_.target;
    text_ = fmt::format(
        "For {}: {} registers of {} bytes; caches of {}, {} and {}; {} thread{}.\n"
        "A call is predicted to take {}, with {} of constants and {} of workspace.\n",
        target.cpu, target.vector_registers, target.vector_bytes, size_text(target.l1_bytes),
        size_text(target.l2_bytes), size_text(target.l3_bytes), target.threads,
        target.threads > 1 ? "s" : "", duration_text(estimate_.seconds),
        size_text(plan_.constant_bytes), size_text(plan_.call.workspace_bytes));
    for (const std::string& fault : outcome_.plan_faults)
      text_ += plan_fault_sentence(fault) + "\n";
    add_steps(plan_.call.steps, "");
    return std::move(text_);
  }

 private:
  void add(const std::string& indent, std::string_view lines) {
    for (size_t end = 0; !lines.empty(); lines.remove_prefix(end)) {
      end = lines.find('\n') + 1;
      text_ += (end > 1 ? indent : "") + std::string(lines.substr(0, end));
    }
  }

  void add_steps(const codegen::Steps& steps, const std::string& indent) {
    for (const Step& step : steps) {
      add(indent, "\n" + heading(step));
      for (size_t k = 0; k < step.bodies.size(); ++k) {
        if (k > 0) add(indent, step.kind == Step::Kind::While ? "\ndo\n" : "\nor else\n");
        add_steps(step.bodies[k], indent + "    ");
      }
    }
  }

  std::string heading(const Step& step) {
    switch (step.kind) {
      case Step::Kind::Run:
        return run_text(step);
      case Step::Kind::Swap:
        return fmt::format("b{} and b{} trade places\n", step.buffers[0], step.buffers[1]);
      case Step::Kind::While:
        return fmt::format("while b{}, taken to be {} times, as found by\n", step.buffers[0],
                           step.trips);
      case Step::Kind::Case:
        return fmt::format("by the value of b{}, either\n", step.buffers[0]);
      case Step::Kind::Fallback:
        return fmt::format("only if a premise fails, as b{} tells\n", step.buffers[0]);
    }
    bug("unknown kind of step");
  }

  std::string run_text(const Step& step) {
    const codegen::Kernel& kernel = plan_.kernels[step.kernel];
    const double runs = estimate_.runs[step.kernel];
    std::string text = fmt::format("k{} {}", step.kernel, kernel.name);
    if (runs > 0) text += ", " + duration_text(estimate_.kernels[step.kernel] / runs);
    if (is_printed_[step.kernel]) {
      const auto name = [](codegen::BufferId id) { return fmt::format("b{}", id); };
      return fmt::format("{}, again on {}\n", text, joined(step.buffers, ", ", name));
    }
    is_printed_[step.kernel] = true;
    text += fmt::format("\n  {}\n{}", verdict_text(outcome_.kernels[step.kernel].proof),
                        schedule_text(kernel));
    for (size_t k = 0; k < step.buffers.size(); ++k) {
      const codegen::Parameter& parameter = kernel.parameters[k];
      text +=
          fmt::format("  x{} = b{}, {}[{}] {}\n", k, step.buffers[k], ir::name(parameter.element),
                      parameter.count, buffer_text(plan_.buffers[step.buffers[k]]));
    }
    return text;
  }

  std::string schedule_text(const codegen::Kernel& kernel) const {
    std::string text;
    if (plan_.target.threads > 1) {
      text += kernel.shares > 1
                  ? fmt::format("  on {} threads, each with work for the cost of waking it\n",
                                kernel.shares)
                  : "  on one thread: it is too short to share, or must run in order\n";
    }
    if (!kernel.grid.empty()) {
      const auto loop = [](const codegen::GridLoop& l) {
        return l.step == 1 ? std::to_string(l.extent) : fmt::format("{} by {}", l.extent, l.step);
      };
      text += fmt::format(
          "  a grid of [{}] {}\n", joined(kernel.grid, ", ", loop),
          kernel.reason.text.empty() ? "takes one step at a time" : reason_text(kernel.reason));
    }
    if (kernel.sort) text += fmt::format("    a merge sort of {}\n", kernel.sort->length);
    if (kernel.call) text += fmt::format("    a call of {}\n", kernel.call->name());
    for (const Nest& nest : kernel.nests)
      text += loops_text(nest) + (with_stores_ ? stores_text(nest) : "");
    return text;
  }

  std::string buffer_text(const Buffer& buffer) const {
    const std::string why = buffer.reason.text.empty() ? "" : ", " + reason_text(buffer.reason);
    switch (buffer.place) {
      case Buffer::Place::Argument:
        return fmt::format("is the argument '{}'",
                           outcome_.optimized.program.argument_names()[buffer.index]);
      case Buffer::Place::Result:
        return fmt::format("is result {}", buffer.index);
      case Buffer::Place::Workspace:
        return fmt::format("in the workspace at {}{}", buffer.index, why);
      default:
        return "among the constants" + why;
    }
  }

  const codegen::Plan& plan_;
  const Outcome& outcome_;
  codegen::Estimate estimate_;
  bool with_stores_;
  std::vector<bool> is_printed_;
  std::string text_;
};

}  // namespace

std::string plan_text(const codegen::Plan& plan, const Outcome& outcome, bool with_stores) {
  return PlanPrinter(plan, outcome, with_stores).text();
}

std::string verdict_text(const verify::KernelProof& proof) {
  if (proof.verdict != ir::Verdict::Proved) return "unknown: " + proof.reason;
  std::string text = "proved";
  const auto named = [](verify::Liberty liberty) { return name(liberty); };
  if (!proof.liberties.empty()) text += ", with " + joined(proof.liberties, ", ", named);
  if (!proof.trusted.empty()) text += "; trusts " + joined(proof.trusted, ", ");
  return text;
}

std::vector<std::string> kernel_proof_sentences(const Outcome& outcome) {
  std::vector<std::string> sentences{""};
  verify::KernelProof all;
  for (const auto& [name, seconds, proof] : outcome.kernels) {
    all.liberties.insert(proof.liberties.begin(), proof.liberties.end());
    all.trusted.insert(proof.trusted.begin(), proof.trusted.end());
    if (proof.verdict != ir::Verdict::Proved)
      sentences.push_back(fmt::format("{} is {}.", name, verdict_text(proof)));
  }
  const size_t count = outcome.kernels.size();
  sentences[0] =
      fmt::format("{} of {} kernels {}.", count + 1 - sentences.size(), count, verdict_text(all));
  for (const std::string& fault : outcome.plan_faults)
    sentences.push_back(plan_fault_sentence(fault));
  return sentences;
}

}  // namespace isoform::driver
