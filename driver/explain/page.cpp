// The page of `isoform explain`.

#include <algorithm>
#include <map>
#include <numeric>

#include "driver/explain/answer.h"
#include "driver/explain/drawing.h"
#include "driver/explain/explain.h"
#include "driver/explain/plan.h"
#include "driver/report.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

constexpr std::string_view kPageStyle = R"(
:root{color-scheme:light dark;--ink:#1d2430;--dim:#667085;--line:#d5dae2;--paper:#fff;--card:#f5f7fa;
--accent:#2563eb;--good:#15803d;--bad:#b91c1c;--band0:#dbeafe;--band1:#fef3c7;--band2:#dcfce7}
@media(prefers-color-scheme:dark){:root{--ink:#e4e8ef;--dim:#98a2b3;--line:#344054;--paper:#101828;
--card:#1a2334;--accent:#6ea8fe;--good:#4ade80;--bad:#f87171;--band0:#1c3358;--band1:#40361a;--band2:#173a2a}}
body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1360px;margin:0 auto;padding:24px}
h1{font-size:24px;margin:0;overflow-wrap:anywhere}h2{font-size:18px;margin:36px 0 6px}h3{font-size:15px;margin:0 0 6px}
p{margin:4px 0}.dim{color:var(--dim)}summary{cursor:pointer}
body>details{margin-top:14px}body>details>summary{font-size:17px;font-weight:600}body>details>details{margin-left:18px}
.change{background:var(--card);border-radius:8px;padding:12px 16px;margin:10px 0;overflow-wrap:anywhere}
.change dl{display:grid;grid-template-columns:auto 1fr;gap:2px 12px;margin:6px 0}.change dt{color:var(--dim)}
.change dd{margin:0}.change code{font-size:14px}
.cards,.pair{display:grid;gap:16px;margin-top:12px}.cards{grid-template-columns:repeat(auto-fit,minmax(180px,1fr))}
.pair{grid-template-columns:repeat(auto-fit,minmax(min(480px,100%),1fr))}
.cards div{background:var(--card);border-radius:8px;padding:12px 16px}.cards b{display:block;font-size:19px}
.scroll{max-height:620px;overflow:auto;border:1px solid var(--line);border-radius:8px}
table{border-collapse:collapse;width:100%}th{position:sticky;top:0;background:var(--card);text-align:left}
td,th{padding:4px 10px;vertical-align:top;border-bottom:1px solid var(--line)}
.number{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}
pre{padding:8px 12px}code,pre,.graph text{font:12.5px ui-monospace,monospace}code{overflow-wrap:anywhere}
.bar{height:12px;margin-top:5px;background:var(--accent);border-radius:2px}
.proved{color:var(--good)}.unknown,.refuted{color:var(--bad)}
svg{display:block}svg text{fill:var(--ink);font-size:12px}svg .dim{fill:var(--dim)}
.graph path{fill:none;stroke:var(--dim)}.graph circle{fill:var(--accent)}
.band0{fill:var(--band0)}.band1{fill:var(--band1)}.band2{fill:var(--band2)}
)";

std::string scrolling_table(std::string_view headings, const std::string& rows) {
  return fmt::format(R"(<div class="scroll"><table><tr>{}</tr>{}</table></div>)", headings, rows);
}

std::string kernel_table(const ir::Program& program, const std::vector<FusedRegion>& regions) {
  std::vector<size_t> order(regions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t k) { return regions[k].seconds; });
  std::string rows;
  for (const size_t k : order) {
    const FusedRegion& region = regions[k];
    rows += fmt::format(
        R"(<tr><td class="number">#{}</td><td><code>{} <span class="dim">{}</span></code></td>)"
        R"(<td class="number">{}</td><td width="25%"><div class="bar" style="width:{:.1f}%"></div></td></tr>)",
        k + 1, escaped(region.name),
        region.ops.empty() ? "" : program[region.ops.back()].type.str(),
        duration_text(region.seconds),
        100 * region.seconds / std::max(regions[order[0]].seconds, 1e-12));
  }
  return scrolling_table(R"(<th></th><th>Kernel</th><th class="number">Predicted</th><th></th>)",
                         rows);
}

std::string change_cards(const Answer& answer, const Outcome& outcome) {
  std::string html;
  for (const Change& change : answer.changes) {
    html +=
        fmt::format(R"(<div class="change"><h3>{}</h3><dl><dt>before</dt><dd><code>{}</code></dd>)"
                    R"(<dt>after</dt><dd><code>{}</code></dd></dl><p class="dim">{}</p></div>)",
                    escaped(headline_of(change, outcome)), escaped(change.before),
                    escaped(change.after), escaped(footnote_of(change)));
  }
  for (const std::string& note : answer.notes) html += "<p>" + escaped(note) + "</p>";
  return html.empty() ? "<p>None.</p>" : html;
}

std::string slowest_table(const Answer& answer) {
  std::string rows;
  for (const KernelGroup& group : answer.kernels) {
    const double percent = 100 * group.seconds / std::max(answer.kernel_seconds, 1e-12);
    rows += fmt::format(
        R"(<tr><td class="number">{0:.0f}%</td><td width="15%"><div class="bar" style="width:{0:.1f}%"></div></td>)"
        R"(<td class="number">{1}</td><td><code>{2}{3} <span class="dim">{4}</span></code></td><td><code>{5}</code></td></tr>)",
        percent, duration_text(group.seconds),
        group.count > 1 ? fmt::format("{} &times; ", group.count) : "", escaped(group.name),
        group.detail, escaped(group.source));
  }
  return "<table>" + rows + "</table>";
}

std::string growth_chart(const std::vector<egraph::Growth>& growth) {
  if (growth.empty()) return "<p>No rule changed the e-graph.</p>";
  constexpr double kLeft = 56, kTop = 16, kWidth = 480, kHeight = 200;
  const int64_t most = std::ranges::max(growth, {}, &egraph::Growth::nodes).nodes;
  const auto curve = [&](int64_t egraph::Growth::* series, std::string_view name,
                         std::string_view colour) {
    std::string points;
    double y = 0;
    for (size_t k = 0; k < growth.size(); ++k) {
      y = kTop + kHeight * (1 - static_cast<double>(growth[k].*series) / most);
      for (const size_t edge : {k, k + 1}) {
        points += fmt::format("{:.1f},{:.1f} ", kLeft + kWidth * edge / growth.size(), y);
      }
    }
    return fmt::format(
        R"x(<polyline points="{0}" fill="none" stroke="var(--{1})" stroke-width="2"/>)x"
        R"x(<text x="{2}" y="{3:.1f}" style="fill:var(--{1})">{4}</text>)x",
        points, colour, kLeft + kWidth + 6, y + (name == "nodes" ? 0 : 12), name);
  };
  return fmt::format(
      R"x(<svg viewBox="0 0 600 244"><path d="M{0} {1}V{2}H{3}" fill="none" stroke="var(--dim)"/>)x"
      R"(<g text-anchor="end"><text x="{4}" y="{5}">{6}</text><text x="{4}" y="{2}">0</text>)"
      R"(<text x="{3}" y="{7}">iteration {8}</text></g>{9}{10}</svg>)",
      kLeft, kTop, kTop + kHeight, kLeft + kWidth, kLeft - 6, kTop + 4, most, kTop + kHeight + 18,
      growth.size(), curve(&egraph::Growth::nodes, "nodes", "accent"),
      curve(&egraph::Growth::classes, "classes", "good"));
}

std::string step_row(size_t number, const ir::Step& step, const Outcome& outcome) {
  std::string remarks;
  for (const std::string& remark : remarks_on(step, outcome)) {
    remarks += fmt::format(R"(<br><span class="dim">{}</span>)", escaped(remark));
  }
  return fmt::format(
      R"(<tr><td class="number">{0}</td><td><code>{1}<br>&rArr; {2}</code>{5}</td><td><code>{3}</code></td>)"
      R"(<td class="{4}">{4}</td></tr>)",
      number, escaped(claim_side(step.claim, 0)), escaped(claim_side(step.claim, 1)),
      escaped(source_line(step.location.get())), verdict_name(step.verdict), remarks);
}

/// Grouped by rule, since a deep model uses each many times.
std::string step_list(const std::vector<ir::Step>& steps, const Outcome& outcome) {
  constexpr size_t kOpenUpTo = 12;
  std::map<std::string, std::pair<int, std::string>> by_rule;
  for (size_t k = 0; k < steps.size(); ++k) {
    auto& [count, rows] = by_rule[steps[k].rule];
    ++count;
    rows += step_row(k + 1, steps[k], outcome);
  }
  std::string html = steps.empty() ? "<p>None.</p>" : "";
  for (const auto& [rule, group] : by_rule) {
    html += fmt::format(
        R"(<details{}><summary><code>{}</code> <span class="dim">&times; {}</span></summary>{}</details>)",
        steps.size() <= kOpenUpTo ? " open" : "", escaped(rule), group.first,
        scrolling_table(R"(<th></th><th width="65%">Rewrite</th><th>Source</th><th>Verdict</th>)",
                        group.second));
  }
  return html;
}

}  // namespace

std::string explain_html(std::string_view title, const ir::Program& input,
                         const codegen::Plan& plan, const Outcome& outcome) {
  const Optimized& optimized = outcome.optimized;
  const ir::Program& output = optimized.program;
  const std::vector<FusedRegion> regions = fused_regions(output, outcome.pricing);
  const auto run_time_ops = [](const ir::Program& p) {
    return shown_ops(p).size() - p.argument_count();
  };
  const std::string left_out = optimized.left_out.empty()
                                   ? ""
                                   : "<h3>Left out, as unproved or unsafe here</h3>" +
                                         step_list(optimized.left_out, outcome);
  std::string why_not;
  for (const std::string& sentence : why_not_sentences(outcome))
    why_not += "<p>" + escaped(sentence) + "</p>";
  const Answer answer = answer_of(outcome, regions);
  using fmt::arg;
  return fmt::format(
      fmt::runtime(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}: isoform explain</title><style>{style}</style></head><body>
<h1>{title}</h1><p>{saving}</p>
<div class="cards"><div><b>{before} &rarr; {after}</b>predicted for a call on {cpu}</div>
<div><b>{ops_before} &rarr; {ops_after}</b>ops at run time</div><div><b>{kernel_count}</b>kernel calls</div>
<div><b>{proved} of {step_count}</b>steps proved</div></div>
<h2 id="changes">The changes that matter</h2>{changes}
<h2 id="time">Where the time goes now</h2>{slowest}{why_not}
<h2 id="loops">The loops</h2><p>{loops}</p>
<h2>In detail</h2>
<details id="steps"><summary>Steps and their proofs</summary>{steps}{left_out}</details>
<details id="graphs"><summary>Graphs</summary>
<p class="dim">One op a row; point at one for its attributes and source line. Each coloured band is fused into one kernel.</p>
<div class="pair"><div><h3>Before</h3><div class="scroll">{graph_before}</div></div>
<div><h3>After</h3><div class="scroll">{graph_after}</div></div></div></details>
<details id="kernels"><summary>Cost by kernel</summary>{kernels}</details>
<details id="plan"><summary>The plan: loops, tiles and buffers</summary><pre class="scroll">{plan}</pre></details>
<details id="growth"><summary>E-graph growth</summary><p>{stop}</p><div style="max-width:640px">{growth}</div></details>
</body></html>
)"),
      arg("title", escaped(title)), arg("style", kPageStyle),
      arg("saving", saving_sentence(outcome)), arg("before", duration_text(optimized.cost_before)),
      arg("after", duration_text(optimized.cost_after)), arg("cpu", outcome.pricing.target.cpu),
      arg("ops_before", run_time_ops(input)), arg("ops_after", run_time_ops(output)),
      arg("kernel_count", regions.size()), arg("changes", change_cards(answer, outcome)),
      arg("slowest", slowest_table(answer)),
      arg("proved", std::ranges::count(optimized.steps, ir::Verdict::Proved, &ir::Step::verdict)),
      arg("step_count", optimized.steps.size()), arg("graph_before", draw_program(input)),
      arg("graph_after", draw_program(output, regions)),
      arg("kernels", kernel_table(output, regions)), arg("stop", stop_sentence(outcome)),
      arg("growth", growth_chart(optimized.saturation.iterations)),
      arg("steps", step_list(optimized.steps, outcome)), arg("left_out", left_out),
      arg("why_not", why_not), arg("loops", escaped(joined(kernel_proof_sentences(outcome), " "))),
      arg("plan", escaped(plan_text(plan, outcome))));
}

}  // namespace isoform::driver
