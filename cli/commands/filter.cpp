#include <algorithm>
#include <format>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "commands/commands.hpp"
#include "errors.hpp"
#include "files/paths.hpp"
#include "filter/file_scorer.hpp"
#include "filter/managed_directory.hpp"
#include "filter/output_sync.hpp"
#include "filter/score_cache.hpp"
#include "filter/score_table.hpp"
#include "filter/selection.hpp"
#include "output/json.hpp"
#include "output/result_writer.hpp"
#include "threads/batch.hpp"
#include "threads/threaded_workspace.hpp"

namespace snellen::cli {
namespace {

// An empty source is more often an unmounted drive or a wrong path than a request to empty the output.
void check_source_has_images(const Options& options) {
  const std::optional<Input> first = InputStream(options.inputs, {options.output}).get_next();
  if (first && first->relative_path.empty()) throw_if_error(first->status, first->path);
}

Result<FilterEntry> score_input(const Input& input, const FileScorer& scorer, const ScoreCache& cache,
                                Workspace& workspace) {
  if (!input.status) return input.status.error();
  const Result<Digest> digest = compute_file_digest(input.path);
  if (!digest) return digest.error();
  std::optional<Score> score = cache.find(*digest);
  if (!score) {
    const Result<Score> computed = scorer.score_file(input.path, workspace);
    if (!computed) return computed.error();
    const Result<Digest> digest_after = compute_file_digest(input.path);
    if (!digest_after || *digest_after != *digest) return make_io_error("the file changed while it was read");
    score.emplace(*computed);
  }
  return FilterEntry{input.relative_path, *digest, *score, {}, false, {}};
}

std::vector<FilterEntry> score_source(const Options& options, const FileScorer& scorer, ScoreCache& cache,
                                      Console& console) {
  std::vector<FilterEntry> entries;
  const auto process = [&](const Input& input, Workspace& workspace) -> Result<Completion> {
    Result<FilterEntry> entry = score_input(input, scorer, cache, workspace);
    if (!entry) return entry.error();
    return Completion([&, entry = *std::move(entry)] {
      if (!options.filter.dry_run) cache.insert(*entry.digest, entry.score);
      entries.push_back(entry);
    });
  };
  const auto handle_error = [&](const Input& input, const Error& error) {
    entries.push_back({input.relative_path, {}, {}, error, false, {}});
  };
  InputStream inputs(options.inputs, {options.output});
  const int max_concurrent_files = options.filter.detect ? kMaxConcurrentPhotos : options.thread_count;
  run_batch(inputs, options.thread_count, max_concurrent_files, console, process, handle_error);
  return entries;
}

/// Holds the output directory's lock, and prints nothing to standard output, which may be closed or blocked.
std::vector<FilterEntry> filter_source(const Options& options, Console& console) {
  const FileScorer scorer(options);
  check_source_has_images(options);
  // A dry run that names --out fails for the same reasons as the real run.
  std::optional<ManagedDirectory> directory;
  if (!options.output.empty()) directory.emplace(options.inputs[0], options.output, options.filter.dry_run);
  ScoreCache cache(options.output, scorer.get_settings_digest());

  std::vector<FilterEntry> entries = score_source(options, scorer, cache, console);
  select_entries(entries, options.filter);
  if (options.filter.dry_run) return entries;
  if (std::ranges::none_of(entries, [](const FilterEntry& entry) { return entry.digest.has_value(); })) {
    console.print_error(std::format("no image could be scored, so {} is unchanged", options.output));
    return entries;
  }
  SyncOptions sync_options{options.inputs[0], options.filter.link, {}, 0};
  ThreadedWorkspace workspace(options.filter.crop ? options.thread_count : 1);
  if (options.filter.crop) {
    sync_options.encode_crop = [&](const std::string& path) {
      return scorer.encode_crop(path, workspace.get());
    };
    sync_options.crop_settings =
        compute_digest(std::format("{} {}", scorer.get_settings_digest(), options.crop_size));
  }
  sync_output(sync_options, entries, *directory, cache, console);
  return entries;
}

std::string format_summary(const Options& options, const std::vector<FilterEntry>& entries) {
  const auto kept_count = std::ranges::count_if(entries, [&](const FilterEntry& entry) {
    return options.filter.dry_run ? entry.selected : !entry.output_path.empty();
  });
  const auto no_face_count =
      std::ranges::count_if(entries, [](const FilterEntry& entry) { return entry.digest && !entry.score; });
  std::string summary = options.filter.dry_run
                            ? std::format("would keep {} of {}", kept_count, entries.size())
                            : std::format("kept {} of {} in {}", kept_count, entries.size(), options.output);
  if (no_face_count > 0) summary += std::format("; no face was found in {}", no_face_count);
  return summary;
}

}  // namespace

void run_filter(const Options& options, Console& console) {
  const std::vector<FilterEntry> entries = filter_source(options, console);
  ResultWriter writer(console, options.format, get_score_columns());
  for (const FilterEntry& entry : entries) {
    const std::string file = join_paths(options.inputs[0], entry.source_path);
    if (!entry.status) {
      writer.write_error(file, entry.status.error());
      continue;
    }
    const bool has_crop = options.filter.crop && !entry.output_path.empty();
    const std::string crop_path = has_crop ? join_paths(options.output, entry.output_path) : "";
    writer.write_result(file, {make_score_row(entry.score, entry.selected)},
                        [&] { return format_filter_json(file, entry.score, entry.selected, crop_path); });
  }
  console.print_notice(format_summary(options, entries));
}

}  // namespace snellen::cli
