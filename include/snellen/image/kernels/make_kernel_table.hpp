// Instantiates the image kernels for one instruction-set tag.
#pragma once

#include "snellen/image/kernels/convert_row.hpp"
#include "snellen/image/kernels/kernel_table.hpp"
#include "snellen/image/kernels/resize_row.hpp"
#include "snellen/image/kernels/warp_row.hpp"

namespace snellen::detail {

/// Without `HasWarp`, the warp's kernels are null.
template <class V, bool HasWarp = true>
inline constexpr ImageKernelTable kImageKernelTable{V::kIsa,
                                                    convert_yuv<V>,
                                                    expand_grey<V>,
                                                    gather_bytes<V>,
                                                    transpose_columns<V>,
                                                    reverse_row<V>,
                                                    pack_row<V>,
                                                    sum_rows<V>,
                                                    filter_summed_row<V>,
                                                    filter_source_row<V>,
                                                    round_row<V>,
                                                    blend_rows<V>,
                                                    HasWarp ? expand_rgb<V> : nullptr,
                                                    HasWarp ? accumulate_row<V> : nullptr,
                                                    HasWarp ? accumulate_boxes<V> : nullptr,
                                                    HasWarp ? average_boxes<V> : nullptr,
                                                    HasWarp ? warp_row<V> : nullptr};

}  // namespace snellen::detail
