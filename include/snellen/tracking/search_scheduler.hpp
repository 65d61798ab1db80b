// Chooses the windows of each frame in which to search for new faces.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdlib>
#include <optional>

#include "snellen/core/geometry.hpp"
#include "snellen/postprocess/box_metrics.hpp"
#include "snellen/postprocess/pyramid.hpp"
#include "snellen/tracking/thumbnail.hpp"

namespace snellen::detail {

/// A part of a frame, and the size that it is resized to for the detector.
struct Window {
  Rect rect;
  Size input_size;
  float max_face_side = kMaxImageSide;  ///< In source pixels. A larger detection is ignored.
};

/// A window of `size` source pixels about `centre`, shifted into the frame, and clipped where that is
/// smaller.
inline Window make_window(Size frame, Point centre, Size size, double scale) {
  const auto get_start = [](float middle, int length, int side) {
    return static_cast<int>(std::clamp<double>(std::round(middle - length / 2.0), 0, side - length));
  };
  size = {std::clamp(size.width, 1, frame.width), std::clamp(size.height, 1, frame.height)};
  return {{get_start(centre.x, size.width, frame.width), get_start(centre.y, size.height, frame.height),
           size.width, size.height},
          scale_size(size, scale)};
}

/// Each level of a pyramid is split into overlapping tiles. A face that is too large for the overlap is large
/// enough for the next level. A tile is due some time after its last search, if a part of it has changed
/// since, and only that part is searched.
class SearchScheduler {
 public:
  static constexpr int kTileOverlaps = 5;  ///< A tile's largest side, in overlaps.

  /// @param overlap  In network input pixels.
  static std::size_t get_max_tile_count(int max_frame_side, int overlap) {
    // The first level is enlarged at most twice, and all the others hold fewer tiles than it does.
    const std::size_t side_count = 2 * max_frame_side / ((kTileOverlaps - 1) * overlap) + 2;
    return 2 * side_count * side_count + kMaxLevelCount;
  }

  /// @param search_times  Holds get_max_tile_count() elements.
  SearchScheduler(double* search_times, int overlap, double period)
      : search_times_(search_times), overlap_(overlap), period_(period) {}

  /// Lays out the tiles for frames of `size`, and makes all of them due.
  void reset(Size size, double first_scale, float max_object_side, const Thumbnail& thumbnail) {
    frame_size_ = size;
    level_count_ = tile_count_ = 0;
    total_area_ = 0;
    for (double scale = first_scale; level_count_ < kMaxLevelCount; scale /= kLevelRatio) {
      const Size scaled = scale_size(size, scale);
      const Level level{scale, split_axis(scaled.width), split_axis(scaled.height), tile_count_};
      levels_[level_count_++] = level;
      tile_count_ += level.get_tile_count();
      total_area_ += 1.0 * level.get_tile_count() * level.x.tile_side * level.y.tile_side;
      const auto shorter_side = static_cast<float>(std::min(scaled.width, scaled.height));
      if (shorter_side <= static_cast<float>(overlap_) ||
          (level.get_tile_count() == 1 && 1.5F * shorter_side <= max_object_side))
        break;
    }
    std::fill_n(search_times_, tile_count_, kNever);
    reference_ = thumbnail;
    change_times_.fill(kNever);
  }

  /// Records the cells that differ from when they last changed, by more than a sensor's noise.
  void record_changes(const Thumbnail& thumbnail, double time) {
    for (std::size_t i = 0; i < Thumbnail::kCellCount; ++i) {
      if (std::abs(thumbnail.cells[i] - reference_.cells[i]) <= 4 + reference_.cells[i] / 16) continue;
      reference_.cells[i] = thumbnail.cells[i];
      change_times_[i] = last_change_time_ = time;
    }
  }

  /// Has `box` searched again, as if it had changed just after `time`.
  void invalidate(const Box& box, double time) {
    last_change_time_ = time + 1e-4;
    const Rect cells = to_cells(box);
    for (int y = cells.y; y < cells.bottom(); ++y)
      std::fill_n(&change_times_[y * Thumbnail::kWidth] + cells.x, cells.width, last_change_time_);
  }

  /// The input pixels to search in a frame that comes `step` seconds after the one before.
  double get_area_budget(double step) const {
    if (period_ <= step) return total_area_;
    return std::max(1.25 * total_area_ * step / period_, 4.0 * overlap_ * overlap_);
  }

  /// The most overdue window, which then counts as searched at `time`.
  std::optional<Window> take_due_window(double time) {
    std::optional<Window> best;
    double* best_search_time = nullptr;
    double max_lateness = 0;
    for (int level_index = level_count_ - 1; level_index >= 0; --level_index) {
      const Level& level = levels_[level_index];
      // Coarse levels are cheap, and their large faces cross the frame sooner.
      const double period = level_index == 0 ? period_ : period_ / 2;
      for (int tile = 0; tile < level.get_tile_count(); ++tile) {
        double& search_time = search_times_[level.first_tile + tile];
        const double elapsed = time - search_time;
        if (elapsed <= max_lateness || elapsed < kMinPeriodShare * period) continue;
        const Window whole = get_tile_window(level, tile);
        const std::optional<Window> window = elapsed >= kUnchangedPeriods * period_
                                                 ? whole
                                                 : find_changed_window(whole, level.scale, search_time);
        if (!window) continue;
        // A small window is searched more often, for the same mean cost.
        const double area_share = 1.0 * window->input_size.area() / whole.input_size.area();
        const double lateness = elapsed - period * std::clamp(area_share, kMinPeriodShare, 1.0);
        if (lateness < 0 || (best && lateness <= max_lateness)) continue;
        best = window;
        best_search_time = &search_time;
        max_lateness = lateness;
      }
    }
    if (best) *best_search_time = time;
    return best;
  }

 private:
  static constexpr int kMaxLevelCount = 12;
  static constexpr double kLevelRatio = 3;
  static constexpr double kMinPeriodShare = 0.5;
  static constexpr double kUnchangedPeriods = 10;  ///< The thumbnail is sparse, and may miss a change.
  static constexpr double kNever = -1e60;

  /// In network input pixels.
  struct Axis {
    int tile_count;
    int tile_side;
    float step;
  };

  struct Level {
    double scale;
    Axis x;
    Axis y;
    int first_tile;

    int get_tile_count() const { return x.tile_count * y.tile_count; }
  };

  /// Tiles are multiples of the overlap, so that none of the network's input is padding.
  Axis split_axis(int side) const {
    if (side <= kTileOverlaps * overlap_) return {1, side, 0};
    const int count = ceil_div(side - overlap_, (kTileOverlaps - 1) * overlap_);
    const int tile_side = round_up(ceil_div(side + (count - 1) * overlap_, count), overlap_);
    return {count, tile_side, static_cast<float>(side - tile_side) / static_cast<float>(count - 1)};
  }

  Window get_tile_window(const Level& level, int tile) const {
    const auto get_middle = [&](const Axis& axis, int index) {
      // The last tile ends at the frame's edge, whatever the rounding.
      if (index == axis.tile_count - 1) return static_cast<float>(kMaxImageSide);
      return index == 0 ? 0 : static_cast<float>((axis.step * index + axis.tile_side / 2.0) / level.scale);
    };
    const auto get_length = [&](const Axis& axis, int frame_side) {
      return axis.tile_count == 1 ? frame_side : static_cast<int>(axis.tile_side / level.scale);
    };
    return make_window(
        frame_size_,
        {get_middle(level.x, tile % level.x.tile_count), get_middle(level.y, tile / level.x.tile_count)},
        {get_length(level.x, frame_size_.width), get_length(level.y, frame_size_.height)}, level.scale);
  }

  /// The thumbnail cells that `box` touches.
  Rect to_cells(const Box& box) const {
    const auto to_cell = [](float position, int side, int cell_count) {
      return std::clamp(position / static_cast<float>(side), 0.0F, 1.0F) * static_cast<float>(cell_count);
    };
    const auto x = static_cast<int>(to_cell(box.x1, frame_size_.width, Thumbnail::kWidth));
    const auto y = static_cast<int>(to_cell(box.y1, frame_size_.height, Thumbnail::kHeight));
    return {x, y, static_cast<int>(std::ceil(to_cell(box.x2, frame_size_.width, Thumbnail::kWidth))) - x,
            static_cast<int>(std::ceil(to_cell(box.y2, frame_size_.height, Thumbnail::kHeight))) - y};
  }

  /// The bounds of the cells of `tile` that have changed after `time`, with a margin of half the overlap.
  std::optional<Window> find_changed_window(const Window& tile, double scale, double time) const {
    if (last_change_time_ <= time) return std::nullopt;
    const Rect cells = to_cells(to_box(tile.rect));
    int left = cells.right();
    int top = cells.bottom();
    int right = 0;
    int bottom = 0;
    for (int y = cells.y; y < cells.bottom(); ++y) {
      for (int x = cells.x; x < cells.right(); ++x) {
        if (change_times_[y * Thumbnail::kWidth + x] <= time) continue;
        left = std::min(left, x);
        top = std::min(top, y);
        right = std::max(right, x + 1);
        bottom = y + 1;
      }
    }
    if (bottom == 0) return std::nullopt;
    const double cell_width = 1.0 * frame_size_.width / Thumbnail::kWidth;
    const double cell_height = 1.0 * frame_size_.height / Thumbnail::kHeight;
    const auto get_length = [&](double changed_length) {
      return static_cast<int>((std::ceil(changed_length * scale / overlap_) + 1) * overlap_ / scale);
    };
    const Point centre{static_cast<float>((left + right) * cell_width / 2 - tile.rect.x),
                       static_cast<float>((top + bottom) * cell_height / 2 - tile.rect.y)};
    Window window = make_window(
        tile.rect.size(), centre,
        {get_length((right - left) * cell_width), get_length((bottom - top) * cell_height)}, scale);
    window.rect.x += tile.rect.x;
    window.rect.y += tile.rect.y;
    return window;
  }

  double* search_times_;  ///< By tile.
  int overlap_;
  double period_;
  Size frame_size_;
  std::array<Level, kMaxLevelCount> levels_{};
  int level_count_ = 0;
  int tile_count_ = 0;
  double total_area_ = 0;
  Thumbnail reference_{};
  std::array<double, Thumbnail::kCellCount> change_times_{};
  double last_change_time_ = kNever;
};

}  // namespace snellen::detail
