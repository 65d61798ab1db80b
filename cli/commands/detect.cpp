// `detect` and `faces`, which share their output.
#include <format>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "commands/commands.hpp"
#include "drawing/annotations.hpp"
#include "drawing/encode.hpp"
#include "faces/photo_faces.hpp"
#include "files/image_directory.hpp"
#include "models.hpp"
#include "output/json.hpp"
#include "output/object_table.hpp"
#include "output/result_writer.hpp"
#include "threads/batch.hpp"

namespace snellen::cli {
namespace {

struct ProcessedPhoto {
  ImageResult result;
  std::vector<std::string> encoded_crops;  ///< One for each object, with --crop.
  Image image;                             ///< Before --rotate. Needed only with --draw.
};

using PhotoProcessor = std::function<Result<ProcessedPhoto>(const Input&, Workspace&)>;

Columns make_photo_columns(const ObjectLayout& layout) {
  Columns columns{{"width", 5}, {"height", 6}, {"scales", 6}, {"label", layout.has_assessment ? -5 : -14}};
  columns.append_range(make_object_columns(layout));
  return columns;
}

/// One row for each object, or a single row for a photo with none.
std::vector<Row> make_photo_rows(const ObjectLayout& layout, const ImageResult& result) {
  const Row photo_cells{static_cast<double>(result.size.width), static_cast<double>(result.size.height),
                        static_cast<double>(result.scale_count)};
  std::vector<Row> rows;
  for (const DetectedObject& object : result.objects) {
    Row& row = rows.emplace_back(photo_cells);
    row.emplace_back(object.class_name);
    row.append_range(make_object_row(layout, object));
  }
  if (rows.empty()) rows.emplace_back(photo_cells).resize(make_photo_columns(layout).size());
  return rows;
}

Result<std::string> encode_drawing(ProcessedPhoto& photo, int quarter_turns) {
  Result<Image> image =
      quarter_turns == 0 ? std::move(photo.image) : copy_image(photo.image.view().turned(quarter_turns));
  if (!image) return image.error();
  draw_annotations(*image, photo.result.objects);
  return encode_jpeg(*image);
}

void process_photos(const Options& options, Console& console, const ObjectLayout& layout,
                    const PhotoProcessor& process_photo) {
  ImageDirectory drawings(options.draw_path);
  ImageDirectory crops(options.crop_directory);
  ResultWriter writer(console, options.format, make_photo_columns(layout));

  const auto process = [&](const Input& input, Workspace& workspace) -> Result<Completion> {
    if (!input.status) return input.status.error();
    Result<ProcessedPhoto> photo = process_photo(input, workspace);
    if (!photo) return photo.error();
    Result<std::string> drawing = drawings ? encode_drawing(*photo, options.quarter_turns) : std::string();
    if (!drawing) return drawing.error();

    return Completion([&, input, result = std::move(photo->result),
                       encoded_crops = std::move(photo->encoded_crops),
                       drawing = *std::move(drawing)]() mutable {
      if (drawings) drawings.save(input, ".jpg", drawing);
      for (std::size_t i = 0; i < encoded_crops.size(); ++i) {
        result.objects[i].crop_path = crops.save(input, std::format("-face{}.png", i + 1), encoded_crops[i]);
      }
      writer.write_result(input.path, make_photo_rows(layout, result),
                          [&] { return format_image_json(input.path, result); });
      if (result.candidates_capped)
        console.print_notice(input.path + ": boxes may be missing; raise --max-candidates");
      if (result.detections_capped)
        console.print_notice(input.path + ": boxes are missing; raise --max-detections");
    });
  };
  InputStream inputs(options.inputs, {options.draw_path, options.crop_directory});
  run_batch(inputs, options.thread_count, kMaxConcurrentPhotos, console, process,
            writer.make_error_handler());
}

}  // namespace

void run_detect(const Options& options, Console& console) {
  const Detector detector = load_detector(options);
  const DetectOptions detect_options = resolve_class_names(options, detector);
  const auto process_photo = [&](const Input& input, Workspace& workspace) -> Result<ProcessedPhoto> {
    Result<Image> image = input.load(options.limits);
    if (!image) return image.error();
    const ImageView view = image->view().turned(options.quarter_turns);
    Detections found{};
    if (const Status status = detector.detect(view, detect_options, workspace, found); !status)
      return status.error();
    ImageResult result{view.size(), found.scales, found.candidates_capped, found.detections_capped, {}};
    for (std::size_t i = 0; i < found.boxes.size(); ++i) {
      const Detection& detection = found.boxes[i];
      result.objects.push_back({detection.box,
                                detection.confidence,
                                detection.label,
                                detector.class_names()[detection.label],
                                found.landmarks[i],
                                {},
                                {}});
    }
    return ProcessedPhoto{std::move(result), {}, *std::move(image)};
  };
  process_photos(options, console, {}, process_photo);
}

void run_faces(const Options& options, Console& console) {
  const FaceFinder finder = load_finder(options);
  const PhotoRequest request{.needs_crops = !options.crop_directory.empty(),
                             .needs_image = !options.draw_path.empty()};
  const auto process_photo = [&](const Input& input, Workspace& workspace) -> Result<ProcessedPhoto> {
    Result<PhotoFaces> photo = find_photo_faces(input.path, finder, options, request, workspace);
    if (!photo) return photo.error();
    const Faces& found = photo->found;
    ImageResult result{photo->size, found.scales, found.candidates_capped, found.detections_capped, {}};
    for (const Face& face : found.faces) result.objects.push_back(make_face_object(face));
    return ProcessedPhoto{std::move(result), std::move(photo->encoded_crops), std::move(photo->image)};
  };
  const ObjectLayout layout{
      .has_assessment = true, .has_details = options.format == Format::csv, .has_crop = request.needs_crops};
  process_photos(options, console, layout, process_photo);
}

}  // namespace snellen::cli
