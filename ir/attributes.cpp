#include "ir/attributes.h"

#include <algorithm>

#include "ir/program.h"
#include "support/hash.h"
#include "support/interner.h"

namespace isoform::ir {
namespace {

uint64_t item_hash(int64_t value) { return value; }
uint64_t item_hash(const Affine& value) { return value.hash(); }
uint64_t item_hash(const Tensor& value) { return value.hash(); }
uint64_t item_hash(const Body& body) { return body->hash(); }

template <class T>
uint64_t item_hash(const std::vector<T>& list) {
  uint64_t hash = list.size();
  for (const T& item : list) hash = hash_mix(hash, item_hash(item));
  return hash;
}

bool same_body(const Body& a, const Body& b) {
  const auto same_precision = [](const Node& x, const Node& y) {
    return !x.is_contraction() || precision_of(x.location.get()) == precision_of(y.location.get());
  };
  return a == b || (*a == *b && std::ranges::equal(a->nodes(), b->nodes(), same_precision));
}

bool same_attribute(const Attribute& a, const Attribute& b) {
  const auto *left = std::get_if<Bodies>(&a), *right = std::get_if<Bodies>(&b);
  if (!left || !right) return a == b;
  return std::ranges::equal(*left, *right, same_body);
}

}  // namespace

struct Attributes::List {
  std::vector<Attribute> values;
  uint64_t hash = 0;

  bool operator==(const List& other) const {
    return std::ranges::equal(values, other.values, same_attribute);
  }
};

Attributes::Attributes(std::vector<Attribute> values) {
  if (values.empty()) return;
  if (std::holds_alternative<Bodies>(values.back())) {
    with_own_bodies_ = std::make_shared<std::vector<Attribute>>(values);
  }
  List list{std::move(values)};
  for (const Attribute& value : list.values) {
    list.hash = hash_mix(list.hash, std::visit([](const auto& v) { return item_hash(v); }, value));
  }
  list_ = intern(std::move(list));
}

const std::vector<Attribute>& Attributes::values() const {
  static const std::vector<Attribute> kNone;
  return with_own_bodies_ ? *with_own_bodies_ : list_ ? list_->values : kNone;
}

uint64_t Attributes::hash() const { return list_ ? list_->hash : 0; }

}  // namespace isoform::ir
