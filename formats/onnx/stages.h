#pragma once

// A size that depends on the data cuts a model into stages. The first does all that needs no such
// size, and computes those that are needed next. They are open sizes of the second, and so on.

#include "formats/onnx/import.h"
#include "support/error.h"

namespace isoform::formats::onnx {

struct ParsedModel {
  std::string name;  ///< For messages.
  Files files;
  Graph graph;
  ModelMetadata metadata;
};

/// The program of the stage that goes on from `start`, whose Terms are in `builder`. Unless it is
/// the last, its boundary has a sequel.
ir::Program read_stage(const std::shared_ptr<const ParsedModel>& model, ir::Builder& builder,
                       const Progress& start, bool avoids_stages);

/// The values whose numbers settle all of `needs`.
std::set<ir::Value> sources_of(const ir::Builder& b, const ir::Values& needs);

/// Runs `action`, and puts the model's name before any Error.
auto naming_model(const std::string& name, const auto& action) {
  try {
    return action();
  } catch (const LocatedError&) {
    throw;
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(fmt::format("{}: error: {}", name, error.what()));
  }
}

}  // namespace isoform::formats::onnx
