#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <format>
#include <limits>
#include <map>
#include <ranges>
#include <sstream>
#include <string>
#include <vector>

#include "errors.hpp"
#include "threads/cpu_count.hpp"

namespace snellen::cli {
namespace {

// CLI::Range accepts NaN. The number is reformatted, since CLI11 would parse 010 as octal and
// reject 1e9 for an integer.
CLI::Validator make_range_validator(double min_value, double max_value) {
  const auto check = [=](std::string& text) -> std::string {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    if (text.empty() || *end != '\0')
      return "the value is '" + text + "'; expected a number such as 10 or 0.5";
    if (!(value >= min_value && value <= max_value))
      return std::format("the value is {}; expected {:.16g} to {:.16g}", text, min_value, max_value);
    text = std::format("{:.17g}", value);
    return {};
  };
  return {check, ""};
}

// An unset shell variable must not silently select the default.
CLI::Option* add_path(CLI::App& app, const std::string& name, std::string& path, const std::string& help) {
  const auto check = [](const std::string& text) -> std::string {
    return text.empty() ? "the value is empty; expected a path" : "";
  };
  return app.add_option(name, path, help)->check(check)->type_name("PATH");
}

template <class T>
void add_choice(CLI::App& app, const std::string& name, T& value, const std::map<std::string, T>& choices,
                const std::string& help) {
  const auto assign = [&value, choices](const std::string& choice) { value = choices.at(choice); };
  const CLI::IsMember validator(choices);
  app.add_option_function<std::string>(name, assign, help)
      ->check(validator)
      ->option_text(validator.get_description());
}

void add_inputs(CLI::App& app, Options& options) {
  app.add_option("INPUT", options.inputs, "Files, directories, or - for a list of paths on standard input")
      ->required()
      ->type_name("");
}

void add_format(CLI::App& app, Options& options) {
  auto* json = app.add_flag_callback(
      "--json", [&] { options.format = Format::json; }, "Print JSON, one object a line");
  app.add_flag_callback("--csv", [&] { options.format = Format::csv; }, "Print CSV")->excludes(json);
}

void add_limits(CLI::App& app, Options& options) {
  app.add_option("--max-pixels", options.limits.max_pixels, "Reject larger images")
      ->transform(make_range_validator(1, 1e15))
      ->capture_default_str();
}

void add_model(CLI::App& app, Options& options, const std::string& help) {
  add_path(app, "--model", options.model, help);
  std::map<std::string, Precision> precisions;
  for (const Precision precision : {Precision::fp32, Precision::accurate, Precision::fast}) {
    precisions.emplace(to_string(precision), precision);
  }
  add_choice(app, "--precision", options.load.precision, precisions, "Arithmetic (default: accurate)");
  app.add_option("--threads", options.thread_count, "Threads (default: the available CPUs)")
      ->transform(make_range_validator(1, Threads::kMax));
  add_limits(app, options);
  add_format(app, options);
}

void add_max_side(CLI::App& app, DetectOptions& detect) {
  app.add_option("--max-side", detect.max_side, "Longest side; 0 keeps the full size (default: the model's)")
      ->transform(make_range_validator(0, kMaxImageSide));
}

CLI::Option* add_min_face_size(CLI::App& app, std::optional<int>& size) {
  return app
      .add_option("--min-face-size", size,
                  "The smallest face to find, in pixels; larger is faster (default: 32)")
      ->transform(make_range_validator(1, kMaxImageSide));
}

void add_rotation(CLI::App& app, Options& options) {
  add_choice(app, "--rotate", options.quarter_turns, {{"0", 0}, {"90", 1}, {"180", 2}, {"270", 3}},
             "Rotate each image clockwise by this many degrees first");
}

void add_confidence(CLI::App& app, DetectOptions& detect) {
  app.add_option("--confidence", detect.confidence, "Drop boxes below this (default: the model's)")
      ->transform(make_range_validator(0, 1));
}

void add_detection(CLI::App& app, Options& options) {
  DetectOptions& detect = options.detect;
  add_rotation(app, options);
  add_choice(app, "--scales", detect.scales, {{"auto", 0}, {"3", 3}, {"4", 4}, {"5", 5}},
             "RA-YOLO's scale count (default: auto, by height)");
  add_max_side(app, detect);
  add_min_face_size(app, detect.min_face_size)->excludes("--max-side");
  app.add_option("--overview", detect.overview,
                 "Rows of the copy in which large objects are sought; 0 for none (default: the model's)")
      ->transform(make_range_validator(0, kMaxImageSide));
  add_confidence(app, detect);
  app.add_option("--iou", detect.iou, "Suppress boxes that overlap a better one by more than this")
      ->transform(make_range_validator(0, 1))
      ->capture_default_str();
  app.add_option("--max-candidates", detect.max_candidates, "Maximum number of boxes that enter suppression")
      ->transform(make_range_validator(1, DetectOptions::kMaxCap))
      ->capture_default_str();
  app.add_option("--max-detections", detect.max_detections, "Maximum number of boxes for one photo")
      ->transform(make_range_validator(1, DetectOptions::kMaxCap))
      ->capture_default_str();
}

void add_class_selection(CLI::App& app, Options& options) {
  app.add_option("--classes", options.class_names, "Report only these classes")
      ->delimiter(',')
      ->type_name("NAME");
  app.add_flag("--across-classes", options.detect.across_classes,
               "Let a box suppress boxes of other classes");
}

void add_crop_size(CLI::App& app, Options& options) {
  app.add_option("--crop-size", options.crop_size, "The side of a crop, in pixels")
      ->transform(make_range_validator(16, 2048))
      ->capture_default_str()
      ->needs("--crop");
}

void add_defect_thresholds(CLI::App& app, DefectThresholds& thresholds) {
  const auto add_threshold = [&](const char* name, float& value, double max_value, const char* help) {
    app.add_option(name, value, help)
        ->transform(make_range_validator(0, max_value))
        ->capture_default_str()
        ->group("Defect thresholds");
  };
  add_threshold("--min-size", thresholds.min_size, kMaxImageSide,
                "too_small: the box's longer side, in pixels");
  add_threshold("--min-brightness", thresholds.min_brightness, 1, "too_dark");
  add_threshold("--max-brightness", thresholds.max_brightness, 1, "too_bright");
  add_threshold("--min-sharpness", thresholds.min_sharpness, 1, "blurred");
  add_threshold("--max-occlusion", thresholds.max_occlusion, 1, "occluded");
  add_threshold("--max-yaw", thresholds.max_yaw, 180, "turned_away, in degrees");
  add_threshold("--max-pitch", thresholds.max_pitch, 180, "turned_away, in degrees");
  add_threshold("--max-outside-share", thresholds.max_outside_share, 1, "out_of_frame");
}

constexpr const char* kUsageHint = "try `snellen faces PHOTO.jpg`, or see --help";
constexpr const char* kScorerHelp = "A DFQA model (default: the shipped one)";

void add_face_finding(CLI::App& app, Options& options) {
  add_path(app, "--quality-model", options.quality_model, kScorerHelp);
  add_detection(app, options);
}

void configure_score(CLI::App& app, Options& options) {
  app.description("Score the quality of face crops, from 0 to 1");
  add_inputs(app, options);
  add_model(app, options, kScorerHelp);
  app.add_flag("--attributes", options.prints_attributes, "Also print yaw, pitch and occlusion");
  add_path(app, "--draw", options.draw_path,
           "Write a contact sheet and each face's quality map to this directory");
}

void configure_detect(CLI::App& app, Options& options) {
  app.description("Find people and faces, or another model's classes, in photos");
  add_inputs(app, options);
  add_model(app, options, "An RA-YOLO or YOLOv5 model (default: the shipped detector)");
  add_detection(app, options);
  add_class_selection(app, options);
  add_path(app, "--draw", options.draw_path, "Write each photo with its boxes to this directory");
}

void configure_faces(CLI::App& app, Options& options) {
  app.description("Find the faces in photos, with the landmarks, quality and defects of each");
  add_inputs(app, options);
  add_model(app, options, "A detector with a class called face (default: the shipped one)");
  add_face_finding(app, options);
  add_path(app, "--draw", options.draw_path, "Write each photo with its faces annotated to this directory");
  add_path(app, "--crop", options.crop_directory, "Write each aligned face to this directory");
  add_crop_size(app, options);
  add_defect_thresholds(app, options.thresholds);
}

void configure_track(CLI::App& app, Options& options) {
  TrackOptions& track = options.track;
  app.description("Track the faces in a video, and report the best shot of each");
  app.add_option("VIDEO", options.inputs,
                 "A video file, a camera device, a directory of frames, or - for Y4M on standard input")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("");
  add_model(app, options, "A detector with face landmarks (default: the shipped one)");
  add_path(app, "--quality-model", options.quality_model, kScorerHelp);
  add_rotation(app, options);
  add_min_face_size(app, options.detect.min_face_size);
  add_confidence(app, options.detect);
  add_path(app, "--crop", options.crop_directory, "Write each track's best aligned face to this directory");
  add_crop_size(app, options);
  add_path(app, "--draw", options.draw_path, "Write the video with its tracks to this file");
  const auto add_number = [&](const char* name, auto& value, double min_value, double max_value,
                              const char* help) {
    return app.add_option(name, value, help)->transform(make_range_validator(min_value, max_value));
  };
  add_number("--min-score", track.min_quality, 0, 1, "Omit tracks whose best quality is lower")
      ->capture_default_str();
  add_number("--target-score", track.target_quality, 0, 1,
             "Report a track as soon as its quality reaches this");
  add_number("--max-wait", track.max_wait_seconds, 0, 1e6,
             "Report a track at most this many seconds after it starts");
  add_number("--lost-timeout", track.lost_timeout_seconds, 0, 3600,
             "End a track whose face is missing for this many seconds")
      ->capture_default_str();
  add_number("--search-period", track.search_period_seconds, 0, 3600,
             "Seconds in which the whole frame is searched once")
      ->capture_default_str();
  add_number("--max-tracks", track.max_tracks, 1, 256, "Maximum number of faces at once")
      ->capture_default_str();
  add_number("--fps", options.frame_rate, 0.001, 1e4,
             "Frames a second (default: the video's own timestamps, or else 25)");
  add_defect_thresholds(app, options.thresholds);
}

void configure_filter(CLI::App& app, Options& options) {
  FilterOptions& filter = options.filter;
  app.description("Keep the good faces of a data set");
  app.add_option("DIR", options.inputs, "A directory of face crops, or with --detect of photos")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->check(CLI::ExistingDirectory)
      ->type_name("");
  add_path(app, "--out", options.output, "The directory for the kept faces and scores.csv");
  app.add_option("--min-score", filter.min_score, "Keep faces that score at least this")
      ->transform(make_range_validator(0, 1))
      ->capture_default_str();
  app.add_option("--best", filter.best, "Keep at most this many from each directory")
      ->transform(make_range_validator(1, std::numeric_limits<int>::max()));
  app.add_option("--drop-percent", filter.drop_percent, "Drop this percentage of the worst")
      ->transform(make_range_validator(0, 100));
  auto* copy =
      app.add_flag("--copy")->description("Copy the kept files, by reflink where possible (the default)");
  app.add_flag("--link", filter.link, "Make hard links, so that editing a kept file also edits its source")
      ->excludes(copy);
  app.add_flag("--dry-run", filter.dry_run, "Only report; write nothing");
  add_model(app, options, "A DFQA model, or with --detect a detector (default: the shipped one)");
  auto* detect = app.add_flag("--detect", filter.detect,
                              "Score each photo by its largest face, and drop those with none");
  const std::size_t general_option_count = app.get_options().size();
  app.add_flag("--crop", filter.crop, "Write the aligned face in place of the photo")->excludes("--link");
  add_crop_size(app, options);
  add_face_finding(app, options);
  for (CLI::Option* option : app.get_options() | std::views::drop(general_option_count))
    option->needs(detect);
  app.parse_complete_callback([&options, &filter] {
    if (options.output.empty() && !filter.dry_run) throw CLI::RequiredError("--out or --dry-run");
  });
}

void configure_bench(CLI::App& app, Options& options) {
  app.description("Time a model, from pixels in memory to the result");
  app.add_option("INPUT", options.inputs, "A face crop, a photo or, for --task track, a video")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("");
  std::map<std::string, std::optional<Task>> tasks;
  for (const Task task : {Task::score, Task::detect, Task::faces, Task::track})
    tasks.emplace(get_task_name(task), task);
  add_choice(app, "--task", options.bench.task, tasks,
             "The command to time (default: by the kind of --model)");
  const auto parse_nv12_size = [&options](const std::string& text) {
    Size size;
    char separator = 0;
    std::istringstream fields(text);
    if (!(fields >> size.width >> separator >> size.height) || !fields.eof() || separator != 'x' ||
        std::min(size.width, size.height) < 1) {
      throw CLI::ValidationError("--nv12", "the value is '" + text + "'; expected a size such as 1920x1080");
    }
    options.bench.nv12_size = size;
  };
  app.add_option_function<std::string>("--nv12", parse_nv12_size,
                                       "The input is one raw NV12 frame of this size")
      ->type_name("WIDTHxHEIGHT");
  add_model(app, options, "The model of the task (default: the shipped one)");
  add_face_finding(app, options);
  add_class_selection(app, options);
  app.add_option("--seconds", options.bench.seconds, "How long to measure")
      ->transform(make_range_validator(0, 3600))
      ->capture_default_str();
  app.add_option("--batch", options.bench.batch_size, "Faces in each call of a DFQA model")
      ->transform(make_range_validator(1, 65536))
      ->capture_default_str();
  app.add_flag("--layers", options.bench.layers, "Also time each layer");
}

void configure_calibrate(CLI::App& app, Options& options) {
  app.description("Prepare a model for --precision fast, from typical images");
  add_path(app, "MODEL", options.model, "The model to calibrate")->required();
  add_inputs(app, options);
  add_path(app, "--out", options.output, "Where to write the calibrated model")->required();
  add_max_side(app, options.detect);
  add_limits(app, options);
}

void configure_info(CLI::App& app, Options& options) {
  app.description("Describe this CPU and a model");
  add_path(app, "MODEL", options.model, "Any model (default: the shipped DFQA)");
  add_format(app, options);
}

}  // namespace

Command parse_arguments(int argc, const char* const* argv, Options& options, Console& console) {
  CLI::App app("Face quality (DFQA), and face and person detection (RA-YOLO) on the CPU.", "snellen");
  app.set_version_flag("--version", std::string("snellen ") + kVersion);
  app.require_subcommand(0, 1);
  options.thread_count = std::min(count_available_cpus(), Threads::kMax);

  Command selected_command = nullptr;
  const auto add_command = [&](const char* name, Command command) -> CLI::App& {
    return *app.add_subcommand(name)->final_callback(
        [&selected_command, command] { selected_command = command; });
  };
  configure_score(add_command("score", run_score), options);
  configure_detect(add_command("detect", run_detect), options);
  configure_faces(add_command("faces", run_faces), options);
  configure_track(add_command("track", run_track), options);
  configure_filter(add_command("filter", run_filter), options);
  configure_bench(add_command("bench", run_bench), options);
  configure_calibrate(add_command("calibrate", run_calibrate), options);
  configure_info(add_command("info", run_info), options);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    console.print(text.str());
    return nullptr;
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) throw UsageError(std::string(error.what()) + " (see --help)");
    throw UsageError(std::format("{} is not a command; {}", argv[1], kUsageHint));
  }
  if (!selected_command) throw UsageError(std::string("name a command; ") + kUsageHint);
  return selected_command;
}

}  // namespace snellen::cli
