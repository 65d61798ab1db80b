// The record of what `filter` wrote to an output directory, and so may change or remove.
#pragma once

#include <map>
#include <set>
#include <string>

#include "filter/digest.hpp"
#include "filter/journal.hpp"

namespace snellen::cli {

inline constexpr const char* kManifestName = ".snellen-manifest";

struct FileRecord {
  Digest digest = 0;  ///< Of the file as it was written.
  Digest source_digest = 0;
  Digest crop_settings = 0;  ///< 0 for a copy or a link.
  std::string source_path;   ///< Relative to `source_directory`.
  std::string source_directory;
};

/// A journal of NUL-terminated records, with paths relative to the output directory:
///
///   snellen filter manifest 1
///   source ABSOLUTE_DIRECTORY       applies to the file records after it
///   directory PATH
///   file DIGEST SOURCE_DIGEST CROP_SETTINGS PATH_LENGTH PATHSOURCE_PATH
///   table DIGEST                    of scores.csv
///
/// A record is appended before its file appears, so a killed run leaves no file without one. Paths in it are
/// only looked up, never opened: a damaged manifest cannot lead outside the output directory.
class Manifest {
 public:
  /// Loads the manifest in `directory`, if there is one. Throws if its version is unknown.
  explicit Manifest(const std::string& directory);

  bool exists() const { return exists_; }

  /// These update the members below, and append to the file.
  void add_file(const std::string& path, FileRecord record);
  void add_directory(const std::string& path);
  void add_table(Digest digest);

  /// Replaces the file with the current members.
  void save(const Permissions& permissions);

  std::map<std::string, FileRecord> files;
  std::set<std::string> directories;  ///< "" is the output directory itself.
  std::set<Digest> table_digests;

 private:
  void parse_record(std::string_view record);

  Journal journal_;
  bool exists_ = false;
  std::string last_source_directory_;
};

}  // namespace snellen::cli
