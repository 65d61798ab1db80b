#include "files/directory_listing.hpp"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <string_view>

#include "errors.hpp"

namespace snellen::cli {

Result<DirectoryListing> DirectoryListing::read(const std::string& directory, const Predicate& predicate) {
  const std::unique_ptr<DIR, decltype([](DIR* open) { closedir(open); })> stream(opendir(directory.c_str()));
  if (!stream) return make_errno_error("list the directory");
  DirectoryListing listing;
  std::string& names = listing.names_;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (!entry && errno != 0) return make_errno_error("list the directory");
    if (!entry) break;
    const std::string_view name = entry->d_name;
    if (name == "." || name == ".." || !predicate(entry->d_name)) continue;
    listing.offsets_.push_back(names.size());
    names.append(name).push_back('\0');
  }
  std::ranges::sort(listing.offsets_,
                    [&](std::size_t a, std::size_t b) { return std::strcmp(&names[a], &names[b]) < 0; });
  return listing;
}

}  // namespace snellen::cli
