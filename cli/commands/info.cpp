#include <ranges>
#include <string>
#include <vector>

#include "codecs/read_image.hpp"
#include "commands/commands.hpp"
#include "models.hpp"
#include "output/json.hpp"
#include "output/result_writer.hpp"
#include "output/summaries.hpp"
#include "output/text.hpp"

namespace snellen::cli {

void run_info(const Options& options, Console& console) {
  const ProgramInfo info{select_isa(), available_isas(), options.thread_count, list_readable_formats(),
                         inspect_source(get_scorer_source(options.model))};
  if (options.format == Format::json) return console.print(format_info_json(info));

  const auto get_isa_name = [](Isa isa) { return to_string(isa); };
  const ModelInfo& model = info.model;
  std::vector<Row> rows{{"version", kVersion},
                        {"isa", to_string(info.isa)},
                        {"isas", join_words(info.isas | std::views::transform(get_isa_name), " ")},
                        {"threads", static_cast<double>(info.thread_count)},
                        {"formats", join_words(info.formats, " ")},
                        {"model", PathCell{get_scorer_source(options.model).get_display_name()}},
                        {"kind", get_kind_name(model.kind)},
                        {"name", model.name},
                        {"format_version", static_cast<double>(model.format_version)},
                        {"weights", static_cast<double>(model.weights)},
                        {"half", model.half ? "yes" : "no"},
                        {"calibrated", model.calibrated ? "yes" : "no"}};
  for (const auto& [key, value] : model.properties) rows.push_back({key, value});
  print_table(console, options.format, {{"key", -24}, {"value"}}, rows);
}

}  // namespace snellen::cli
