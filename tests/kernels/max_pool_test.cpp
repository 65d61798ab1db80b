#include "kernels/each_isa.hpp"
#include "support/owned_tensor.hpp"
#include "support/random.hpp"

namespace snellen::test {
namespace {

SNELLEN_TEST_EACH_ISA(Pooling);

void expect_matches_reference(const detail::KernelTable& kernels, detail::PoolKind kind,
                              detail::StorageType storage, Size size) {
  Random random(size.width);
  const detail::ChannelLayout channels("", 19, storage, 1, 128);
  const OwnedTensor input(
      channels, reference::FeatureMap(19, size, [&](int, int, int) { return random.uniform_int(-128, 126); }),
      TensorPadding::make_random(random));
  const reference::FeatureMap expected = kind == detail::PoolKind::window5_stride1
                                             ? reference::max_pool(input.dequantize(), 5, 1, 2)
                                             : reference::max_pool(input.dequantize(), 3, 2, 0);
  const OwnedTensor output(channels, expected.size, TensorPadding::make_random(random));
  kernels.max_pool(kind, input.get_tensor(), output.get_tensor());
  EXPECT_EQ(output.dequantize().values, expected.values) << detail::describe(size);
  EXPECT_TRUE(output.is_padding_intact());
}

TEST_P(Pooling, MatchesOnEverySmallSizeAtAnyStride) {
  for (const detail::StorageType storage : {detail::StorageType::f32, detail::StorageType::u8}) {
    for (int width = 1; width <= 14; ++width) {
      expect_matches_reference(get_kernels(), detail::PoolKind::window5_stride1, storage,
                               {width, 15 - width});
      expect_matches_reference(get_kernels(), detail::PoolKind::window3_stride2, storage,
                               {width + 2, 17 - width + width / 7});
    }
  }
}

}  // namespace
}  // namespace snellen::test
