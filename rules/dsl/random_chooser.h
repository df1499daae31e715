#pragma once
// Random places where a rule's left side is valid, for testing it.

#include <initializer_list>
#include <random>
#include <vector>

#include "ir/limits.h"
#include "rules/dsl/instance.h"

namespace isoform::rules {

/// The numbers from which a RandomChooser draws. Guards can be hard to meet, so each try changes
/// only some of those that met them last.
class Dice {
 public:
  /// Starts a try that differs from the last one kept.
  void shake();
  /// Starts a try that repeats this one.
  void rewind() { drawn_ = 0; }
  void keep() { kept_ = numbers_; }

  uint32_t next();

 private:
  std::mt19937 random_{1};
  std::vector<uint32_t> numbers_, kept_;
  size_t drawn_ = 0;
};

/// Chooses types and attributes. Guards mostly ask that things be equal, zero or one, so each try
/// has a usual rank, size and type, strays from them only now and then, and likes to repeat an
/// earlier list. Constants and facts are up to the class that derives from it.
class RandomChooser : public Chooser {
 public:
  RandomChooser(const Rule& rule, Dice& dice);

  int count() override { return pick({0, 1, 1, 2, 2, 3}); }
  ir::SymbolicType tensor(const Place& place) override;
  ir::Attribute attribute(const ir::OpDef& op, std::span<const ir::SymbolicType> operands,
                          std::span<const ir::Attribute> earlier) override;
  Operation function(std::span<const ir::SymbolicType> operands) override;
  ir::Affine lanes(ElementType) override { return 1; }
  ir::Affine panel(ElementType, const ir::Affine&) override { return 2; }
  bool decide(const ir::Expr& truth) override;

 protected:
  int64_t upto(int64_t most) { return dice_.next() % (std::max<int64_t>(most, 0) + 1); }
  bool chance(double p) { return upto(99) < p * 100; }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[upto(std::ssize(options) - 1)];
  }
  void prefer(ElementType element, int64_t size) { element_ = element, size_ = size; }
  /// Gives each new shape one axis of this size, unless it is 0.
  void stretch(int64_t size) { long_axis_ = size; }

 private:
  bool strays() { return chance(straying_); }
  ElementType any_element();
  ir::Affines sizes(int rank);
  void shuffle(ir::Ints& list);
  /// `count` distinct axes below `rank`, in any order.
  ir::Ints some_axes(int64_t rank, int64_t count = ir::kMaxRank);
  ir::Ints axes(const ir::OpDef& op, int rank, std::span<const ir::Attribute> earlier);
  void choose_labels(int64_t rank_a, int64_t rank_b);
  ir::Ints shape_attribute(const ir::OpDef& op, const ir::Ints& from,
                           std::span<const ir::Attribute> earlier);
  ir::Ints amounts(const ir::OpDef& op, std::span<const ir::SymbolicType> operands,
                   std::span<const ir::Attribute> earlier);

  Dice& dice_;
  int rank_ = pick({0, 1, 1, 2, 2, 2, 3, 3, 4});
  int64_t size_ = pick({1, 2, 2, 2, 3, 3});
  ElementType element_ = chance(0.5) ? ElementType::F32 : any_element();
  const double straying_ = pick({0.0, 0.1, 0.3});
  const double ornament_ = pick({0.1, 0.3, 0.6});
  const bool varies_ranks_ = chance(0.5);
  int64_t long_axis_ = 0;
  std::vector<ir::Ints> lists_;
  ir::Ints labels_[2];
  ir::Ints dims_;  ///< Those that the last shape of a broadcast was made for.
};

}  // namespace isoform::rules
