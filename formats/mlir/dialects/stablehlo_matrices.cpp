// Factorizations and solves: StableHLO's own, and the calls of LAPACK that JAX lowers them to.

#include <cmath>

#include "formats/linear_algebra.h"
#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/dialects/stablehlo.h"

namespace isoform::formats::mlir {
namespace {

namespace algebra = linear_algebra;
using algebra::Arrays;

Complex widened_operand(const Site& s, size_t k) {
  return s.complex(k).map([](Term part) { return part.widened(); });
}

/// A matrix that has no factor gives NaN.
Results read_cholesky(Site& s) {
  s.require_operands(1);
  const bool is_lower = s.number_or({"lower"}, 0) != 0;
  const Arrays results = algebra::cholesky(widened_operand(s, 0), is_lower);
  const Term a = results[0].real, row = a.iota(a.extents(), a.axis(-2)),
             column = a.iota(a.extents(), a.axis(-1));
  const Term fails = (results[1].real != 0).spread(a, a.axes({-2, -1}));
  const Complex factor = results[0].map([&](Term part) {
    return select(is_lower ? row >= column : row <= column, select(fails, NAN, part), 0);
  });
  return s.in.bind(factor.to(s.complex(0).real.element()));
}

Results read_triangular_solve(Site& s) {
  s.require_operands(2);
  const algebra::Triangle triangle{
      s.number({"left_side"}) != 0, s.number({"lower"}) != 0, s.number({"unit_diagonal"}) != 0,
      "NTC"[s.choice(s.attr({"transpose_a"}), {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"})]};
  return s.in.bind(algebra::solve_triangular(widened_operand(s, 0), widened_operand(s, 1), triangle)
                       .to(s.complex(1).real.element()));
}

/// A call of a routine, with its settings.
class LapackSite {
 public:
  explicit LapackSite(Site& s) : s_(s) {
    s.find({"output_operand_aliases"});
    const size_t shapes = s.optional_ints(s.find({"indices_of_shape_operands"})).size();
    operands_ = s.op.operands.size() - std::min(shapes, s.op.operands.size());
    const Attr* config = s.find({"mhlo.backend_config"});
    if (config == nullptr) config = s.find({"backend_config"});
    if (config != nullptr) settings_ = s.in.fields(*config);
  }

  Arrays read(std::string_view family) const {
    if (family == "potrf") return algebra::cholesky(only(), is_lower());
    if (family == "getrf") return algebra::lu(only());
    if (family == "geqrf") return algebra::qr(only());
    if (family == "geqp3") return algebra::pivoted_qr(operand(0, 2), operand(1, 2).real);
    if (family == "orgqr" || family == "ungqr")
      return {algebra::reflections_as_matrix(operand(0, 2), operand(1, 2))};
    if (family == "ormqr" || family == "unmqr")
      return {algebra::apply_reflections(operand(0, 3), operand(1, 3), operand(2, 3),
                                         number("left") != 0, number("transpose") != 0)};
    if (family == "syevd" || family == "heevd")
      return algebra::symmetric_eigen(only(), is_lower(), letter("mode", "VN") == 'V');
    if (family == "sytrd" || family == "hetrd") return algebra::tridiagonal(only(), is_lower());
    if (family == "gehrd") return algebra::hessenberg(only(), number("low"), number("high"));
    if (family == "trsm") return solve_triangular();
    if (family == "gtsv") return solve_tridiagonal();
    if (family == "gesdd" || family == "gesvd") return singular_values(family == "gesdd");
    if (family == "geev") return eigen();
    if (family == "gees") return schur();
    return {};
  }

 private:
  Complex operand(size_t k, size_t count) const {
    if (operands_ != count) fail("this routine takes {} operands, not {}", count, operands_);
    return s_.complex(k);
  }
  Complex only() const { return operand(0, 1); }

  int64_t number(std::string_view key) const {
    if (const Attr* setting = find(settings_, {key})) return s_.number(*setting);
    fail("this routine needs '{}' in its backend_config", key);
  }

  char letter(std::string_view key, std::string_view choices) const {
    const int64_t code = number(key);
    if (std::ranges::count(choices, code) == 0)
      fail("'{}' is {}, but must be the code of one of the letters {}", key, code, choices);
    return static_cast<char>(code);
  }
  bool is_lower() const { return letter("uplo", "LU") == 'L'; }

  Arrays solve_triangular() const {
    return {algebra::solve_triangular(operand(0, 2), operand(1, 2),
                                      {letter("side", "LR") == 'L', is_lower(),
                                       letter("diag", "UN") == 'U', letter("trans_x", "NTC")})};
  }

  // What a routine only overwrites is a result too, of which nothing is promised.

  Arrays solve_tridiagonal() const {
    const Arrays diagonals{operand(0, 4), operand(1, 4), operand(2, 4)};
    return ir::join(diagonals, algebra::solve_tridiagonal(diagonals[0], diagonals[1], diagonals[2],
                                                          operand(3, 4)));
  }

  Arrays singular_values(bool divides_and_conquers) const {
    const char job = letter("mode", "ASN");
    Arrays results =
        ir::join({only()}, algebra::singular_values(only(), job, divides_and_conquers));
    for (size_t k = 2; job == 'N' && k < std::min<size_t>(4, s_.op.types.results.size()); ++k) {
      const Ints& declared = s_.op.types.results[k].type.shape;
      Affines shape = results[k].real.extents();
      for (size_t axis = shape.size() - 2; axis < std::min(shape.size(), declared.size()); ++axis) {
        if (declared[axis] != kDynamic) shape[axis] = declared[axis];
      }
      results[k] = results[k].map([&](Term part) { return part.scalar(0).broadcast_to(shape); });
    }
    return results;
  }

  /// A real routine gives the parts of its eigenvalues one by one.
  Arrays as_given(const Complex& values) const {
    return only().imaginary ? Arrays{values} : Arrays{{values.real}, {values.imaginary_or_zero()}};
  }

  Arrays eigen() const {
    const Arrays r = algebra::eigen(only(), letter("compute_left", "VN") == 'V',
                                    letter("compute_right", "VN") == 'V');
    return ir::join(as_given(r[0]), {r[1], r[2], r[3]});
  }

  Arrays schur() const {
    letter("sort", "N");
    const Arrays r = algebra::schur(only(), letter("mode", "VN") == 'V');
    return ir::join(ir::join({r[0], r[1]}, as_given(r[2])), {{r[3].real.like(0.0)}, r[3]});
  }

  Site& s_;
  size_t operands_;
  std::span<const Attr> settings_;
};

}  // namespace

Bindings read_lapack_call(Site& s, std::string_view target) {
  constexpr std::string_view kPrefix = "lapack_", kSuffix = "_ffi";
  const size_t first = kPrefix.size() + 1;  // After the letter of its type.
  if (!target.starts_with(kPrefix) || !target.ends_with(kSuffix) ||
      target.size() <= first + kSuffix.size())
    return {};
  Bindings results;
  for (const Complex& result :
       LapackSite(s).read(target.substr(first, target.size() - first - kSuffix.size())))
    results.push_back(s.in.bind(result));
  return results;
}

void add_stablehlo_matrix_readers(OpReaders& readers) {
  readers.push_back({"stablehlo.cholesky", read_cholesky});
  readers.push_back({"stablehlo.triangular_solve", read_triangular_solve});
}

}  // namespace isoform::formats::mlir
