#include <memory>

#include "driver/cli/command.h"
#include "driver/cli/files.h"
#include "extract/serialized.h"

namespace isoform::cli {
namespace {

struct ExtractFlags {
  std::string graph;
  std::string output;
  std::string drawing;
  std::string method = "fast";
  std::optional<double> time_limit;
};

void run_extract(const ExtractFlags& flags) {
  const extract::NamedGraph named = extract::read_graph(flags.graph);
  extract::Options options;
  if (flags.method == "exact") options.method = extract::Method::Exact;
  options.time_limit = flags.time_limit.value_or(options.time_limit);
  const extract::Extraction extraction = extract::extract(named.graph, options);
  std::vector<Output> outputs;
  if (!flags.drawing.empty()) {
    outputs.push_back(text_output(flags.drawing, to_graphviz(named, extraction.selection)));
  }
  outputs.push_back(text_output(flags.output, to_json(named, extraction)));
  write_outputs(std::move(outputs), {flags.graph});
}

}  // namespace

Command extract_command() {
  const auto flags = std::make_shared<ExtractFlags>();
  return {"extract",
          "Chooses the cheapest nodes of a serialized e-graph",
          {{.names = "GRAPH",
            .value = &flags->graph,
            .help = "JSON as egg and egglog write it, plain or gzipped; - for standard input",
            .required = true},
           {"--method", &flags->method, "Local search, or an integer program", {"fast", "exact"}},
           {"--time-limit", &flags->time_limit, "Seconds for the exact method (default 10)"},
           {"--graphviz", &flags->drawing, "Draws the graph and the choice in this file"},
           {"-o,--output", &flags->output, "Writes the choice to this file"}},
          [flags] { run_extract(*flags); }};
}

}  // namespace isoform::cli
