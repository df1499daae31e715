#include "driver/explain/drawing.h"

#include <algorithm>
#include <map>

#include "codegen/plan/estimate.h"
#include "codegen/plan/planner.h"
#include "driver/explain/explain.h"
#include "driver/report.h"
#include "ir/ops/ops.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

constexpr int kRowHeight = 20, kLaneWidth = 9, kMostLanes = 14;

void count_runs(const codegen::Step& step, double times, std::map<int, double>& runs) {
  if (step.kind == codegen::Step::Kind::Run) runs[step.kernel] += times;
  for (const codegen::Steps& body : step.bodies) {
    for (const codegen::Step& inner : body) count_runs(inner, times * step.trips, runs);
  }
}

class GraphDrawing {
 public:
  GraphDrawing(const ir::Program& program, const std::vector<FusedRegion>& regions)
      : program_(program), row_(program.size(), -1), constant_(ir::constant_nodes(program)) {
    for (size_t k = 0; k < regions.size(); ++k) {
      for (const ir::Value v : regions[k].ops) place_operands(v);
      const size_t first = order_.size();
      for (const ir::Value v : regions[k].ops) place(v);
      if (order_.size() > first) bands_ += band(k, regions[k], first);
    }
    for (const ir::Value v : shown_ops(program)) {
      if (program[v].is(ir::kArgument)) continue;
      place_operands(v);
      place(v);
    }
    for (const ir::Value v : shown_ops(program)) place(v);
  }

  std::string svg() const {
    const std::vector<int> lane = lanes();
    const int text_x = x(lane.empty() ? 0 : std::ranges::max(lane)) + 14;
    std::string edges, rows;
    for (const ir::Value v : order_) {
      const int to_x = x(lane[v]), to_y = y(v);
      for (const ir::Value from : program_[v].operands) {
        if (constant_[from]) continue;
        edges += fmt::format("M{0} {1}V{2}Q{0} {4} {3} {4}", x(lane[from]), y(from),
                             to_y - kRowHeight / 2, to_x, to_y);
      }
      const Location* location = program_[v].location.get();
      rows += fmt::format(
          R"(<circle cx="{}" cy="{}" r="3"/><text x="{}" y="{}">{} <tspan class="dim">{}</tspan>)"
          "<title>{}</title></text>\n",
          to_x, to_y, text_x, to_y + 4, escaped(label(v)), program_[v].type.str(),
          escaped(details(v) + source_line(location)));
    }
    return fmt::format(R"(<svg class="graph" width="100%" height="{}">{}<path d="{}"/>{}</svg>)",
                       order_.size() * kRowHeight, bands_, edges, rows);
  }

 private:
  static int x(int lane) { return 12 + std::min(lane, kMostLanes) * kLaneWidth; }
  int y(ir::Value v) const { return row_[v] * kRowHeight + kRowHeight / 2; }

  void place(ir::Value v) {
    if (row_[v] >= 0) return;
    row_[v] = static_cast<int>(order_.size());
    order_.push_back(v);
  }

  /// An argument stands just above its first user, to keep its edge short.
  void place_operands(ir::Value v) {
    for (const ir::Value operand : program_[v].operands) {
      if (program_[operand].is(ir::kArgument)) place(operand);
    }
  }

  std::string band(size_t k, const FusedRegion& region, size_t first) const {
    return fmt::format(R"(<rect class="band{}" y="{}" width="100%" height="{}"/>)"
                       R"(<text class="dim" x="99%" y="{}" text-anchor="end">#{} {}</text>)",
                       k % 3, first * kRowHeight + 1, (order_.size() - first) * kRowHeight - 2,
                       first * kRowHeight + 14, k + 1, duration_text(region.seconds));
  }

  /// A value keeps its lane until its last use.
  std::vector<int> lanes() const {
    std::vector<int> last_use = row_, lane(program_.size()), busy_until;
    for (const ir::Value v : order_) {
      for (const ir::Value from : program_[v].operands) {
        last_use[from] = std::max(last_use[from], row_[v]);
      }
    }
    for (const ir::Value v : order_) {
      const auto free = std::ranges::find_if(busy_until, [&](int row) { return row <= row_[v]; });
      lane[v] = static_cast<int>(free - busy_until.begin());
      (free == busy_until.end() ? busy_until.emplace_back() : *free) = last_use[v];
    }
    return lane;
  }

  std::string operand_text(ir::Value v) const {
    if (!constant_[v]) return fmt::format("%{}", row_[v]);
    while (program_[v].is(ir::kBroadcastInDim)) v = program_[v].operands[0];
    const ir::Node& node = program_[v];
    return node.is(ir::kConstant) && node.type.rank() == 0 ? node.value().at(0).str() : "weights";
  }

  std::string label(ir::Value v) const {
    constexpr size_t kShownOperands = 6;
    const ir::Node& node = program_[v];
    if (node.is(ir::kArgument)) {
      return fmt::format("%{} = {}", row_[v], program_.argument_names()[v]);
    }
    const std::string operands =
        joined(std::span(node.operands).first(std::min(node.operands.size(), kShownOperands)), ", ",
               [&](ir::Value operand) { return operand_text(operand); });
    const bool is_result = std::ranges::count(program_.results(), v) > 0;
    return fmt::format("{}%{} = {}({}{})", is_result ? "return " : "", row_[v], node.op->name,
                       operands, node.operands.size() > kShownOperands ? ", ..." : "");
  }

  std::string details(ir::Value v) const {
    const ir::Node& node = program_[v];
    std::string text;
    for (size_t k = 0; k < node.op->attrs.size(); ++k) {
      const ir::AttrSpec& spec = node.op->attrs[k];
      if (spec.kind == ir::AttrKind::Regions) continue;
      text += fmt::format("{} = {}\n", spec.name, ir::str(spec, node.attrs[k]));
    }
    return text;
  }

  const ir::Program& program_;
  std::vector<int> row_;
  std::vector<bool> constant_;
  ir::Values order_;
  std::string bands_;
};

}  // namespace

std::vector<FusedRegion> fused_regions(const ir::Program& program,
                                       const extract::Pricing& pricing) {
  const codegen::Plan plan =
      codegen::make_plan(program, pricing.target, pricing.numerics, codegen::Purpose::Predict);
  const codegen::Estimate estimate = codegen::estimate(plan, pricing.target.rates);
  std::map<int, double> all_runs;
  for (const codegen::Step& step : plan.call.steps) count_runs(step, 1, all_runs);

  std::vector<bool> placed = ir::constant_nodes(program);
  std::fill_n(placed.begin(), program.argument_count(), true);
  for (const codegen::Step& step : plan.call.steps) {
    for (const ir::Value v : step.stores) placed[v] = true;
  }
  std::vector<FusedRegion> regions;
  for (const codegen::Step& step : plan.call.steps) {
    for (const ir::Value v : step.stores) placed[v] = false;
    std::map<int, double> runs;
    count_runs(step, 1, runs);
    if (runs.empty()) continue;
    FusedRegion& region = regions.emplace_back();
    region.name = step.kind == codegen::Step::Kind::Run     ? plan.kernels[step.kernel].name
                  : step.kind == codegen::Step::Kind::While ? "while"
                                                            : "case";
    for (const auto& [kernel, count] : runs) {
      const double seconds = estimate.kernels[kernel] * count / std::max(all_runs[kernel], 1.0);
      region.seconds += seconds;
      if (step.kind != codegen::Step::Kind::Run)
        region.inner.emplace_back(plan.kernels[kernel].name, seconds);
    }
    for (ir::Values pending = step.stores; !pending.empty();) {
      const ir::Value v = pending.back();
      pending.pop_back();
      if (placed[v]) continue;
      placed[v] = true;
      region.ops.push_back(v);
      pending.insert(pending.end(), program[v].operands.begin(), program[v].operands.end());
    }
    std::ranges::sort(region.ops);
  }
  return regions;
}

ir::Values shown_ops(const ir::Program& program) {
  const std::vector<bool> constant = ir::constant_nodes(program);
  ir::Values shown;
  for (ir::Value v = 0; v < program.size(); ++v) {
    if (!constant[v]) shown.push_back(v);
  }
  return shown;
}

std::string draw_program(const ir::Program& program, const std::vector<FusedRegion>& regions) {
  return GraphDrawing(program, regions).svg();
}

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool special = std::string_view("&<>\"'").find(c) != text.npos;
    safe += special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return safe;
}

}  // namespace isoform::driver
