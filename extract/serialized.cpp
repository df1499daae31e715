#include "extract/serialized.h"

#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "support/error.h"

namespace isoform::extract {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostGraphBytes = size_t{1} << 29;

std::string read_maybe_gzipped(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose);
  if (!file) fail("cannot read {}: {}", path.string(), std::strerror(errno));
  std::string text;
  std::vector<char> block(1 << 16);
  for (int size; (size = gzread(file.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), size);
    if (text.size() > kMostGraphBytes) {
      fail("{} holds more than the limit of {} MiB", path.string(), kMostGraphBytes >> 20);
    }
  }
  int status = Z_OK;
  const char* cause = gzerror(file.get(), &status);
  if (status != Z_OK) fail("cannot read {}", cause);  // The cause starts with the path.
  return text;
}

Json parse_json(const Source& source) {
  // The library's messages start with its own code and position.
  const auto after = [](std::string_view message, std::string_view separator) {
    return message.substr(message.find(separator) + separator.size(), 200);
  };
  try {
    return Json::parse(source.text());
  } catch (const Json::parse_error& error) {
    source.fail(std::min(error.byte - 1, source.text().size()), after(error.what(), ": "));
  } catch (const Json::exception& error) {
    fail("{}: error: {}", source.name(), after(error.what(), "] "));
  }
}

class GraphReader {
 public:
  NamedGraph read(const Json& document) {
    if (!document.contains("nodes") || !document["nodes"].is_object()) {
      fail("a serialized e-graph is an object with \"nodes\", by name, and \"root_eclasses\"");
    }
    const auto& nodes = document["nodes"].get_ref<const Json::object_t&>();
    for (const auto& [name, node] : nodes) declare(name, node);
    for (const auto& [name, node] : nodes) define(name, node);
    if (!document.contains("root_eclasses") || !document["root_eclasses"].is_array() ||
        document["root_eclasses"].empty()) {
      fail("\"root_eclasses\" must list the classes to extract");
    }
    for (const Json& root : document["root_eclasses"]) {
      if (!root.is_string()) fail("\"root_eclasses\" must hold strings");
      const auto found = classes_.find(text(root));
      if (found == classes_.end()) fail("the root class '{}' has no node", text(root));
      named_.graph.add_root(found->second);
    }
    return std::move(named_);
  }

 private:
  static const std::string& text(const Json& string) {
    return string.get_ref<const std::string&>();
  }

  void declare(const std::string& name, const Json& node) {
    const auto eclass = node.find("eclass");
    if (eclass == node.end() || !eclass->is_string()) {
      fail("node '{}' needs a string as its \"eclass\"", name);
    }
    const auto [entry, is_new] = classes_.try_emplace(text(*eclass), named_.graph.class_count());
    if (is_new) {
      named_.graph.add_class();
      named_.class_names.push_back(text(*eclass));
    }
    owners_.emplace(name, entry->second);
  }

  void define(const std::string& name, const Json& node) {
    double cost = 1;
    if (const auto given = node.find("cost"); given != node.end()) {
      if (!given->is_number() || given->get<double>() < 0) {
        fail("the \"cost\" of node '{}' must be a number that is not negative", name);
      }
      cost = given->get<double>();
    }
    std::vector<ClassId> children;
    if (const auto given = node.find("children"); given != node.end()) {
      if (!given->is_array()) fail("the \"children\" of node '{}' must be a list", name);
      for (const Json& child : *given) {
        if (!child.is_string()) fail("the \"children\" of node '{}' must be strings", name);
        const auto found = owners_.find(text(child));
        if (found == owners_.end()) {
          fail("node '{}' has the child '{}', which is not a node", name, text(child));
        }
        children.push_back(found->second);
      }
    }
    // egglog keeps a subsumed node for congruence, and forbids extracting it.
    if (const auto subsumed = node.find("subsumed"); subsumed != node.end() && *subsumed == true) {
      return;
    }
    named_.graph.add_node(owners_.at(name), cost, children);
    named_.node_names.push_back(name);
    const auto op = node.find("op");
    named_.ops.push_back(op != node.end() && op->is_string() ? text(*op) : name);
  }

  NamedGraph named_;
  std::unordered_map<std::string_view, ClassId> classes_, owners_;
};

std::string dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string graphviz_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c == '&' ? "&amp;" : std::string(1, c);
  }
  return quoted + '"';
}

}  // namespace

NamedGraph parse_graph(const Source& json) {
  const Json document = parse_json(json);
  try {
    return GraphReader().read(document);
  } catch (const Error& error) {
    fail("{}: error: {}", json.name(), error.what());
  }
}

NamedGraph read_graph(const std::filesystem::path& path) {
  return parse_graph(Source(path == "-" ? "<stdin>" : path.string(), read_maybe_gzipped(path)));
}

std::string to_json(const NamedGraph& named) {
  const Graph& graph = named.graph;
  Json document = {{"nodes", Json::object()}, {"root_eclasses", Json::array()}};
  for (NodeId n = 0; n < graph.node_count(); ++n) {
    Json& node = document["nodes"][named.node_names[n]];
    node["op"] = named.ops[n];
    node["eclass"] = named.class_names[graph.owner(n)];
    node["cost"] = graph.cost(n);
    node["children"] = Json::array();
    for (const ClassId child : graph.children(n)) {
      node["children"].push_back(named.node_names[graph.members(child).at(0)]);
    }
  }
  for (const ClassId root : graph.roots()) {
    document["root_eclasses"].push_back(named.class_names[root]);
  }
  for (size_t c = 0; c < named.class_types.size(); ++c) {
    document["class_data"][named.class_names[c]]["type"] = named.class_types[c];
  }
  return dump(document);
}

std::string to_json(const NamedGraph& named, const Extraction& extraction) {
  Json choices = Json::object();
  for (const NodeId n : extraction.selection) {
    if (n != kNone) choices[named.class_names[named.graph.owner(n)]] = named.node_names[n];
  }
  return dump({{"choices", choices}, {"cost", extraction.cost}, {"optimal", extraction.optimal}});
}

std::string to_graphviz(const NamedGraph& named, const Selection& chosen) {
  const Graph& graph = named.graph;
  std::string text = "digraph egraph {\n  compound=true\n  node [shape=box, style=rounded]\n";
  for (ClassId c = 0; c < graph.class_count(); ++c) {
    const std::string& label =
        (named.class_types.empty() ? named.class_names : named.class_types)[c];
    text += fmt::format("  subgraph cluster_{} {{\n    style=dashed\n    label={}\n", c,
                        graphviz_string(label));
    for (const NodeId n : graph.members(c)) {
      const bool is_chosen = !chosen.empty() && chosen[c] == n;
      text += fmt::format("    n{} [label={}{}]\n", n, graphviz_string(named.ops[n]),
                          is_chosen ? ", style=\"rounded,filled\"" : "");
    }
    text += "  }\n";
  }
  for (NodeId n = 0; n < graph.node_count(); ++n) {
    for (const ClassId child : graph.children(n)) {
      if (graph.members(child).empty()) continue;
      // Graphviz cannot end an edge at the box that it starts in.
      const std::string end =
          child == graph.owner(n) ? "" : fmt::format(" [lhead=cluster_{}]", child);
      text += fmt::format("  n{} -> n{}{}\n", n, graph.members(child).front(), end);
    }
  }
  return text + "}\n";
}

}  // namespace isoform::extract
