#pragma once

// Translates the nodes of graphs, as far as their sizes are known.

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "formats/onnx/call.h"

namespace isoform::formats {
class LoopBuilder;
}

namespace isoform::formats::onnx {

/// A value's name, or that with a word for something that an op has worked out from it.
using Name = std::pair<std::string, std::string>;
/// A value that has to wait for a later stage is nothing.
using Scope = std::map<Name, std::optional<Item>>;

/// How far a model has been read.
struct Progress {
  std::map<int, Scope> scopes;  ///< Of the graphs that are begun, by number.
  std::set<int> done;           ///< The numbers of nodes.
};

class Importer {
 public:
  /// `avoids_stages` tells ops not to wait only because that would be faster.
  Importer(ir::Builder& builder, Progress progress, bool avoids_stages);

  /// The outputs, unless nodes have to wait. Those are skipped, and so is all that follows from
  /// them.
  std::optional<Items> advance(const Graph& graph);

  const Progress& progress() const { return progress_; }
  /// The values whose numbers are waited for, and the first node that did.
  const ir::Values& needs() const { return needs_; }
  const GraphNode* first_waiting() const { return first_waiting_; }
  bool draws_noise() const { return noise_.has_value(); }

  // For translations.

  /// The outputs of a branch that is known to be taken.
  Items follow(const Graph& graph);
  /// The outputs for these inputs. It waits as a whole, or not at all.
  Items run(const Graph& graph, const Items& inputs);
  /// Likewise as the body of a loop, in which `turn` counts.
  Items run_in(LoopBuilder& loop, Term turn, const Graph& graph, const Items& inputs);

  /// The same values, of which the first is then known as numbers or sizes. The first stage to
  /// ask for a name computes them, for all later ones.
  Terms settled(const Name& name, const Terms& values);
  bool may_wait_for_speed() const { return !avoids_stages_ && is_resumable_; }

  /// The ui64[2] that differs from call to call: a seed, and the number of the call.
  Term noise();
  /// Numbers that tell a draw from every other of the same call.
  Terms next_draw();
  int64_t draws() const { return draws_; }
  /// All that decides the draws from this one on, as one array that a later stage can be handed.
  Term noise_from(int64_t draw);

  /// While it lives, the draws are those that such an array decides.
  class Redrawing {
   public:
    Redrawing(Importer& importer, Term noise) : importer_(importer) {
      importer.redrawn_.emplace(noise, importer.draws_);
    }
    Redrawing(const Redrawing&) = delete;
    ~Redrawing() { importer_.redrawn_.reset(); }

   private:
    Importer& importer_;
  };

  /// A constant or a list of sizes in place of a small value that depends on no argument.
  Term folded(Term term);

 private:
  struct Frame {
    Scope* values;
    std::unordered_map<std::string_view, std::variant<const StoredTensor*, Item>> weights;
  };
  class Entered;

  std::optional<Item> look_up(const std::string& name);
  std::optional<Items> outputs_of(const Graph& graph);
  void import_node(const GraphNode& node);
  void translate(const GraphNode& node);

  ir::Builder& builder_;
  ir::SizeArithmetic sizes_;
  Progress progress_;
  bool avoids_stages_, is_resumable_ = true;
  std::vector<Frame> frames_;
  std::vector<bool> foldable_;
  ir::Values needs_;
  const GraphNode* first_waiting_ = nullptr;
  std::optional<Term> noise_;
  int64_t draws_ = 0;
  std::optional<std::pair<Term, int64_t>> redrawn_;  ///< With the draw at which that began.
  int loop_depth_ = 0;

  // In the body of a loop.
  Importer* outer_ = nullptr;
  LoopBuilder* loop_ = nullptr;
  std::optional<Term> turn_;
};

}  // namespace isoform::formats::onnx
