#include "driver/properties/shrink.h"

#include <algorithm>
#include <array>
#include <set>

#include "ir/interpreter.h"
#include "ir/rebuild.h"
#include "support/error.h"

namespace isoform::driver {
namespace {

/// The first elements along each axis.
ir::Tensor corner(const ir::Tensor& tensor, const ir::Ints& shape) {
  const ir::Expr element = ir::Expr::read(0, tensor.type().element, ir::dims(tensor.type().rank()));
  return ir::interpret(element, shape, {&tensor, 1});
}

/// 0 for zeros, 1 for ones, 2 for a count from 1 up, and 3 for anything else.
constexpr int kPlainFillings = 3;
ir::Tensor plain_filling(const ir::Type& type, int filling) {
  ir::Tensor tensor(type);
  for (int64_t k = 0; k < type.count(); ++k) {
    tensor.set(k, ir::Scalar::of_int(type.element, filling < 2 ? filling : k % 9 + 1));
  }
  return tensor;
}

int filling_of(const ir::Tensor& tensor) {
  int filling = 0;
  while (filling < kPlainFillings && tensor != plain_filling(tensor.type(), filling)) ++filling;
  return filling;
}

/// Ops count before results, those before elements, and those before what the elements are.
std::array<int64_t, 4> complexity(const Specimen& specimen) {
  const ir::Program& program = specimen.program;
  std::array<int64_t, 4> total{program.size() - program.argument_count(),
                               std::ssize(program.results())};
  for (const ir::Node& node : program.nodes()) {
    total[2] += node.type.count() + 1;
    for (const int64_t size : node.type.shape) total[2] += size;
  }
  for (const ir::Tensor& argument : specimen.arguments) total[3] += filling_of(argument);
  return total;
}

class Shrinker {
 public:
  explicit Shrinker(const Specimen& specimen)
      : whole_(specimen),
        program_(specimen.program),
        complexity_(complexity(specimen)),
        values_(program_.size()) {
    ir::interpret(program_, specimen.arguments, {},
                  [&](ir::Value v, const ir::Tensor& value) { values_[v] = value; });
  }

  std::vector<Specimen> run() && {
    ir::Values computed;
    for (ir::Value v = program_.argument_count(); v < program_.size(); ++v) {
      if (!program_[v].op->has(ir::kOpaque)) computed.push_back(v);
    }
    for (const ir::Value v : computed) offer([&] { return ending_at(v); });
    std::ranges::reverse(computed);
    for (const ir::Value v : computed) offer([&] { return with_argument_for(v); });
    for (const ir::Value v : computed) {
      for (const ir::Value operand : program_[v].operands)
        offer([&] { return skipping(v, operand); });
    }
    std::set<int64_t, std::greater<>> sizes;
    for (const ir::Node& node : program_.nodes())
      sizes.insert(node.type.shape.begin(), node.type.shape.end());
    for (const int64_t size : sizes) {
      for (const int64_t smaller : std::set<int64_t>{1, 2, size / 2, size - 1}) {
        if (smaller > 0 && smaller < size) offer([&] { return resized(size, smaller); });
      }
    }
    for (size_t k = 0; k < whole_.arguments.size(); ++k) {
      for (int filling = 0; filling < kPlainFillings; ++filling)
        offer([&] { return refilled(k, filling); });
    }
    return std::move(found_);
  }

 private:
  void offer(const std::function<Specimen()>& make) {
    try {
      Specimen next = without_unused_arguments(make());
      if (complexity(next) < complexity_) found_.push_back(std::move(next));
    } catch (const Error&) {
      return;  // It is not well typed.
    }
  }

  Specimen ending_at(ir::Value last) const {
    ir::Builder b;
    ir::Values values = b.arguments_like(program_);
    for (ir::Value v = program_.argument_count(); v <= last; ++v) {
      values.push_back(b.copy(program_[v], ir::pick(values, program_[v].operands)));
    }
    return {b.finish({values[last]}), whole_.arguments};
  }

  Specimen with_argument_for(ir::Value cut) const {
    const auto copy = [&](ir::Builder& b, ir::Value v, ir::Values operands) {
      return v == cut ? b.argument(program_[v].type) : b.copy(program_[v], std::move(operands));
    };
    return {ir::rebuilt(program_, copy), ir::join(whole_.arguments, {values_[cut]})};
  }

  Specimen skipping(ir::Value skipped, ir::Value operand) const {
    const auto copy = [&](ir::Builder& b, ir::Value v, ir::Values operands) {
      const ir::Values& written = program_[v].operands;
      if (v != skipped || program_[v].is(ir::kResult))
        return b.copy(program_[v], std::move(operands));
      return operands[std::ranges::find(written, operand) - written.begin()];
    };
    return {ir::rebuilt(program_, copy), whole_.arguments};
  }

  Specimen refilled(size_t argument, int filling) const {
    Specimen next = whole_;
    next.arguments[argument] = plain_filling(next.arguments[argument].type(), filling);
    return next;
  }

  /// With every axis of one size cut to a smaller.
  Specimen resized(int64_t size, int64_t smaller) const {
    const auto cut = [&](ir::Ints shape) {
      std::ranges::replace(shape, size, smaller);
      return shape;
    };
    Specimen next;
    ir::Builder b;
    ir::Values values;
    for (ir::Value v = 0; v < program_.size(); ++v) {
      const ir::Node& node = program_[v];
      const ir::Values operands = ir::pick(values, node.operands);
      if (node.is(ir::kArgument)) {
        values.push_back(b.argument(
            next.arguments.emplace_back(corner(values_[v], cut(node.type.shape))).type()));
      } else if (node.is(ir::kConstant)) {
        values.push_back(b.constant(corner(node.value(), cut(node.type.shape))));
      } else {
        values.push_back(refitted(b, node, operands, cut));
      }
    }
    next.program = b.finish(ir::pick(values, program_.results()));
    return next;
  }

  static ir::Value refitted(ir::Builder& b, const ir::Node& node, const ir::Values& operands,
                            const std::function<ir::Ints(ir::Ints)>& cut) {
    std::vector<ir::Attribute> attrs = node.attrs.values();
    for (size_t k = 0; k < attrs.size(); ++k) {
      const std::string_view name = node.op->attrs[k].name;
      auto* amounts = std::get_if<ir::Ints>(&attrs[k]);
      if (name == "shape") *amounts = cut(*amounts);
      for (size_t axis = 0;
           (name == "start" || name == "limit" || name == "sizes") && axis < amounts->size();
           ++axis) {
        (*amounts)[axis] = std::min((*amounts)[axis], b.shape(operands[0])[axis]);
      }
    }
    if (node.is(ir::kResult)) {
      const ir::Node& opaque = b[operands[0]];
      return b.add_opaque(*opaque.op, opaque.operands, opaque.attrs.values())[node.number("index")];
    }
    if (node.is(ir::kReshape)) fit_count(std::get<ir::Ints>(attrs[0]), b.type(operands[0]).count());
    return b.add(*node.op, operands, std::move(attrs));
  }

  /// Changes one size, if that gives the shape so many elements.
  static void fit_count(ir::Ints& shape, int64_t count) {
    for (size_t axis = 0; axis < shape.size() && ir::product(shape) != count; ++axis) {
      ir::Ints others = shape;
      others[axis] = 1;
      const int64_t rest = ir::product(others);
      if (rest > 0 && count % rest == 0) shape[axis] = count / rest;
    }
  }

  const Specimen& whole_;
  const ir::Program& program_;
  std::array<int64_t, 4> complexity_;
  std::vector<ir::Tensor> values_;
  std::vector<Specimen> found_;
};

}  // namespace

Specimen without_unused_arguments(const Specimen& specimen) {
  const ir::Program& program = specimen.program;
  const std::vector<int> users = ir::user_counts(program);
  Specimen used;
  ir::Builder b;
  ir::Values values;
  for (ir::Value v = 0; v < program.size(); ++v) {
    if (v >= program.argument_count()) {
      values.push_back(b.copy(program[v], ir::pick(values, program[v].operands)));
    } else {
      values.push_back(users[v] == 0
                           ? -1
                           : b.argument(used.arguments.emplace_back(specimen.arguments[v]).type()));
    }
  }
  used.program = b.finish(ir::pick(values, program.results()));
  return used;
}

std::vector<Specimen> simpler_specimens(const Specimen& specimen) {
  return Shrinker(specimen).run();
}

}  // namespace isoform::driver
