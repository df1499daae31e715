// Ops on complex numbers. Most are read as the real op, once for each part.

#include "formats/fourier.h"
#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/dialects/stablehlo.h"
#include "formats/mlir/syntax/literal.h"
#include "ir/compose.h"

namespace isoform::formats::mlir {
namespace {

bool is_among(std::string_view name, std::string_view names) {
  return fmt::format(" {} ", names).find(fmt::format(" {} ", name)) != std::string::npos;
}

std::string_view without_dialect(std::string_view name) { return name.substr(name.find('.') + 1); }

/// These take complex operands as they come.
constexpr std::string_view kAware =
    "call case cholesky complex composite custom_call fft get_tuple_element if "
    "optimization_barrier "
    "reshard sharding_constraint triangular_solve tuple while";
constexpr std::string_view kLinear =
    "broadcast broadcast_in_dim concatenate dynamic_broadcast_in_dim dynamic_gather dynamic_pad "
    "dynamic_reshape dynamic_slice dynamic_update_slice gather pad real_dynamic_slice reshape "
    "reverse select slice transpose";
constexpr std::string_view kBilinear = "convolution dot dot_general dynamic_conv";
/// These work on several real arrays at once.
constexpr std::string_view kJoint = "reduce reduce_window scatter sort";

class ComplexSite {
 public:
  ComplexSite(Site& s, const OpReader& reader)
      : s_(s), reader_(reader), name_(without_dialect(s.op.name)) {}

  Results read() const {
    if (is_among(name_, kAware)) return reader_.read(s_);
    if (is_among(name_, kJoint)) return read_jointly();
    if (name_ == "abs") return abs(only());
    if (name_ == "real") return only().real;
    if (name_ == "imag") return only().imaginary_or_zero();
    if (name_ == "get_dimension_size") return on_part(0);
    if (name_ == "compare") return read_comparison();
    return s_.in.bind(number());
  }

 private:
  Complex only() const {
    s_.require_operands(1);
    return s_.complex(0);
  }

  std::pair<Complex, Complex> both() const {
    s_.require_operands(2);
    const Complex x = s_.complex(0), y = s_.complex(1);
    if (x.real.type() != y.real.type() || !x.imaginary || !y.imaginary)
      fail("the operands of {} need one type", s_.op.name);
    return {x, y};
  }

  /// What the real op gives on these operands.
  Values on(const Bindings& operands) const {
    Site real{s_.in, s_.op, s_.b, &operands};
    return s_.in.flatten(reader_.read(real).bindings(s_.in));
  }

  Term on_part(size_t part) const {
    Bindings operands = s_.bindings();
    for (Binding& operand : operands) {
      if (operand.kind == Binding::Kind::Complex) operand = Binding(operand.members[part]);
    }
    return {s_.b, on(operands).at(0)};
  }

  Complex number() const {
    if (is_among(name_, kLinear)) return {on_part(0), on_part(1)};
    if (is_among(name_, kBilinear)) return read_product();
    if (name_ == "constant") return read_constant();
    if (name_ == "iota" || name_ == "dynamic_iota") return {on_part(0), on_part(0).like(0.0)};
    if (name_ == "convert") {
      const Term real = on_part(0);
      if (!s_.result_syntax().is_complex) return {real};
      return {real, only().imaginary ? on_part(1) : real.like(0.0)};
    }
    if (name_ == "bitcast_convert") {
      const Term bits = (only().imaginary ? only().pairs() : only().real).as(s_.result_element());
      if (s_.result_syntax().is_complex && bits.size(-1) != 2)
        fail("{} does not hold pairs", bits.type().str());
      return s_.result_syntax().is_complex ? Complex::of_pairs(bits) : Complex{bits};
    }
    if (const auto function = unary_complex_function(name_);
        function != nullptr && only().imaginary)
      return function(only());
    if (const auto function = binary_complex_function(name_)) return std::apply(function, both());
    fail("{} is not supported on complex numbers", s_.op.name);
  }

  Complex read_constant() const {
    s_.require_operands(0);
    const Attr& value = s_.positional(0, {"value"});
    const ir::Tensor& pairs = s_.in.elements(value);
    if (!value.type->is_complex) fail("this constant is not complex");
    const Ints& shape = pairs.type().shape;
    const auto part = [&](int64_t k) {
      ir::Tensor one({pairs.type().element, {shape.begin(), shape.end() - 1}});
      for (int64_t at = 0, count = one.type().count(); at < count; ++at)
        one.set(at, pairs.at(2 * at + k));
      return Term(s_.b, s_.b.constant(one)).broadcast_to(value.type->type.shape);
    };
    return {part(0), part(1)};
  }

  Complex read_product() const {
    Bindings operands = s_.bindings();
    const Complex result = product(s_.complex(0), s_.complex(1), [&](Term x, Term y) {
      operands[0] = s_.in.bind(x.value());
      operands[1] = s_.in.bind(y.value());
      return x.sibling(on(operands)[0]);
    });
    return {result.real, result.imaginary_or_zero()};
  }

  Term read_comparison() const {
    const auto [x, y] = both();
    return select(x.real == y.real, compare(s_, x.imaginary_or_zero(), y.imaginary_or_zero()),
                  compare(s_, x.real, y.real));
  }

  Results read_jointly() const {
    const Bindings operands = s_.bindings();
    const Attr* applied = s_.find({"applies"});
    const Values results =
        applied != nullptr ? reduce_by(*applied) : on(s_.in.bind(s_.in.flatten(operands)));
    Bindings model;
    for (size_t k = 0, parts = 0; parts < results.size(); ++k) {
      model.push_back(operands.at(k));
      parts += s_.in.flatten({operands[k]}).size();
    }
    if (s_.in.flatten(model).size() != results.size())
      fail("the operands of {} do not go together", s_.op.name);
    return s_.in.regroup(results, model);
  }

  Values reduce_by(const Attr& applied) const {
    s_.require_operands(2);
    const auto function = binary_complex_function(without_dialect(applied.text));
    const Values parts = s_.in.flatten(s_.bindings());
    if (function == nullptr || parts.size() != 4)
      s_.in.source().fail(applied.at, "expected a binary op on complex numbers");
    ir::Builder body;
    const auto part = [&] { return Term(body, body.argument({s_.b.element(parts[2]), {}})); };
    const Complex total{part(), part()}, next{part(), part()}, combined = function(total, next);
    Ints axes = s_.ints({"dimensions"});
    s_.check_axes(axes, s_.b.rank(parts[0]), "dimensions");
    std::ranges::sort(axes);
    return ir::reduce_with(
        s_.b, {parts[0], parts[1]}, {parts[2], parts[3]}, axes,
        ir::make_body(body.finish(values_of({combined.real, combined.imaginary_or_zero()}))));
  }

  Site& s_;
  const OpReader& reader_;
  std::string_view name_;
};

Results read_complex(Site& s) {
  const auto [real, imaginary] = s.operands_alike();
  return s.in.bind(Complex{real, imaginary});
}

Results read_fft(Site& s) {
  enum Kind { kForward, kInverse, kOfReals, kToReals };
  s.require_operands(1);
  const size_t kind = s.choice(s.attr({"type", "fft_type"}), {"FFT", "IFFT", "RFFT", "IRFFT"});
  const Ints lengths = s.ints({"length", "fft_length"});
  Complex x = s.complex(0);
  const int64_t rank = x.real.rank(), first = rank - std::ssize(lengths);
  Ints given = lengths;
  if (kind == kToReals && !given.empty())
    given.back() = given.back() == 0 ? 0 : given.back() / 2 + 1;
  if (lengths.empty() || first < 0 || x.real.sizes(first, rank) != given ||
      x.imaginary.has_value() == (kind == kOfReals) ||
      (x.real.element() != ElementType::F32 && x.real.element() != ElementType::F64))
    fail("this transform of length {} does not fit {}", ir::str(lengths), x.real.type().str());

  if (kind == kOfReals) x = lengths.back() == 0 ? x : real_fourier(x.real);
  for (int64_t axis = first; axis < (kind >= kOfReals ? rank - 1 : rank); ++axis)
    x = kind == kInverse || kind == kToReals ? inverse_fourier(x, axis) : fourier(x, axis);
  if (kind == kToReals)
    return lengths.back() == 0 ? x.real : inverse_real_fourier(x, lengths.back());
  return s.in.bind(Complex{x.real, x.imaginary_or_zero()});
}

}  // namespace

bool is_on_complex_numbers(const Site& s) {
  const auto is_complex = [&](const Token& name) {
    return s.in.lookup(name.text, name.at).kind == Binding::Kind::Complex;
  };
  const auto has_complex_type = [](const Attr& value) {
    return value.type != nullptr && value.type->is_complex;
  };
  return std::ranges::any_of(s.op.positional, has_complex_type) ||
         std::ranges::any_of(s.op.operands, is_complex) ||
         std::ranges::any_of(s.op.types.inputs, &TypeSyntax::is_complex) ||
         std::ranges::any_of(s.op.types.results, &TypeSyntax::is_complex);
}

Results read_on_complex_numbers(Site& s, const OpReader& reader) {
  if (!is_among(s.op.name.substr(0, s.op.name.find('.')), "chlo func sdy stablehlo"))
    fail("{} is not supported on complex numbers: only StableHLO is", s.op.name);
  return ComplexSite(s, reader).read();
}

void add_stablehlo_complex_readers(OpReaders& readers) {
  readers.push_back({"stablehlo.complex", read_complex});
  readers.push_back({"stablehlo.fft", read_fft});
}

}  // namespace isoform::formats::mlir
