#pragma once

#include <algorithm>
#include <cstdint>

#include <cuda.h>

// The bytes of a CUDA array's elements. The driver does not say how much it adds for tiling.
namespace gpuinfo::job::inject {

inline std::uint64_t bits_per_element(CUarray_format format, unsigned channels) {
  const auto is_among = [format](CUarray_format first, CUarray_format last) {
    return format >= first && format <= last;
  };
  if (is_among(CU_AD_FORMAT_BC1_UNORM, CU_AD_FORMAT_BC1_UNORM_SRGB) ||
      is_among(CU_AD_FORMAT_BC4_UNORM, CU_AD_FORMAT_BC4_SNORM))
    return 4;
  if (is_among(CU_AD_FORMAT_BC2_UNORM, CU_AD_FORMAT_BC7_UNORM_SRGB)) return 8;
  if (format == CU_AD_FORMAT_NV12) return 12;
  if (format == CU_AD_FORMAT_UNSIGNED_INT32 || format == CU_AD_FORMAT_SIGNED_INT32 || format == CU_AD_FORMAT_FLOAT)
    return 32ULL * channels;
  const bool has_16_bits = format == CU_AD_FORMAT_UNSIGNED_INT16 || format == CU_AD_FORMAT_SIGNED_INT16 ||
                           format == CU_AD_FORMAT_HALF ||
                           is_among(CU_AD_FORMAT_UNORM_INT16X1, CU_AD_FORMAT_UNORM_INT16X4) ||
                           is_among(CU_AD_FORMAT_SNORM_INT16X1, CU_AD_FORMAT_SNORM_INT16X4);
  return (has_16_bits ? 16ULL : 8ULL) * channels;
}

inline std::uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR& array, unsigned levels = 1) {
  // Sparse and deferred-mapping arrays get their memory from cuMemCreate, and are counted there.
  if ((array.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return 0;
  const bool has_layers = (array.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  const auto longest_side = std::max({array.Width, array.Height, has_layers ? 0 : array.Depth});
  std::uint64_t elements = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, 64U) && longest_side >> level > 0; ++level) {
    const auto side = [](std::size_t whole, unsigned halvings) {
      return std::max<std::uint64_t>(whole >> halvings, 1);
    };
    elements += side(array.Width, level) * side(array.Height, level) * side(array.Depth, has_layers ? 0 : level);
  }
  return elements * bits_per_element(array.Format, array.NumChannels) / 8;
}

}  // namespace gpuinfo::job::inject
