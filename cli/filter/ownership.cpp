#include "filter/ownership.hpp"

#include <map>
#include <set>
#include <stdexcept>
#include <unordered_set>

#include "errors.hpp"

namespace snellen::cli {
namespace {

/// Returns the output files whose removal would remove a source file.
std::set<FileId> find_aliased_sources(const std::string& source_directory, std::vector<FilterEntry>& entries,
                                      const std::string& output_directory, const DirectoryTree& tree) {
  std::set<FileId> output_ids;
  for (const auto& [path, file] : tree.files) output_ids.insert(file.id);
  std::set<FileId> aliased_ids;
  for (FilterEntry& entry : entries) {
    const std::string source = join_paths(source_directory, entry.source_path);
    const std::optional<FileStatus> status = stat_file(source);
    if (!status || !output_ids.contains(get_file_id(*status))) continue;
    const std::string counterpart = join_paths(output_directory, entry.source_path);
    const bool is_distinct_hard_link = status->st_nlink > 1 && !is_within(source, output_directory) &&
                                       !is_same_file(get_parent_path(source), get_parent_path(counterpart));
    if (is_distinct_hard_link) continue;
    aliased_ids.insert(get_file_id(*status));
    entry.selected = false;
    entry.status = make_io_error("a symbolic link or a mount leads into the output directory; left alone");
  }
  return aliased_ids;
}

bool has_digest(const std::string& path, Digest expected) {
  const Result<Digest> digest = compute_file_digest(path);
  return digest && *digest == expected;
}

}  // namespace

void verify_ownership(const std::string& source_directory, std::vector<FilterEntry>& entries,
                      const std::string& output_directory, const DirectoryTree& tree, Manifest& manifest) {
  for (const std::string& directory : tree.unreadable_directories) {
    if (!directory.empty() && !manifest.directories.contains(directory)) continue;
    throw std::runtime_error(join_paths(output_directory, directory) + ": cannot list the directory");
  }
  const std::set<FileId> aliased_ids =
      find_aliased_sources(source_directory, entries, output_directory, tree);
  std::unordered_set<Digest> source_digests;
  for (const FilterEntry& entry : entries) {
    if (entry.digest) source_digests.insert(*entry.digest);
  }

  std::erase_if(manifest.directories,
                [&](const std::string& path) { return !tree.directories.contains(path); });
  std::erase_if(manifest.files, [&](const auto& item) {
    const auto& [path, record] = item;
    const auto file = tree.files.find(path);
    if (file == tree.files.end() || !file->second.is_regular || aliased_ids.contains(file->second.id)) {
      return true;
    }
    // An edit through a hard link is in the source too, so removing the link loses nothing.
    if (file->second.id == get_file_id(join_paths(source_directory, record.source_path))) return false;
    const std::string output_file = join_paths(output_directory, path);
    if (!has_digest(output_file, record.digest)) return true;
    if (record.source_directory == source_directory || source_digests.contains(record.source_digest)) {
      return false;
    }
    const std::string original = join_paths(record.source_directory, record.source_path);
    return record.source_directory.empty() || !has_digest(original, record.source_digest) ||
           is_within(original, output_directory);
  });
}

}  // namespace snellen::cli
