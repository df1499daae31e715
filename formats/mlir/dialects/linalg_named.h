#pragma once

// linalg's named contractions and convolutions, for the reader and for the printer.

#include <string_view>

namespace isoform::formats::mlir {

/// An op's two inputs and its output, each with a letter for the loop along each axis.
struct NamedLayout {
  std::string_view name, x, y, output;
};

inline constexpr NamedLayout kContractions[] = {
    {"linalg.dot", "k", "k", ""},
    {"linalg.matvec", "mk", "k", "m"},
    {"linalg.vecmat", "k", "kn", "n"},
    {"linalg.matmul", "mk", "kn", "mn"},
    {"linalg.batch_matvec", "bmk", "bk", "bm"},
    {"linalg.batch_vecmat", "bk", "bkn", "bn"},
    {"linalg.batch_matmul", "bmk", "bkn", "bmn"},
    {"linalg.batch_reduce_matmul", "bmk", "bkn", "mn"},
    {"linalg.mmt4d", "MKmk", "NKnk", "MNmn"},
    {"linalg.batch_mmt4d", "bMKmk", "bNKnk", "bMNmn"},
    // MLIR 22 spells these with indexing maps.
    {"linalg.matmul_transpose_a", "km", "kn", "mn"},
    {"linalg.matmul_transpose_b", "mk", "nk", "mn"},
    {"linalg.batch_matmul_transpose_a", "bkm", "bkn", "bmn"},
    {"linalg.batch_matmul_transpose_b", "bmk", "bnk", "bmn"},
};

/// n is the batch, d, h and w are space, g is the group, and c and f are a group's input and output
/// features. The first three have the layout of ir::kConvolution.
inline constexpr NamedLayout kConvolutions[] = {
    {"linalg.conv_1d_nwc_wcf", "nwc", "wcf", "nwf"},
    {"linalg.conv_2d_nhwc_hwcf", "nhwc", "hwcf", "nhwf"},
    {"linalg.conv_3d_ndhwc_dhwcf", "ndhwc", "dhwcf", "ndhwf"},
    {"linalg.conv_1d", "w", "w", "w"},
    {"linalg.conv_2d", "hw", "hw", "hw"},
    {"linalg.conv_3d", "dhw", "dhw", "dhw"},
    {"linalg.conv_1d_ncw_fcw", "ncw", "fcw", "nfw"},
    {"linalg.conv_2d_nchw_fchw", "nchw", "fchw", "nfhw"},
    {"linalg.conv_2d_nhwc_fhwc", "nhwc", "fhwc", "nhwf"},
    {"linalg.conv_2d_ngchw_fgchw", "ngchw", "fgchw", "ngfhw"},
    {"linalg.conv_2d_ngchw_gfchw", "ngchw", "gfchw", "ngfhw"},
    {"linalg.conv_2d_nhwgc_gfhwc", "nhwgc", "gfhwc", "nhwgf"},
    {"linalg.conv_3d_ncdhw_fcdhw", "ncdhw", "fcdhw", "nfdhw"},
    {"linalg.depthwise_conv_1d_ncw_cw", "ngw", "gw", "ngw"},
    {"linalg.depthwise_conv_1d_nwc_wc", "nwg", "wg", "nwg"},
    {"linalg.depthwise_conv_1d_nwc_wcm", "nwg", "wgf", "nwgf"},
    {"linalg.depthwise_conv_2d_nchw_chw", "nghw", "ghw", "nghw"},
    {"linalg.depthwise_conv_2d_nhwc_hwc", "nhwg", "hwg", "nhwg"},
    {"linalg.depthwise_conv_2d_nhwc_hwcm", "nhwg", "hwgf", "nhwgf"},
    {"linalg.depthwise_conv_3d_ncdhw_cdhw", "ngdhw", "gdhw", "ngdhw"},
    {"linalg.depthwise_conv_3d_ndhwc_dhwc", "ndhwg", "dhwg", "ndhwg"},
    {"linalg.depthwise_conv_3d_ndhwc_dhwcm", "ndhwg", "dhwgf", "ndhwgf"},
};

}  // namespace isoform::formats::mlir
