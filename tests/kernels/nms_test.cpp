#include "snellen/postprocess/nms.hpp"

#include "kernels/each_isa.hpp"
#include "support/guarded_buffer.hpp"
#include "support/random.hpp"
#include "support/reference_layers.hpp"

namespace snellen::test {
namespace {

using detail::Candidate;

SNELLEN_TEST_EACH_ISA(Nms);

/// On a coarse grid, so that confidences tie, boxes coincide or are empty, and overlaps equal the limit.
/// They come in any order, as they do from threads.
std::vector<Candidate> make_candidates(Random& random, int count) {
  std::vector<Candidate> boxes;
  const auto draw_coordinate = [&](int maximum) {
    return static_cast<float>(random.uniform_int(0, maximum));
  };
  for (int order = 0; order < count; ++order) {
    const float x = draw_coordinate(12) - 4;
    const float y = draw_coordinate(12) - 4;
    boxes.push_back({{x, y, x + draw_coordinate(6), y + draw_coordinate(6)},
                     draw_coordinate(8) / 8,
                     random.uniform_int(0, 2),
                     order});
    std::swap(boxes.back(), boxes[random.uniform_int(0, order)]);
  }
  return boxes;
}

template <class Boxes>
std::vector<std::int64_t> get_tie_breakers(const Boxes& boxes) {
  std::vector<std::int64_t> result;
  std::transform(boxes.begin(), boxes.end(), std::back_inserter(result),
                 [](const Candidate& box) { return box.tie_breaker; });
  return result;
}

TEST_P(Nms, MatchesItsDefinitionTiesAndCapsIncluded) {
  Random random(1);
  for (int iteration = 0; iteration < 200; ++iteration) {
    std::vector<Candidate> boxes = make_candidates(random, iteration);
    const detail::NmsParams params{static_cast<float>(iteration % 5) / 4, iteration % 2 == 0,
                                   random.uniform_int(1, 120)};
    std::vector<Candidate> expected = reference::nms(boxes, params.iou_threshold, params.across_classes);
    const GuardedBuffer scratch(sizeof(detail::BoxBlock) *
                                detail::ceil_div(params.max_count, detail::kBlockChannels));
    const detail::NmsResult result =
        detail::run_nms(get_kernels(), boxes.data(), boxes.data() + boxes.size(), params,
                        reinterpret_cast<detail::BoxBlock*>(scratch.data()));
    EXPECT_EQ(result.capped, static_cast<int>(expected.size()) > params.max_count);
    expected.resize(std::min<std::size_t>(expected.size(), params.max_count));
    boxes.resize(result.kept_count);
    EXPECT_EQ(get_tie_breakers(boxes), get_tie_breakers(expected));
  }
}

TEST(CandidateList, KeepsTheBestThatFit) {
  Random random(2);
  for (const int capacity : {1, 7, 99, 100, 101}) {
    std::vector<Candidate> boxes = make_candidates(random, 100);
    std::vector<Candidate> storage(capacity);
    detail::CandidateList candidates(storage.data(), capacity);
    candidates.add(boxes.data() + 40, 60);
    candidates.add(boxes.data(), 40);
    std::sort(candidates.begin(), candidates.end());
    std::sort(boxes.begin(), boxes.end());
    boxes.resize(std::min(capacity, 100));
    EXPECT_EQ(get_tie_breakers(candidates), get_tie_breakers(boxes));
    EXPECT_EQ(candidates.has_overflowed(), capacity < 100);
  }
}

}  // namespace
}  // namespace snellen::test
