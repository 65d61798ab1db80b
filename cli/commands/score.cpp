#include <string>
#include <utility>

#include "commands/commands.hpp"
#include "drawing/contact_sheet.hpp"
#include "drawing/encode.hpp"
#include "drawing/face_card.hpp"
#include "errors.hpp"
#include "files/image_directory.hpp"
#include "models.hpp"
#include "output/json.hpp"
#include "output/result_writer.hpp"
#include "output/text.hpp"
#include "threads/batch.hpp"

namespace snellen::cli {

void run_score(const Options& options, Console& console) {
  const FaceScorer scorer = load_scorer(options);
  if (options.prints_attributes && !scorer.has_attributes()) {
    throw UsageError(get_scorer_source(options.model).get_display_name() +
                     ": --attributes needs a model that has them");
  }
  ImageDirectory drawings(options.draw_path);
  ContactSheet contact_sheet;
  Columns columns{{"score", 5, 3}};
  if (options.prints_attributes)
    columns.insert(columns.end(), {{"yaw", 6, 1}, {"pitch", 6, 1}, {"occlusion", 9, 2}});
  ResultWriter writer(console, options.format, columns);

  const auto process = [&](const Input& input, Workspace& workspace) -> Result<Completion> {
    const Result<Image> face = input.load(options.limits);
    if (!face) return face.error();
    const Result<QualityMap> map = scorer.map(*face, workspace);
    if (!map) return map.error();
    Result<std::string> card =
        drawings ? encode_png(draw_face_card(*face, *map, input.relative_path)) : std::string();
    if (!card) return card.error();

    const auto attributes = options.prints_attributes ? map->attributes : std::nullopt;
    return Completion([&, input, attributes, score = map->score, card = *std::move(card)] {
      if (drawings) contact_sheet.add(score, drawings.save(input, ".png", card));
      Row row{round_to_decimals(score, kScoreDecimals)};
      if (attributes) {
        for (const float value : {attributes->yaw, attributes->pitch, attributes->occlusion}) {
          row.emplace_back(round_to_decimals(value, kAttributeDecimals));
        }
      }
      writer.write_result(input.path, {row},
                          [&] { return format_score_json(input.path, score, attributes); });
    });
  };
  InputStream inputs(options.inputs, {options.draw_path});
  run_batch(inputs, options.thread_count, options.thread_count, console, process,
            writer.make_error_handler());

  if (contact_sheet.empty()) return;
  console.print_notice(
      "drew " + drawings.save_summary("contact-sheet.png",
                                      get_or_throw(encode_png(contact_sheet.draw()), options.draw_path)));
}

}  // namespace snellen::cli
