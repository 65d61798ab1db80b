#include "snellen/image/letterbox.hpp"

#include <gtest/gtest.h>

namespace snellen::detail {
namespace {

void expect_box(Box actual, Box expected) {
  EXPECT_NEAR(actual.x1, expected.x1, 1e-3);
  EXPECT_NEAR(actual.y1, expected.y1, 1e-3);
  EXPECT_NEAR(actual.x2, expected.x2, 1e-3);
  EXPECT_NEAR(actual.y2, expected.y2, 1e-3);
}

TEST(Letterbox, FitsTheLongestSide) {
  EXPECT_TRUE((fit_size({1224, 370}, 640, false) == Size{640, 193}));
  EXPECT_TRUE((fit_size({333, 501}, 640, true) == Size{425, 640}));
  EXPECT_TRUE((fit_size({333, 501}, 640, false) == Size{333, 501}));
  EXPECT_TRUE((fit_size({5000, 501}, 0, true) == Size{5000, 501}));
  EXPECT_TRUE((fit_size({100000, 8}, 640, true) == Size{640, 1}));
}

TEST(Letterbox, RoundsHalvesToEven) {
  EXPECT_EQ(fit_size({1280, 721}, 640, true).height, 360);
  EXPECT_EQ(fit_size({1280, 723}, 640, true).height, 362);
}

TEST(Letterbox, PutsTheOddPixelRightAndBelow) {
  const Letterbox fit = letterbox({61, 33}, {61, 33}, 32);
  EXPECT_TRUE((fit.padded == Size{64, 64}));
  EXPECT_EQ(fit.left, 1);
  EXPECT_EQ(fit.top, 15);
  expect_box(fit.to_source({11, 20, 31, 40}), {10, 5, 30, 25});
  expect_box(fit.to_source({-5, 0, 64, 64}), {0, 0, 61, 33});
}

TEST(Letterbox, UndoesAResizeAsYolov5Does) {
  // The gain is 640 / 1224, and the padding above counts as (224 - 370 * gain) / 2.
  expect_box(letterbox({1224, 370}, {640, 193}, 32).to_source({64, 112, 320, 200}),
             {122.4F, 185, 612, 353.3F});
}

}  // namespace
}  // namespace snellen::detail
