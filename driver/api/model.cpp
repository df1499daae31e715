#include <utility>

#include "driver/api/input_sizes.h"
#include "driver/arrays.h"
#include "driver/provenance.h"
#include "formats/mlir/read.h"
#include "formats/onnx/read.h"
#include "ir/builder.h"
#include "ir/donations.h"
#include "ir/open_sizes.h"
#include "isoform/program.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/task.h"
#include "support/text.h"

namespace isoform {
namespace {

size_t require_input(const Model& model, const ArgumentKey& key) {
  if (const auto position = model.find_input(key)) return *position;
  fail("there is no argument {}; the program takes ({})",
       std::visit([](const auto& value) { return fmt::format("'{}'", value); }, key),
       joined(model.inputs(), ", ", &Model::Input::name));
}

/// Other names are those of dimensions and of an ONNX model's initializers.
std::string name_of(const Model& model, const ArgumentKey& key) {
  const auto* name = std::get_if<std::string>(&key);
  return name && !model.find_input(key) ? *name : model.inputs()[require_input(model, key)].name;
}

using Constants = std::map<std::string, ir::Tensor>;
/// Makes the program whose arguments, of these types, are the inputs that are not among the
/// constants. The flag is that of OnnxModel::build.
using Reader =
    std::function<ir::Program(const std::vector<ir::Type>&, const Constants&, bool avoids_stages)>;

/// `inner` within a program that takes `outer`: each an argument's name, its type, and its position
/// in `inner` or else -1. The other arguments of `inner` are `fixed`.
struct Outer {
  std::string name;
  ir::Type type;
  int64_t position;
};

ir::Program wrapped(const ir::Program& inner, const std::vector<Outer>& outer,
                    const std::map<int64_t, ir::Tensor>& fixed) {
  ir::Builder b;
  ir::Values arguments(inner.argument_count());
  ir::Boundary boundary{.complex_results = inner.boundary().complex_results};
  for (int k = 0; k < std::ssize(outer); ++k) {
    const ir::Value v = b.argument(ir::as_pairs(outer[k].type), outer[k].name);
    if (ir::is_complex(outer[k].type.element)) boundary.complex_arguments.push_back(k);
    if (outer[k].position >= 0) arguments[outer[k].position] = v;
    for (ir::Donation donation : inner.boundary().donations) {
      if (std::exchange(donation.argument, k) == outer[k].position)
        boundary.donations.push_back(donation);
    }
  }
  for (const auto& [position, value] : fixed) arguments[position] = b.constant(ir::as_pairs(value));
  return b.finish(b.call(inner, arguments), inner.result_names()).with(std::move(boundary));
}

Reader mlir_reader(std::shared_ptr<const Source> source, formats::Resources resources,
                   std::vector<formats::DeclaredInput> inputs) {
  return [=](const std::vector<ir::Type>& given, const Constants& constants, bool) {
    std::vector<ir::Type> types;
    std::vector<Outer> outer;
    std::map<int64_t, ir::Tensor> fixed;
    for (const formats::DeclaredInput& input : inputs) {
      const auto constant = constants.find(input.name);
      const auto position = std::ssize(types);
      types.push_back(constant == constants.end() ? given.at(outer.size())
                                                  : constant->second.type());
      if (types.back().element != input.element)
        fail("input '{}' is {}, not {}", input.name, input.type_str(), types.back().str());
      constant == constants.end() ? outer.push_back({input.name, types.back(), position})
                                  : void(fixed.emplace(position, constant->second));
    }
    for (const auto& [name, value] : constants) {
      if (std::ranges::count(inputs, name, &formats::DeclaredInput::name) == 0)
        fail("there is no argument '{}'", name);
    }
    return wrapped(formats::read_first_function(*source, resources, types).program.value(), outer,
                   fixed);
  };
}

using Rebinding = driver::Provenance::Rebinding;

Rebinding with_constants(const Model& model, const Bindings& bindings) {
  const std::vector<Model::Input>& inputs = model.inputs();
  std::map<int64_t, ir::Tensor> fixed;
  for (const auto& [key, array] : bindings.constants) {
    const auto k = static_cast<int64_t>(require_input(model, key));
    if (fixed.contains(k)) fail("'{}' is given twice", inputs[k].name);
    if (array.type() != inputs[k].type) {
      fail("the constant for argument {} ('{}') must be {}, not {}", k, inputs[k].name,
           inputs[k].type.str(), array.type().str());
    }
    fixed[k] = driver::snapshot(array);
  }
  ir::Ints open = ir::range(0, std::ssize(inputs));
  std::erase_if(open, [&](int64_t k) { return fixed.contains(k); });
  const auto apply = [fixed, open](const ir::Program& program) {
    std::vector<Outer> outer;
    for (const int64_t k : open)
      outer.push_back(
          {program.argument_names()[k], ir::declared_argument(program, static_cast<int>(k)), k});
    return wrapped(program, outer, fixed);
  };
  return {apply, open};
}

/// `bound` is `model` with some of its inputs fixed.
Rebinding with_ignored(const ir::Program& bound, const Model& model,
                       const std::map<size_t, Parameter>& ignored) {
  std::vector<Outer> outer;
  ir::Ints positions;
  for (ir::Value k = 0; outer.size() < bound.argument_count() + ignored.size();) {
    if (const auto found = ignored.find(outer.size()); found != ignored.end()) {
      outer.push_back(
          {found->second.name, driver::to_ir(found->second.type), positions.emplace_back(-1)});
      continue;
    }
    if (k == bound.argument_count()) fail("an ignored input is past the end of the list");
    const std::string& name = bound.argument_names()[k];
    const bool is_numbered = name == fmt::format("in{}", require_input(model, name));
    outer.push_back(
        {is_numbered ? "" : name, ir::declared_argument(bound, k), positions.emplace_back(k)});
    ++k;
  }
  return {[outer](const ir::Program& program) { return wrapped(program, outer, {}); }, positions};
}

Program rebound(const Program& program, Rebinding next) {
  ir::Body body = ir::make_body(Task::run([&] { return next.apply(program.ir()); }));
  if (program.provenance() == nullptr) return Program(std::move(body));
  driver::Provenance provenance = *program.provenance();
  if (const std::optional<Rebinding>& first = provenance.rebinding) {
    for (int64_t& position : next.arguments)
      position = position < 0 ? -1 : first->arguments[position];
    next.apply = [inner = first->apply, outer = next.apply](const ir::Program& p) {
      return outer(inner(p));
    };
  }
  provenance.rebinding = std::move(next);
  return Program(std::move(body), std::make_shared<driver::Provenance>(std::move(provenance)));
}

}  // namespace

struct Model::Contents {
  std::vector<Input> inputs;
  /// Either a program whose sizes are all fixed,
  std::optional<Program> mlir;
  bool has_entry = true;
  /// or what makes one for any.
  std::string name;
  std::vector<formats::DeclaredInput> declared;
  Reader read;
  std::optional<formats::OnnxModel> onnx;
  std::shared_ptr<const Source> text;

  explicit Contents(Program program) : mlir(std::move(program)) {
    for (const auto& [argument, type] : mlir->arguments()) inputs.push_back({argument, type});
  }

  Contents(std::string source_name, std::vector<formats::DeclaredInput> open, Reader reader)
      : name(std::move(source_name)), declared(std::move(open)), read(std::move(reader)) {
    for (const formats::DeclaredInput& input : declared) {
      Shape shape;
      for (const auto& dimension :
           input.dimensions.value_or(std::vector<formats::DeclaredSize>())) {
        shape.push_back(dimension.size.value_or(-1));
      }
      inputs.push_back({input.name, {input.element, shape}});
    }
  }

  static Contents of_mlir(const std::shared_ptr<const Source>& source,
                          const formats::Resources& resources) {
    formats::MlirFunction function = formats::read_first_function(*source, resources);
    if (!function.is_entry && (!function.program || !resources.empty()))
      formats::refuse_without_entry(*source, true);
    if (!function.program) {
      Contents contents(source->name(), function.inputs,
                        mlir_reader(source, resources, function.inputs));
      contents.text = source;
      return contents;
    }
    // Text that lacks its constants cannot be printed again.
    const auto provenance =
        resources.empty()
            ? std::make_shared<driver::Provenance>(driver::Provenance{source, function.name})
            : nullptr;
    Contents contents(Program(ir::make_body(std::move(*function.program)), provenance));
    contents.has_entry = function.is_entry;
    return contents;
  }

  static Contents of_onnx(const std::string& name, const formats::OnnxModel& model) {
    Contents contents(name, model.inputs(), std::bind_front(&formats::OnnxModel::build, model));
    contents.onnx = model;
    return contents;
  }

  static Contents parse(const Bytes& bytes, std::string name, const formats::ExternalData& data) {
    return Task::run([&] {
      if (name.ends_with(".onnx") || formats::looks_like_onnx(bytes.view()))
        return of_onnx(name, formats::OnnxModel::parse(bytes, name, data));
      const auto source =
          std::make_shared<const Source>(std::move(name), std::string(bytes.view()));
      bytes.page_out();
      return of_mlir(source, {});
    });
  }

  /// With further inputs at these positions, which nothing reads.
  Contents ignoring(const std::map<size_t, Parameter>& ignored) const {
    std::vector<formats::DeclaredInput> all = declared;
    for (const auto& [position, parameter] : ignored) {
      if (position > all.size()) fail("an ignored input is past the end of the list");
      std::vector<formats::DeclaredSize> shape;
      for (const int64_t size : parameter.type.shape)
        shape.push_back({size < 0 ? std::nullopt : std::optional(size)});
      all.insert(all.begin() + position, {parameter.name, parameter.type.element, shape});
    }
    ir::Ints positions;
    for (int64_t k = 0, own = 0; k < std::ssize(all); ++k) {
      positions.push_back(ignored.contains(k) ? -1 : own++);
      if (all[k].name.empty() || all[k].name == fmt::format("in{}", positions[k]))
        all[k].name = fmt::format("in{}", k);
    }
    return {
        name, all,
        [all, positions, own = declared, inner = read](
            const std::vector<ir::Type>& given, const Constants& constants, bool avoids_stages) {
          std::vector<Outer> outer;
          std::vector<ir::Type> types;
          Constants kept;
          for (size_t k = 0; k < all.size(); ++k) {
            const auto constant = constants.find(all[k].name);
            if (constant != constants.end() && positions[k] >= 0)
              kept.emplace(own[positions[k]].name, constant->second);
            if (constant != constants.end()) continue;
            outer.push_back(
                {all[k].name, given.at(outer.size()), positions[k] < 0 ? -1 : std::ssize(types)});
            if (positions[k] >= 0) types.push_back(outer.back().type);
          }
          return wrapped(inner(types, kept, avoids_stages), outer, {});
        }};
  }

  /// Puts the source's name before an Error.
  auto naming(const auto& action) const {
    try {
      return action();
    } catch (const LocatedError&) {
      throw;
    } catch (const Error& error) {
      throw LocatedError(fmt::format("{}: error: {}", name, error.what()));
    }
  }

  driver::InputSizes sizes(const Model& model, const Bindings& bindings) const {
    std::map<std::string, Shape> shapes, constants;
    for (const auto& [key, shape] : bindings.shapes) shapes[name_of(model, key)] = shape;
    for (const auto& [key, array] : bindings.constants) {
      if (!constants.emplace(name_of(model, key), array.type().shape).second)
        fail("'{}' is given twice", name_of(model, key));
    }
    return naming([&] { return driver::InputSizes(declared, shapes, constants, bindings.ranges); });
  }

  Program make(const Model& model, const Bindings& bindings,
               const driver::OpenArguments& open) const {
    Constants constants;
    for (const auto& [key, array] : bindings.constants)
      constants.emplace(name_of(model, key), driver::snapshot(array));
    return Program(ir::make_body(Task::run([&] {
      return ir::read_with_open_sizes(
          open.dimensions, open.conditions, open.call, [&](const ir::Affines& sizes) {
            return read(naming([&] { return open.at(sizes); }), constants, !open.call);
          });
    })));
  }
};

namespace {

Program with_donated(const Program& program, const Model& model, const Bindings& bindings) {
  std::vector<int> positions;
  for (const ArgumentKey& key : bindings.donated) {
    const size_t input = require_input(model, key);
    const auto is_before = [&](const auto& constant) {
      return model.find_input(constant.first).value_or(input + 1) < input;
    };
    const auto is_it = [&](const auto& constant) {
      return model.find_input(constant.first) == input;
    };
    if (std::ranges::any_of(bindings.constants, is_it))
      fail("'{}' is a constant, and cannot be donated", model.inputs()[input].name);
    positions.push_back(
        static_cast<int>(input - std::ranges::count_if(bindings.constants, is_before)));
  }
  if (positions.empty()) return program;
  if (program.ir().boundary().sequel)
    fail("a model whose sizes depend on the data cannot be given arguments to overwrite");
  return program.donating(positions);
}

}  // namespace

Model::Model(Contents contents) : contents_(std::make_shared<Contents>(std::move(contents))) {}

Model::Model(formats::Reading reading)
    : Model(Contents(reading.name, reading.inputs,
                     [read = std::move(reading.read)](const std::vector<ir::Type>& types,
                                                      const Constants& constants, bool) {
                       if (!constants.empty()) fail("this model takes no constants");
                       return read(types);
                     })) {}

Model Model::read(const std::filesystem::path& path) {
  return Model(Contents::parse(Bytes::read(path), path.string(), formats::data_beside(path)));
}

Model Model::parse(std::string bytes, std::string name) {
  return Model(Contents::parse(std::move(bytes), std::move(name), {}));
}

Model Model::parse(std::string bytes, std::string name, const std::filesystem::path& folder) {
  return Model(Contents::parse(std::move(bytes), std::move(name), formats::data_below(folder)));
}

Model Model::parse(const Files& files, std::string name) {
  const auto file = [&](const std::string& location) {
    const auto found = files.find(location);
    if (found == files.end()) fail("the file '{}' is not among those given", location);
    return std::string(found->second);
  };
  return Model(Contents::parse(file(""), std::move(name), file));
}

Model Model::parse_with_resources(std::string text, const std::map<std::string, Array>& resources) {
  formats::Resources given;
  for (const auto& [name, array] : resources) given[name] = driver::snapshot(array);
  const auto source = std::make_shared<const Source>("<input>", std::move(text));
  return Model(Task::run([&] { return Contents::of_mlir(source, given); }));
}

Model::Files Model::files() const {
  if (contents_->onnx) return contents_->onnx->files();
  return contents_->text ? Files{{"", contents_->text->text()}} : Files();
}

Model Model::with_signature(const std::map<ArgumentKey, Array>& constants,
                            const std::map<size_t, Parameter>& ignored) const {
  if (!contents_->mlir) {
    if (!constants.empty()) fail("a model with open sizes takes its constants when it is bound");
    return Model(contents_->ignoring(ignored));
  }
  const Program bound = bind({.constants = constants});
  return Model(Contents(rebound(bound, with_ignored(bound.ir(), *this, ignored))));
}

std::vector<std::string> Model::defaulted_inputs() const {
  return contents_->onnx ? contents_->onnx->defaulted_inputs() : std::vector<std::string>();
}

const std::vector<Model::Input>& Model::inputs() const { return contents_->inputs; }

std::optional<size_t> Model::find_input(const ArgumentKey& key) const {
  const auto* name = std::get_if<std::string>(&key);
  for (size_t k = 0; name && k < inputs().size(); ++k) {
    if (inputs()[k].name == *name) return k;
  }
  for (size_t k = 0; k < inputs().size(); ++k) {
    if (name ? *name == fmt::format("in{}", k) : std::get<int>(key) == k) return k;
  }
  return std::nullopt;
}

Model Model::overriding(const std::vector<std::string>& names) const {
  if (!contents_->onnx) fail("only the inputs of an ONNX model have defaults");
  return Model(Contents::of_onnx(
      contents_->name, contents_->naming([&] { return contents_->onnx->overriding(names); })));
}

ModelMetadata Model::metadata() const {
  return contents_->onnx ? contents_->onnx->metadata() : ModelMetadata();
}

std::optional<Program> Model::bind_if_settled(const Bindings& bindings) const {
  if (contents_->mlir) return bind(bindings);
  const driver::InputSizes sizes = contents_->sizes(*this, bindings);
  if (!sizes.is_settled()) return std::nullopt;
  const Program program = contents_->make(*this, bindings, sizes.arguments());
  if (program.ir().boundary().sequel) return std::nullopt;
  return with_donated(program, *this, bindings);
}

Program Model::bind_for_call(const Bindings& bindings, const std::vector<Shape>& shapes) const {
  if (contents_->mlir) return bind(bindings);
  const driver::InputSizes sizes = contents_->sizes(*this, bindings);
  const driver::OpenArguments open = contents_->naming([&] { return sizes.arguments_for(shapes); });
  return with_donated(contents_->make(*this, bindings, open), *this, bindings);
}

Program Model::bind_module(const Bindings& bindings) const {
  const bool binds_nothing = bindings.constants.empty() && bindings.shapes.empty() &&
                             bindings.ranges.empty() && bindings.donated.empty();
  return contents_->mlir && binds_nothing ? *contents_->mlir : bind(bindings);
}

Program Model::bind(const Bindings& bindings) const {
  if (!contents_->has_entry)
    formats::refuse_without_entry(*contents_->mlir->provenance()->source, true);
  if (!contents_->mlir) {
    const driver::InputSizes sizes = contents_->sizes(*this, bindings);
    const driver::OpenArguments open = contents_->naming([&] { return sizes.arguments(); });
    const Program program = contents_->make(*this, bindings, open);
    if (const auto& sequel = program.ir().boundary().sequel)
      contents_->naming([&] { fail("{}", sequel->reason); });
    return with_donated(program, *this, bindings);
  }
  if (!bindings.ranges.empty())
    fail("'{}' is not a dimension: all sizes of the program are fixed",
         bindings.ranges.begin()->first);
  for (const auto& [key, shape] : bindings.shapes) {
    const Input& input = inputs()[require_input(*this, key)];
    if (shape != input.type.shape) {
      fail("argument '{}' is {}, and cannot take the shape {}", input.name, input.type.str(),
           ir::str(shape));
    }
  }
  const Program& whole = *contents_->mlir;
  return with_donated(
      bindings.constants.empty() ? whole : rebound(whole, with_constants(*this, bindings)), *this,
      bindings);
}

}  // namespace isoform
