#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "ir/program.h"

namespace isoform::rules {

/// Terms, and what follows from equations between them: equal ops on equal operands are equal. It
/// shares no code with the e-graph, whose work it checks.
class Closure {
 public:
  /// The term for the op of `node` on other terms.
  ir::Value add(const ir::Node& node, ir::Values operands);
  /// The term for each node of `program`. Without `arguments`, its own stand for themselves.
  ir::Values add(const ir::Program& program, std::span<const ir::Value> arguments = {});
  /// Makes the two results of `claim` equal, at these arguments.
  void equate(const ir::Program& claim, std::span<const ir::Value> arguments);

  ir::Value find(ir::Value term);
  bool are_equal(ir::Value a, ir::Value b) { return find(a) == find(b); }

 private:
  struct Application {
    const ir::OpDef* op;
    ir::Attributes attrs;
    ir::Values operands;
    friend bool operator==(const Application&, const Application&) = default;
  };
  struct Hash {
    size_t operator()(const Application& term) const;
  };

  Application signature(Application term);

  std::vector<Application> terms_;
  ir::Values leaders_;
  std::vector<ir::Values> users_;
  std::unordered_map<Application, ir::Value, Hash> known_;
};

}  // namespace isoform::rules
