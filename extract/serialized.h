#pragma once

// The JSON form of an e-graph that egg and egglog write.

#include <filesystem>
#include <string>

#include "extract/extract.h"
#include "support/source.h"

namespace isoform::extract {

/// A graph with the names that a file gives to its parts.
struct NamedGraph {
  Graph graph;
  std::vector<std::string> class_names;
  std::vector<std::string> class_types;  ///< Empty, or one for each class.
  std::vector<std::string> node_names;
  std::vector<std::string> ops;  ///< One for each node.
};

NamedGraph parse_graph(const Source& json);
/// The file may be gzipped, and "-" is standard input.
NamedGraph read_graph(const std::filesystem::path& path);

std::string to_json(const NamedGraph& named);
/// {"choices": {class: node}, "cost", "optimal"}.
std::string to_json(const NamedGraph& named, const Extraction& extraction);
/// Draws a box around each class, and fills the nodes of `chosen`.
std::string to_graphviz(const NamedGraph& named, const Selection& chosen = {});

}  // namespace isoform::extract
