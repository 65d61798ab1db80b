#include "filter/manifest.hpp"

#include <format>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "files/paths.hpp"

namespace snellen::cli {
namespace {

constexpr std::string_view kManifestHeader = "snellen filter manifest 1";

std::string format_file_record(const std::string& path, const FileRecord& record) {
  return std::format("file {:016x} {:016x} {:x} {:x} {}{}", record.digest, record.source_digest,
                     record.crop_settings, path.size(), path, record.source_path);
}

std::string format_table_record(Digest digest) {
  return std::format("table {:016x}", digest);
}

}  // namespace

Manifest::Manifest(const std::string& directory) : journal_(join_paths(directory, kManifestName), '\0') {
  journal_.read([&](std::string_view record) {
    if (exists_) return parse_record(record);
    exists_ = record == kManifestHeader;
    if (!exists_) {
      throw std::runtime_error(std::format("{}: the header is '{:.40}'; expected '{}'", journal_.get_path(),
                                           record, kManifestHeader));
    }
  });
}

void Manifest::parse_record(std::string_view record) {
  std::istringstream fields{std::string(record)};
  std::string type;
  fields >> type >> std::hex;
  const auto read_remainder = [&] {
    std::string remainder;
    std::getline(fields.ignore(), remainder, '\0');
    return remainder;
  };
  if (type == "source") {
    last_source_directory_ = read_remainder();
  } else if (type == "directory") {
    directories.insert(read_remainder());
  } else if (Digest digest = 0; type == "table" && fields >> digest) {
    table_digests.insert(digest);
  } else if (type == "file") {
    FileRecord file;
    std::size_t path_length = 0;
    fields >> file.digest >> file.source_digest >> file.crop_settings >> path_length;
    const std::string paths = read_remainder();
    if (path_length >= paths.size()) return;
    file.source_path = paths.substr(path_length);
    file.source_directory = last_source_directory_;
    files[paths.substr(0, path_length)] = std::move(file);
  }
}

void Manifest::add_file(const std::string& path, FileRecord record) {
  if (record.source_directory != last_source_directory_) journal_.append("source " + record.source_directory);
  last_source_directory_ = record.source_directory;
  journal_.append(format_file_record(path, record));
  files[path] = std::move(record);
}

void Manifest::add_directory(const std::string& path) {
  journal_.append("directory " + path);
  directories.insert(path);
}

void Manifest::add_table(Digest digest) {
  journal_.append(format_table_record(digest));
  table_digests.insert(digest);
}

void Manifest::save(const Permissions& permissions) {
  std::string contents;
  const auto append = [&](std::string_view record) { contents.append(record).push_back('\0'); };
  append(kManifestHeader);
  for (const Digest digest : table_digests) append(format_table_record(digest));
  for (const std::string& path : directories) append("directory " + path);
  std::string source_directory;
  for (const auto& [path, record] : files) {
    if (record.source_directory != source_directory) append("source " + record.source_directory);
    source_directory = record.source_directory;
    append(format_file_record(path, record));
  }
  journal_.replace(contents, permissions);
  last_source_directory_ = source_directory;
  exists_ = true;
}

}  // namespace snellen::cli
