#include <exception>
#include <format>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "commands/commands.hpp"
#include "drawing/annotations.hpp"
#include "drawing/encode.hpp"
#include "errors.hpp"
#include "files/image_directory.hpp"
#include "interrupt.hpp"
#include "models.hpp"
#include "output/json.hpp"
#include "output/object_table.hpp"
#include "output/result_writer.hpp"
#include "output/text.hpp"
#include "threads/threaded_workspace.hpp"
#include "video/frame_source.hpp"
#include "video/video_writer.hpp"

namespace snellen::cli {
namespace {

/// Prints each best shot, and writes its crop.
class ShotWriter {
 public:
  ShotWriter(const Options& options, const FrameSource& source, Console& console)
      : file_(options.inputs[0]),
        layout_{.has_assessment = true,
                .has_details = options.format == Format::csv,
                .has_crop = !options.crop_directory.empty()},
        crops_(options.crop_directory),
        writer_(console, options.format, make_columns()) {
    if (!crops_) return;
    PermissionResolver resolver(options.crop_directory);
    crop_permissions_ = source.get_permissions(resolver);
  }

  /// Call this for each frame that the tracker is given.
  void record_frame(const Frame& frame) {
    const std::int64_t skipped_count = frame.index - update_count_;
    if (skipped_count != skipped_counts_.rbegin()->second) skipped_counts_[update_count_] = skipped_count;
    ++update_count_;
  }

  void write_shots(const FaceTracker& tracker) {
    for (const BestShot& shot : tracker.get_shots()) {
      TrackResult track{
          shot.track_id, to_input_frame(shot.first), to_input_frame(shot.last), to_input_frame(shot.best),
          shot.reason,   make_face_object(shot.face)};
      if (crops_) track.face.crop_path = save_crop(shot);
      Row row{static_cast<double>(track.id), static_cast<double>(track.first.index),
              static_cast<double>(track.last.index), static_cast<double>(track.best.index),
              round_to_decimals(track.best.seconds, kTimeDecimals)};
      row.append_range(make_object_row(layout_, track.face));
      writer_.write_result(file_, {row}, [&] { return format_track_json(file_, track); });
    }
  }

  void write_error(const Error& error) { writer_.write_error(file_, error); }

  std::int64_t get_frame_count() const { return update_count_; }

 private:
  Columns make_columns() const {
    Columns columns{
        {"track", 5}, {"first_frame", 11}, {"last_frame", 10}, {"best_frame", 10}, {"best_time", 9, 2}};
    columns.append_range(make_object_columns(layout_));
    return columns;
  }

  FrameStamp to_input_frame(FrameStamp stamp) const {
    stamp.index += std::prev(skipped_counts_.upper_bound(stamp.index))->second;
    return stamp;
  }

  std::string save_crop(const BestShot& shot) {
    const Image crop = get_or_throw(copy_image(shot.crop), "--crop");
    const std::string path = file_ == "-" ? "/dev/stdin" : file_;
    const std::string name = get_file_name(path.substr(0, path.find_last_not_of("/.") + 1));
    return crops_.save({path, name.empty() ? "frames" : name, {}}, std::format("-track{}.png", shot.track_id),
                       get_or_throw(encode_png(crop), "--crop"), crop_permissions_);
  }

  std::string file_;
  ObjectLayout layout_;
  ImageDirectory crops_;
  Permissions crop_permissions_;
  ResultWriter writer_;
  std::int64_t update_count_ = 0;
  /// The tracker counts only valid frames. By its index, how many invalid ones precede each run of them.
  std::map<std::int64_t, std::int64_t> skipped_counts_{{0, 0}};
};

Image draw_tracks(const ImageView& frame, const FaceTracker& tracker) {
  Image image = get_or_throw(copy_image(frame), "--draw");
  for (const Track& track : tracker.get_tracks()) {
    if (track.is_visible) draw_annotation(image, make_face_object(track.face), std::format("#{} ", track.id));
  }
  return image;
}

class TrackCommand {
 public:
  TrackCommand(const Options& options, Console& console)
      : options_(options),
        console_(console),
        finder_(load_finder(options)),
        workspace_(options.thread_count),
        source_(open_frame_source(options, console)) {
    if (options.draw_path.empty()) return;
    PermissionResolver resolver(get_parent_path(options.draw_path));
    video_.emplace(options.draw_path, source_->get_permissions(resolver));
  }

  /// Whatever ends the stream, the open tracks are flushed first.
  void run() {
    ShotWriter writer(options_, *source_, console_);
    Status status;
    std::exception_ptr write_error;
    try {
      status = process_frames(writer);
    } catch (const std::exception&) {
      write_error = std::current_exception();
    }
    if (tracker_) {
      tracker_->flush();
      writer.write_shots(*tracker_);
    }
    if (write_error) std::rethrow_exception(write_error);
    if (status && writer.get_frame_count() == 0 && !is_interrupt_pending())
      status = make_io_error("the input has no frames");
    if (!status) writer.write_error(status.error());
    if (video_ && writer.get_frame_count() > 0) console_.print_notice("drew " + video_->finish());
  }

 private:
  Status process_frames(ShotWriter& writer) {
    bool has_reported_capacity = false;
    while (!is_interrupt_pending()) {
      const Result<std::optional<Frame>> next = source_->read_frame();
      if (!next) return next.error();
      if (!*next) break;
      const Frame& frame = **next;
      const ImageView image = frame.image.turned(options_.quarter_turns);
      if (!tracker_)
        tracker_.emplace(create_tracker(options_, finder_, image.size(), workspace_.get().threads()));
      if (Status status = tracker_->update(image, frame.timestamp); !status) return status;
      writer.record_frame(frame);
      writer.write_shots(*tracker_);
      if (tracker_->is_over_capacity() && !std::exchange(has_reported_capacity, true)) {
        console_.print_notice(
            std::format("frame {} has more faces than --max-tracks, {}, so the smallest are not tracked",
                        frame.index, options_.track.max_tracks));
      }
      if (video_) video_->write_frame(draw_tracks(image, *tracker_), source_->get_frame_rate());
      console_.advance_progress();
    }
    return {};
  }

  const Options& options_;
  Console& console_;
  FaceFinder finder_;
  ThreadedWorkspace workspace_;
  std::unique_ptr<FrameSource> source_;
  std::optional<VideoWriter> video_;
  std::optional<FaceTracker> tracker_;
};

}  // namespace

void run_track(const Options& options, Console& console) {
  std::optional<InterruptGuard> interrupt_guard;
  TrackCommand command(options, console);
  // Only now, since opening a FIFO blocks. The guard outlives the command, which stops its child processes.
  interrupt_guard.emplace();
  command.run();
}

}  // namespace snellen::cli
