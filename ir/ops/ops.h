#pragma once

// The ops, as name(operands; attributes). They mean what StableHLO's do, except where noted.

#include "ir/ops/op.h"

namespace isoform::ir {

// Leaves.
extern const OpDef kArgument;  ///< argument(; index, shape, type)
extern const OpDef kConstant;  ///< constant(; value). Has no element definition.
extern const OpDef kIota;      ///< iota(; axis, shape, type)
/// size(; value, type): a scalar that follows from the open sizes. `value` is a list of one amount.
extern const OpDef kSize;

// Elementwise. Operands never broadcast.
/// The op named after a ScalarOp, such as add(x, y) or select(p, x, y). Not for comparisons,
/// Convert, Bitcast and Fma.
const OpDef& elementwise(ScalarOp op);
extern const OpDef kCompare;         ///< compare(x, y; direction)
extern const OpDef kConvert;         ///< convert(x; type)
extern const OpDef kBitcastConvert;  ///< bitcast_convert(x; type), between types of one width.
extern const OpDef kClamp;           ///< clamp(low, x, high) = minimum(maximum(x, low), high)

// Data movement.
extern const OpDef kTranspose;  ///< transpose(x; perm)
extern const OpDef kReshape;    ///< reshape(x; shape)
/// broadcast_in_dim(x; shape, dims): axis k of x is axis dims[k] of the result, with the same size.
/// Builder::broadcast first drops the axes of size 1 that StableHLO would stretch.
extern const OpDef kBroadcastInDim;
extern const OpDef kSlice;        ///< slice(x; start, limit, stride)
extern const OpDef kPad;          ///< pad(x, value; low, high, interior)
extern const OpDef kReverse;      ///< reverse(x; axes)
extern const OpDef kConcatenate;  ///< concatenate(xs...; axis)
/// update_slice(x, update; start): a dynamic_update_slice whose start is known, and in range.
extern const OpDef kUpdateSlice;
/// diagonal(x; kept, dropped): the elements that have one index along two axes of one size.
extern const OpDef kDiagonal;
/// pack(x, value; pos, tiles, outer): tile counts in the order `outer` (a full permutation), then
/// tiles in the order `pos`. Partial tiles are filled with the scalar `value`.
extern const OpDef kPack;
extern const OpDef kUnpack;   ///< unpack(x; pos, tiles, outer, shape)
extern const OpDef kReindex;  ///< reindex(x; shape, map): element i is x[map(i)].

// Indexing by data. Every index is clamped into range.
extern const OpDef kDynamicSlice;        ///< dynamic_slice(x, starts...; sizes)
extern const OpDef kDynamicUpdateSlice;  ///< dynamic_update_slice(x, update, starts...)
/// gather(x, indices; axis): NumPy's take. The axes of `indices` replace `axis`.
extern const OpDef kGather;
/// segment_sum(updates, indices; shape, type): row i is the sum of the rows of `updates` whose i64
/// index is i. It is a scatter into zeros that rules can see, and keeps its sums in `type`.
extern const OpDef kSegmentSum;

// Reductions. f16 and bf16 sums are kept in f32.
extern const OpDef kReduce;  ///< reduce(x, initial; axes, combiner), with `axes` ascending.
/// reduce_window(x, initial; window, stride, low, high, x_dilation, window_dilation, combiner)
extern const OpDef kReduceWindow;
/// dot(a, b; a_labels, b_labels, type): a label for each axis of each operand. Label k >= 0 is axis
/// k of the result. Negative labels are summed over and occur in both operands; canonically they
/// are -1, -2, ... in the order of `a_labels`. No label repeats within an operand.
extern const OpDef kDot;
/// block_dot(a, b, p, q, u, v): a is [rows..., block, term] and b is [column, block, term]. The
/// others lack the terms. Element (i, j) is the sum over the blocks of (a[i] . b[j] - u[i] v[j])
/// p[i] q[j].
extern const OpDef kBlockDot;
/// convolution(x, w; stride, low, high, x_dilation, w_dilation, groups, type): x is [batch,
/// space..., feature], w is [space..., in / groups, out], and the result is laid out like x. Other
/// layouts are transposes, for rules to cancel. `groups` is a list of one amount.
extern const OpDef kConvolution;

// Opaque ops. Their bodies are closed programs; those of fold, sort and scatter are over scalars.
extern const OpDef kResult;  ///< result(opaque; index, shape, type)
/// fold(xs..., initials...; axes, body): a reduction of several inputs, in row-major order.
/// body(accumulators..., elements...) gives the new accumulators.
extern const OpDef kFold;
/// sort(xs...; axis, body), stable. body(a0, b0, a1, b1, ...) says whether a goes before b.
extern const OpDef kSort;
/// scatter(xs..., indices, updates...; body): xs are [n, rest...], indices i64[m] and updates
/// [m, rest...]. For each j in order, row indices[j] becomes body(old..., updates[j]...). An index
/// outside [0, n) is skipped.
extern const OpDef kScatter;
extern const OpDef kWhile;  ///< while(xs...; {condition, body})
/// case(index, xs...; branches): each branch takes xs. An index out of range takes the last.
extern const OpDef kCase;
/// fallback(holds, value, xs...; body): `value` if the i1 scalar `holds` is true, and otherwise
/// body(xs...). The body is expected never to run, and is left as it is written.
extern const OpDef kFallback;
/// optimization_barrier(xs...): its operands. Nothing is rewritten, fused or shared across it.
extern const OpDef kBarrier;
/// verbatim(xs...; statement, body): body(xs...). It stands for an op of MLIR text that is to be
/// printed again as it was written.
extern const OpDef kVerbatim;
/// routine(xs...; routine, batch_rank, arguments, instructions, bodies): see ir/routine.h.
extern const OpDef kRoutine;

/// pinned(x): x itself, which rules can neither look into nor compute a second time. It stands in a
/// program only while that is searched.
extern const OpDef kPinned;
/// stored(x): x itself, in memory and in row-major order. If x is a weight it is computed at
/// compile time, and what is made of it is not.
extern const OpDef kStored;

}  // namespace isoform::ir
