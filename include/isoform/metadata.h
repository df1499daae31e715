#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace isoform {

/// What an ONNX model says of itself. None of it changes what the model computes.
struct ModelMetadata {
  struct Value {
    /// A number, or a name, which may be empty.
    using Size = std::variant<int64_t, std::string>;

    std::string name;
    std::string type;  ///< Of its elements, as ONNX calls it: "float".
    std::optional<std::vector<Size>> shape;
  };

  std::string producer_name, domain, description, graph_name, graph_description;
  std::optional<int64_t> version;
  std::map<std::string, std::string> properties;
  std::vector<Value> inputs, outputs;  ///< As declared. Inputs that have a default are among them.
};

}  // namespace isoform
