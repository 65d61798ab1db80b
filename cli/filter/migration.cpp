#include "filter/migration.hpp"

#include <algorithm>
#include <filesystem>
#include <format>
#include <fstream>
#include <functional>
#include <system_error>
#include <tuple>
#include <unordered_set>

#include "files/atomic_write.hpp"
#include "filter/score_cache.hpp"
#include "filter/score_table.hpp"

namespace snellen::cli {
namespace {

/// The `file` cells, still CSV-encoded, of the rows that were kept without an error.
std::unordered_set<std::string> read_kept_cells(const std::string& table_path) {
  constexpr std::string_view kKeptSuffix = ",yes,";
  std::unordered_set<std::string> cells;
  std::ifstream table(table_path);
  std::string row;
  for (std::string line; std::getline(table, line);) {
    row += line;
    if (std::ranges::count(row, '"') % 2 != 0) {  // The line break is inside a quoted cell.
      row += '\n';
      continue;
    }
    if (row.ends_with(kKeptSuffix))
      cells.insert(row.substr(0, row.rfind(',', row.size() - kKeptSuffix.size() - 1)));
    row.clear();
  }
  return cells;
}

/// The keys of the old score cache. Each hashes a source file's relative path, size and modification time
/// with the settings. A hard link shares the size and time, so a key shows that it has not been modified.
class LegacyCacheKeys {
 public:
  explicit LegacyCacheKeys(const std::string& cache_path) {
    Journal(cache_path, '\n').read([&](std::string_view line) {
      keys_.emplace(line.substr(line.find(' ') + 1));
    });
  }

  /// Recognises only the shipped models with the default detection options.
  bool contains(const std::string& directory, const std::string& relative_path) const {
    const std::filesystem::path path = join_paths(directory, relative_path);
    std::error_code ignored;
    const auto size = std::filesystem::file_size(path, ignored);
    const auto time = std::filesystem::last_write_time(path, ignored).time_since_epoch().count();
    for (const char* precision : {"accurate", "fp32", "fast"}) {
      // The long numbers are the hashes of that version's DFQA and detector files.
      for (const char* detection : {"", "739177121052222114 -1 0.449999988 0 -1 -1 30000 1000"}) {
        const std::string text = std::format("{} {} {} {}0.1.07043481524826537430{}", relative_path, size,
                                             time, precision, detection);
        if (keys_.contains(std::to_string(std::hash<std::string>()(text)))) return true;
      }
    }
    return false;
  }

 private:
  std::unordered_set<std::string> keys_;
};

/// Whether the inode at `file_path` last changed no later than `table_path` was written.
bool is_unchanged_since(const std::string& file_path, const std::string& table_path) {
  const std::optional<FileStatus> file = stat_link(file_path);
  const std::optional<FileStatus> table = stat_link(table_path);
  return file && table &&
         std::tie(file->st_ctim.tv_sec, file->st_ctim.tv_nsec) <=
             std::tie(table->st_mtim.tv_sec, table->st_mtim.tv_nsec);
}

void claim_directories(const DirectoryTree& tree, Manifest& manifest) {
  for (const auto& [path, record] : manifest.files) {
    std::string directory = get_parent_path(path);
    while (!directory.empty() && manifest.directories.insert(directory).second) {
      directory = get_parent_path(directory);
    }
  }
  const bool has_user_files = std::ranges::any_of(tree.files, [&](const auto& file) {
    const std::string& path = file.first;
    return !manifest.files.contains(path) && path != kScoreTableName && path != kScoreCacheName &&
           !is_temporary_file_name(get_file_name(path));
  });
  if (!has_user_files && tree.directories.size() == manifest.directories.size() + 1) {
    manifest.directories.emplace();
  }
}

}  // namespace

bool has_legacy_score_cache(const std::string& output_directory) {
  // Each run of that version starts by appending an empty line.
  return std::ifstream(join_paths(output_directory, kScoreCacheName)).get() == '\n';
}

void infer_legacy_manifest(const std::string& source_directory, const std::vector<FilterEntry>& entries,
                           const std::string& output_directory, const DirectoryTree& tree,
                           Manifest& manifest) {
  const std::string table_path = join_paths(output_directory, kScoreTableName);
  if (const Result<Digest> digest = compute_file_digest(table_path)) manifest.table_digests.insert(*digest);
  const std::unordered_set<std::string> kept_cells = read_kept_cells(table_path);
  const LegacyCacheKeys cache_keys(join_paths(output_directory, kScoreCacheName));

  std::unordered_set<Digest> source_digests;
  // That version did not record its source directory. One file in common identifies it.
  bool is_same_source = false;
  for (const FilterEntry& entry : entries) {
    if (entry.digest) source_digests.insert(*entry.digest);
    is_same_source = is_same_source || cache_keys.contains(source_directory, entry.source_path);
  }

  for (const auto& [path, file] : tree.files) {
    const bool is_listed = kept_cells.contains(format_csv_cell(PathCell{path}));
    // An interrupted run leaves links that the table does not list.
    const bool is_link = file.id == get_file_id(join_paths(source_directory, path));
    if (!file.is_regular || !(is_listed || is_link)) continue;
    const std::string output_file = join_paths(output_directory, path);
    const Result<Digest> digest = compute_file_digest(output_file);
    if (!digest) continue;
    const bool is_in_source = source_digests.contains(*digest);
    is_same_source = is_same_source || is_in_source;
    // Timestamps are reset when the directory is copied, so they count only if the source has changed.
    const bool has_source_changed = !is_unchanged_since(join_paths(source_directory, path), table_path);
    const Result<Digest> source_digest = compute_file_digest(join_paths(source_directory, path));
    const bool is_unmodified = (source_digest ? *source_digest == *digest : is_in_source) ||
                               cache_keys.contains(output_directory, path) ||
                               (has_source_changed && is_unchanged_since(output_file, table_path));
    if (is_unmodified) manifest.files[path] = {*digest, *digest, 0, path, {}};
  }
  for (auto& [path, record] : manifest.files)
    record.source_directory = is_same_source ? source_directory : "";
  claim_directories(tree, manifest);
}

}  // namespace snellen::cli
