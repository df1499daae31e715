#include "verify/plan/footprint.h"

#include <algorithm>
#include <numeric>

#include "ir/affine/integers.h"
#include "ir/affine/simplify.h"
#include "verify/plan/objection.h"

namespace isoform::verify {
namespace {

using ir::Affine;
using ir::AffineAtom;
using ir::floor_quotient;
using Lattice = Footprint::Lattice;

/// A compound atom whose operands are linear.
const AffineAtom* innermost_atom(const Affine& e) {
  for (const ir::AffineTerm& term : e.terms()) {
    if (term.atom->kind == AffineAtom::Kind::Dim) continue;
    for (const Affine* operand : {&term.atom->lhs, &term.atom->rhs}) {
      if (const AffineAtom* inner = innermost_atom(*operand)) return inner;
    }
    return term.atom.get();
  }
  return nullptr;
}

class Linearizer {
 public:
  void add(Piece piece) {
    budget_.spend();
    if (ir::product(piece.shape) <= 0) return;
    piece.values = ir::simplify(piece.values, ir::bounds_of(piece.shape));
    for (const Affine& value : piece.values) {
      if (const AffineAtom* atom = innermost_atom(value)) return take_apart(piece, *atom);
    }
    pieces_.push_back(std::move(piece));
  }

  std::vector<Piece> pieces() && { return std::move(pieces_); }

 private:
  void take_apart(const Piece& piece, const AffineAtom& atom) {
    using enum AffineAtom::Kind;
    if (atom.kind == Min || atom.kind == Max) return cut_at_sign(piece, atom.lhs - atom.rhs);
    if ((atom.kind != FloorDiv && atom.kind != Mod) || !atom.rhs.is_constant()) {
      give_up("an index is not affine");
    }
    const int64_t divisor = atom.rhs.constant();
    for (const auto& [dim, coefficient] : atom.lhs.terms()) {
      const int64_t period = divisor / std::gcd(divisor, coefficient);
      if (period > 1 && period < size_of(piece, *dim)) return split(piece, dim->index, period);
    }
    const int64_t last = ir::range_of(atom.lhs, ir::bounds_of(piece.shape)).high;
    cut_at_sign(piece, atom.lhs - floor_quotient(last, divisor) * divisor);
  }

  static int64_t size_of(const Piece& piece, const AffineAtom& dim) {
    demand(dim.index < std::ssize(piece.shape), "an index uses a loop that it is not in");
    return piece.shape[dim.index];
  }

  /// Cuts the loop that moves `value` most, where that starts or stops being negative.
  void cut_at_sign(const Piece& piece, const Affine& value) {
    const auto reach = [&](const ir::AffineTerm& term) {
      return std::abs(term.coefficient) * (size_of(piece, *term.atom) - 1);
    };
    const ir::AffineTerm term = std::ranges::max(value.terms(), {}, reach);
    if (term.coefficient < 0) return cut_at_sign(piece, -value - 1);
    const int64_t size = size_of(piece, *term.atom);
    const auto [low, high] =
        ir::range_of(value - Affine::of_terms({term}, 0), ir::bounds_of(piece.shape));
    for (const int64_t point : {-floor_quotient(low, term.coefficient),
                                -floor_quotient(high, term.coefficient), size / 2}) {
      if (point > 0 && point < size) return cut(piece, term.atom->index, point);
    }
  }

  void cut(const Piece& piece, int loop, int64_t point) {
    Piece before = piece, after = piece;
    before.shape[loop] = point;
    after.shape[loop] -= point;
    add(std::move(before));
    add(moved(std::move(after), loop, Affine::dim(loop) + point));
  }

  void split(Piece piece, int loop, int64_t period) {
    const int64_t size = piece.shape[loop];
    if (size % period != 0) return cut(piece, loop, size / period * period);
    const Affine inner = Affine::dim(static_cast<int>(piece.shape.size()));
    piece.shape[loop] /= period;
    piece.shape.push_back(period);
    add(moved(std::move(piece), loop, Affine::dim(loop) * period + inner));
  }

  static Piece moved(Piece piece, int loop, const Affine& to) {
    const ir::Affines dims = ir::join(ir::dims(loop), {to});
    for (Affine& value : piece.values) value = value.substitute(dims);
    return piece;
  }

  Budget budget_{20'000};
  std::vector<Piece> pieces_;
};

Lattice lattice_of(const Affine& position, const ir::Ints& shape) {
  Lattice lattice{position.offset(), {{1, 1}}};
  std::vector<Lattice::Loop> loops;
  for (const auto& [dim, stride] : position.terms()) {
    demand(dim->index < std::ssize(shape), "an index uses a loop that it is not in");
    loops.push_back({shape[dim->index], std::abs(stride)});
    lattice.first += std::min<int64_t>(stride, 0) * (shape[dim->index] - 1);
  }
  std::ranges::sort(loops, {}, &Lattice::Loop::stride);
  for (const auto& [size, stride] : loops) {
    Lattice::Loop& inner = lattice.loops.back();
    if (stride % inner.stride == 0 && stride <= inner.size * inner.stride) {
      inner.size += (size - 1) * (stride / inner.stride);
    } else {
      lattice.loops.push_back({size, stride});
    }
  }
  return lattice;
}

int64_t last_of(const Lattice& lattice) {
  int64_t last = lattice.first;
  for (const auto& [size, stride] : lattice.loops) last += (size - 1) * stride;
  return last;
}

/// A loop whose rounds interleave is taken round by round.
void add_nested(Lattice lattice, std::vector<Lattice>& lattices, Budget& budget) {
  budget.spend();
  int64_t span = 0;
  for (auto loop = lattice.loops.begin(); loop != lattice.loops.end(); ++loop) {
    const auto [size, stride] = *loop;
    if (stride <= span) {
      lattice.loops.erase(loop);
      for (int64_t k = 0; k < size; ++k, lattice.first += stride)
        add_nested(lattice, lattices, budget);
      return;
    }
    span += (size - 1) * stride;
  }
  lattices.push_back(std::move(lattice));
}

/// Up to here, a step of its outermost loop leads from each of its positions to another.
int64_t end_of(const Lattice& lattice) {
  return lattice.first + lattice.loops.back().size * lattice.loops.back().stride;
}

int64_t gap_in(const std::vector<Lattice>& lattices, int64_t begin, int64_t end, Budget& budget);

/// For a stretch in which no lattice begins or ends. There they repeat, so one period tells all.
int64_t gap_in_stretch(const std::vector<const Lattice*>& lattices, int64_t begin, int64_t end,
                       Budget& budget) {
  if (lattices.empty()) return begin;
  int64_t period = 1, widest = 1;
  for (const Lattice* lattice : lattices) {
    if (lattice->loops.size() == 1) return end;
    const int64_t stride = lattice->loops.back().stride;
    widest = std::max(widest, stride);
    const int64_t more = stride / std::gcd(period, stride);
    period = more > (end - begin) / period ? end - begin : period * more;
  }
  const int64_t window_end = std::min(end, begin + period);
  std::vector<Lattice> rows;
  for (const Lattice* lattice : lattices) {
    const auto [size, stride] = lattice->loops.back();
    if (stride != widest) {
      rows.push_back(*lattice);
      continue;
    }
    Lattice row = *lattice;
    row.loops.pop_back();
    const int64_t skipped = std::max<int64_t>(floor_quotient(begin - last_of(row), stride), 0);
    for (row.first += skipped * stride; row.first < window_end; row.first += stride) {
      budget.spend();
      rows.push_back(row);
    }
  }
  const int64_t gap = gap_in(rows, begin, window_end, budget);
  return gap < window_end ? gap : end;
}

int64_t gap_in(const std::vector<Lattice>& lattices, int64_t begin, int64_t end, Budget& budget) {
  while (begin < end) {
    budget.spend(std::ssize(lattices));
    int64_t next = end;
    std::vector<const Lattice*> present;
    for (const Lattice& lattice : lattices) {
      if (end_of(lattice) <= begin) continue;
      if (lattice.first <= begin) present.push_back(&lattice);
      next = std::min(next, lattice.first <= begin ? end_of(lattice) : lattice.first);
    }
    if (const int64_t gap = gap_in_stretch(present, begin, next, budget); gap < next) return gap;
    begin = next;
  }
  return end;
}

}  // namespace

std::vector<Piece> linear_pieces(const Piece& whole) {
  Linearizer linearizer;
  linearizer.add(whole);
  return std::move(linearizer).pieces();
}

void Footprint::add(const Affine& position, const ir::Ints& shape) {
  Budget budget(20'000);
  for (const Piece& piece : linear_pieces({shape, {position}})) {
    add_nested(lattice_of(piece.values[0], piece.shape), lattices_, budget);
    visits_ += ir::product(piece.shape);
  }
}

bool Footprint::lies_within(int64_t count) const {
  return std::ranges::all_of(lattices_, [&](const Lattice& lattice) {
    return lattice.first >= 0 && last_of(lattice) < count;
  });
}

int64_t Footprint::first_gap(int64_t count) const {
  Budget budget(200'000'000);
  return gap_in(lattices_, 0, count, budget);
}

}  // namespace isoform::verify
