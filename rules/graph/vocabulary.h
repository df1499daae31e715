#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <optional>
#include <span>

#include "egraph/egraph.h"
#include "ir/ops/ops.h"
#include "ir/program.h"
#include "support/hash.h"

namespace isoform::rules {

template <class T>
using Few = boost::container::small_vector<T, 4>;

/// Numbers that together name a question, for tables of answers.
using MemoKey = boost::container::small_vector<uint32_t, 8>;

struct MemoKeyHash {
  size_t operator()(const MemoKey& key) const {
    uint64_t hash = 0;
    for (const uint32_t part : key) hash = hash_mix(hash, part);
    return hash;
  }
};

template <class Answer>
using Memo = boost::unordered_flat_map<MemoKey, Answer, MemoKeyHash>;

using TypeId = uint32_t;
using LabelId = uint32_t;

/// An op with its attributes.
struct Label {
  const ir::OpDef* op;
  ir::Attributes attrs;
  egraph::Operator in_graph;        ///< Its `attributes` is the LabelId.
  std::optional<ir::Scalar> splat;  ///< Of a constant whose elements are all the same.
  bool is_open = false;             ///< Its attributes depend on an open size.

  bool is(const ir::OpDef& def) const { return op == &def; }
  bool is_contraction() const { return is(ir::kDot) || is(ir::kBlockDot) || is(ir::kConvolution); }
  const ir::Tensor& value() const { return std::get<ir::Tensor>(attrs[0]); }
};

/// Numbers the types and labels of one graph, so that a node is a few integers and the layers of a
/// model share one run of each type rule. References stay valid.
class Vocabulary {
 public:
  Vocabulary();

  TypeId intern(const ir::Type& type);
  LabelId intern(const ir::OpDef& op, const ir::Attributes& attrs);
  const ir::Type& type(TypeId id) const { return types_[id]; }
  const Label& label(LabelId id) const { return labels_[id]; }

  /// A declared op gets one when it is first asked for.
  egraph::Kind kind(const ir::OpDef& op) {
    return kinds_.try_emplace(&op, kinds_.size()).first->second;
  }
  /// The elementwise ops have the kinds below this.
  egraph::Kind elementwise_kinds() const { return elementwise_kinds_; }

  /// Nothing, if the op's type rule refuses.
  std::optional<TypeId> infer(LabelId label, std::span<const TypeId> operands);

 private:
  struct TypeHash {
    size_t operator()(const ir::Type& type) const { return type.hash(); }
  };
  using LabelKey = std::pair<egraph::Kind, ir::Attributes>;
  struct LabelHash {
    size_t operator()(const LabelKey& key) const { return hash_mix(key.first, key.second.hash()); }
  };

  boost::unordered_flat_map<const ir::OpDef*, egraph::Kind> kinds_;
  egraph::Kind elementwise_kinds_ = 0;
  std::deque<ir::Type> types_;
  std::deque<Label> labels_;
  boost::unordered_flat_map<ir::Type, TypeId, TypeHash> type_ids_;
  boost::unordered_flat_map<LabelKey, LabelId, LabelHash> label_ids_;
  Memo<std::optional<TypeId>> inferred_;
};

}  // namespace isoform::rules
