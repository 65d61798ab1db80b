#include "filter/directory_tree.hpp"

#include <utility>
#include <vector>

#include "files/directory_listing.hpp"

namespace snellen::cli {

DirectoryTree DirectoryTree::scan(const std::string& root) {
  DirectoryTree tree;
  for (std::vector<std::string> stack{""}; !stack.empty();) {
    const std::string directory = std::move(stack.back());
    stack.pop_back();
    tree.directories.insert(directory);
    auto listing = DirectoryListing::read(join_paths(root, directory), [](const char*) { return true; });
    if (!listing) tree.unreadable_directories.insert(directory);
    while (const char* name = listing ? listing->get_next() : nullptr) {
      const std::string path = join_paths(directory, name);
      const std::optional<FileStatus> status = stat_link(join_paths(root, path));
      if (!status) {
        tree.unreadable_directories.insert(directory);
      } else if (S_ISDIR(status->st_mode)) {
        stack.push_back(path);
      } else {
        tree.files[path] = {get_file_id(*status), status->st_nlink, S_ISREG(status->st_mode)};
      }
    }
  }
  return tree;
}

}  // namespace snellen::cli
