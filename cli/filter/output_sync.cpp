#include "filter/output_sync.hpp"

#include <unistd.h>

#include <exception>
#include <filesystem>
#include <format>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "errors.hpp"
#include "files/atomic_write.hpp"
#include "filter/directory_tree.hpp"
#include "filter/migration.hpp"
#include "filter/ownership.hpp"
#include "filter/score_table.hpp"
#include "interrupt.hpp"

namespace snellen::cli {
namespace {

class OutputSync {
 public:
  OutputSync(const SyncOptions& options, std::vector<FilterEntry>& entries, ManagedDirectory& directory)
      : options_(options),
        entries_(entries),
        source_directory_(resolve_path(options.source_directory)),
        output_directory_(directory.get_path()),
        manifest_(directory.get_manifest()),
        resolver_(directory.get_permission_resolver()),
        output_resolver_(source_directory_),
        tree_(DirectoryTree::scan(output_directory_)) {
    if (directory.is_legacy()) {
      infer_legacy_manifest(source_directory_, entries_, output_directory_, tree_, manifest_);
    }
    verify_ownership(source_directory_, entries_, output_directory_, tree_, manifest_);
    manifest_.save(Permissions::for_owner_only());
    for (std::size_t i = 0; i < entries_.size(); ++i) index_by_source_path_[entries_[i].source_path] = i;
    assign_output_paths();
  }

  void remove_stale_files() {
    std::erase_if(tree_.files, [&](const auto& file) {
      const std::string& path = file.first;
      const auto record = manifest_.files.find(path);
      const bool is_stale = record == manifest_.files.end() ? is_temporary_file_name(get_file_name(path))
                                                            : !is_retained(path, record->second);
      if (!is_stale) return false;
      if (unlink(to_output(path).c_str()) != 0) throw_errno(to_output(path), "remove");
      manifest_.files.erase(path);
      return true;
    });
    remove_empty_directories();
  }

  void write_selected_files(Console& console) {
    throw_if_error(prepare_directory(""), output_directory_);
    console.reset_progress();
    for (std::size_t i = 0; i < entries_.size() && !is_interrupt_pending(); ++i) {
      if (entries_[i].status) entries_[i].status = update_file(entries_[i], output_paths_[i]);
      console.advance_progress();
    }
    remove_empty_directories();
  }

  /// Makes `entries` describe the directory as it is now, however far the update got.
  void reconcile_entries() {
    const Error incomplete = make_io_error("the run stopped before the output was updated for this file");
    for (const auto& [path, record] : manifest_.files) {
      const auto [match, is_new] = index_by_source_path_.try_emplace(record.source_path, entries_.size());
      if (is_new) {
        entries_.push_back({.source_path = record.source_path,
                            .digest = {},
                            .score = {},
                            .status = make_io_error("cannot be reached; its earlier output is left in place"),
                            .selected = false,
                            .output_path = {}});
      }
      FilterEntry& entry = entries_[match->second];
      entry.output_path = path;
    }
    for (FilterEntry& entry : entries_) {
      if (entry.status && entry.selected == entry.output_path.empty()) entry.status = incomplete;
    }
  }

  /// Writes scores.csv, and returns its permissions. It names and scores every source file.
  Permissions write_score_table() {
    const std::string path = to_output(kScoreTableName);
    Permissions permissions = path_exists(path) ? read_permissions(path) : Permissions{};
    std::set<std::string> visited_directories;
    for (const FilterEntry& entry : entries_) {
      if (entry.digest) permissions &= resolver_.get_for_file(to_source(entry.source_path));
      std::string directory = get_parent_path(entry.source_path);
      for (; visited_directories.insert(directory).second; directory = get_parent_path(directory)) {
        permissions &= resolver_.get_for_directory(to_source(directory));
      }
    }
    const std::string table = format_score_table(entries_, static_cast<bool>(options_.encode_crop));
    const Digest digest = compute_digest(table);
    manifest_.add_table(digest);
    write_file_atomically(path, table, permissions);
    manifest_.table_digests = {digest};
    manifest_.save(permissions);
    return permissions;
  }

  void report_user_files(Console& console) const {
    constexpr std::size_t kMaxNamedFiles = 20;
    std::size_t count = 0;
    for (const auto& [path, file] : tree_.files) {
      const bool is_metadata = path == kScoreTableName || path == kScoreCacheName || path == kManifestName;
      if (is_metadata || manifest_.files.contains(path) || reported_paths_.contains(path)) continue;
      if (++count > kMaxNamedFiles) continue;
      console.print_notice(to_output(path) + ": added or edited outside snellen filter; left alone");
    }
    if (count > kMaxNamedFiles) {
      console.print_notice(
          std::format("{} more such files in {} were left alone", count - kMaxNamedFiles, output_directory_));
    }
  }

 private:
  std::string to_source(const std::string& path) const { return join_paths(source_directory_, path); }
  std::string to_output(const std::string& path) const { return join_paths(output_directory_, path); }

  // The crop of a.jpg is a.png, or a.jpg.png if another source could claim that name.
  void assign_output_paths() {
    const auto replace_extension = [](const FilterEntry& entry) {
      return std::filesystem::path(entry.source_path).replace_extension(".png").string();
    };
    std::map<std::string, int> name_counts;
    if (options_.encode_crop) {
      for (const FilterEntry& entry : entries_) {
        ++name_counts[replace_extension(entry)];
        ++name_counts[entry.source_path + ".png"];
      }
    }
    for (const FilterEntry& entry : entries_) {
      output_paths_.push_back(!options_.encode_crop                        ? entry.source_path
                              : name_counts[replace_extension(entry)] == 1 ? replace_extension(entry)
                                                                           : entry.source_path + ".png");
    }
  }

  /// Whether a source file that was not scored may still exist: below an unreadable directory, or behind
  /// a link to an unmounted drive.
  bool is_source_unreachable(const std::string& source_path) const {
    for (std::string path = source_path; !path.empty(); path = get_parent_path(path)) {
      const auto match = index_by_source_path_.find(path);
      if (match != index_by_source_path_.end()) {
        const std::optional<FileStatus> status = stat_file(to_source(path));
        return !entries_[match->second].digest && !(status && S_ISREG(status->st_mode));
      }
      if (path_exists(to_source(path)) && !stat_file(to_source(path))) return true;
    }
    return false;
  }

  // A source that cannot be read is not a deleted one, and its copy may be the only intact one.
  bool is_retained(const std::string& path, const FileRecord& record) const {
    const auto match = index_by_source_path_.find(record.source_path);
    if (match == index_by_source_path_.end()) return is_source_unreachable(record.source_path);
    const FilterEntry& entry = entries_[match->second];
    if (!entry.digest) return true;
    return entry.selected && path == output_paths_[match->second] && record.source_digest == entry.digest &&
           record.crop_settings == options_.crop_settings;
  }

  // A data loader would take an empty directory for a class with no samples.
  void remove_empty_directories() {
    const std::set<std::string> owned_directories = manifest_.directories;
    for (const std::string& path : owned_directories | std::views::reverse) {
      if (path.empty() || rmdir(to_output(path).c_str()) != 0) continue;
      manifest_.directories.erase(path);
      tree_.directories.erase(path);
    }
  }

  Error report_conflict(const std::string& path) {
    reported_paths_.insert(path);
    return make_io_error(to_output(path) + " was added or edited outside snellen filter; left alone");
  }

  Status prepare_directory(const std::string& path) {
    if (prepared_directories_.contains(path)) return {};
    if (!path.empty()) {
      if (Status status = prepare_directory(get_parent_path(path)); !status) return status;
    }
    // This includes a symbolic link, through which a write would land outside the output directory.
    if (tree_.files.contains(path)) return report_conflict(path);
    const Permissions permissions = resolver_.get_for_directory(to_source(path));
    if (manifest_.directories.contains(path)) {
      restrict_permissions(path.empty() ? resolve_path(output_directory_) : to_output(path), permissions);
    } else if (!tree_.directories.contains(path) && !path_exists(to_output(path))) {
      manifest_.add_directory(path);
      create_directory(to_output(path), permissions);
    }
    prepared_directories_.insert(path);
    return {};
  }

  Status update_file(FilterEntry& entry, const std::string& path) {
    const auto existing = tree_.files.find(path);
    if (existing != tree_.files.end() && !manifest_.files.contains(path)) {
      const Result<Digest> digest = compute_file_digest(to_output(path));
      if (!digest || *digest != entry.digest || options_.encode_crop) return report_conflict(path);
      if (entry.selected) entry.output_path = path;
      return {};
    }
    if (!entry.selected) return {};
    if (path.substr(0, path.find('/')) == kScoreTableName) {
      return make_io_error(std::format("the name {} is reserved in the output directory", kScoreTableName));
    }
    if (Status status = prepare_directory(get_parent_path(path)); !status) return status;
    return write_file(entry, path, existing == tree_.files.end() ? nullptr : &existing->second);
  }

  /// A hard link has its source's mode, but not the protection of its source's directories.
  bool may_link(const std::string& source, const std::string& path) {
    if (!options_.link) return false;
    const Permissions readers =
        read_permissions(source) & output_resolver_.get_for_traversal(get_parent_path(to_output(path)));
    return resolver_.get_for_file(source).includes_readers_of(readers);
  }

  /// `existing` is an owned file with the right contents, or null.
  Status write_file(const FilterEntry& entry, const std::string& path, const DirectoryTree::File* existing) {
    const std::string source = to_source(entry.source_path);
    const Permissions permissions = resolver_.get_for_file(source);
    FileRecord record{*entry.digest, *entry.digest, options_.crop_settings, entry.source_path,
                      source_directory_};
    if (existing) manifest_.files[path].source_directory = source_directory_;
    const bool should_link = may_link(source, path);
    if (should_link && existing && existing->id == get_file_id(source)) return {};

    TemporaryFile file(to_output(path));
    const bool is_linked = should_link && file.create_hard_link(source);
    if (!is_linked && existing && existing->link_count == 1) {
      restrict_permissions(to_output(path), permissions);
      return {};
    }
    if (!is_linked) file.create(permissions);
    if (options_.encode_crop) {
      const Result<std::string> png = options_.encode_crop(source);
      if (!png) return png.error();
      file.write(*png);
      record.digest = compute_digest(*png);
    } else if (!is_linked && !file.copy_from(source)) {
      return make_errno_error("read");
    }
    const Result<Digest> digest = compute_file_digest(options_.encode_crop ? source : file.get_path());
    if (!digest || *digest != entry.digest) return make_io_error("the file changed after it was scored");
    return publish_file(file, path, std::move(record), existing != nullptr);
  }

  Status publish_file(TemporaryFile& file, const std::string& path, FileRecord record, bool replace) {
    manifest_.add_file(path, std::move(record));
    if (replace) {
      file.replace_destination();
      return {};
    }
    // Not owned until it is published, which may throw.
    auto node = manifest_.files.extract(path);
    if (!file.publish_if_absent(to_output(path))) return report_conflict(path);
    manifest_.files.insert(std::move(node));
    return {};
  }

  const SyncOptions& options_;
  std::vector<FilterEntry>& entries_;
  std::string source_directory_;
  std::string output_directory_;
  Manifest& manifest_;
  PermissionResolver& resolver_;  ///< For source paths.
  PermissionResolver output_resolver_;
  DirectoryTree tree_;
  std::map<std::string, std::size_t> index_by_source_path_;
  std::vector<std::string> output_paths_;  ///< For each entry, whether or not it is selected.
  std::set<std::string> prepared_directories_;
  std::set<std::string> reported_paths_;
};

}  // namespace

void sync_output(const SyncOptions& options, std::vector<FilterEntry>& entries, ManagedDirectory& directory,
                 ScoreCache& cache, Console& console) {
  directory.check_score_table();
  OutputSync sync(options, entries, directory);

  const InterruptGuard interrupt_guard;
  std::exception_ptr write_error;
  try {
    sync.remove_stale_files();
    sync.write_selected_files(console);
  } catch (const std::exception&) {
    write_error = std::current_exception();
  }
  sync.reconcile_entries();
  cache.compact(entries, sync.write_score_table());
  if (write_error) std::rethrow_exception(write_error);
  sync.report_user_files(console);
}

}  // namespace snellen::cli
