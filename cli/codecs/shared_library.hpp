// A codec's shared library is loaded only when a file needs it. If it were linked, every run would load
// libheif and its video codecs, and the program would not start on a machine without them.
#pragma once

#include <dlfcn.h>

#include <string>
#include <string_view>

#include "snellen/core/result.hpp"

namespace snellen::cli {

/// The library stays loaded until the program exits.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) record_error();
  }

  template <class Function>
  Function* find_function(const char* name) {
    if (!status_) return nullptr;
    void* address = dlsym(handle_, name);
    if (!address) record_error();
    return reinterpret_cast<Function*>(address);
  }

  /// An error unless the library and every requested function were found.
  const Status& get_status() const { return status_; }

 private:
  void record_error() {
    status_ = Error{ErrorCode::io, std::string("its library did not load: ") + dlerror()};
  }

  void* handle_;
  Status status_;
};

/// The one instance of `Api`, a struct of a SharedLibrary and its imports, which is loaded on first use.
template <class Api>
const Api& load_api() {
  static const Api api;
  return api;
}

/// Codec::check for a library that decodes its format whenever it loads.
template <class Api>
Status check_library(std::string_view /*format*/) {
  return load_api<Api>().library.get_status();
}

}  // namespace snellen::cli

/// Declares a member that points to the C function `name` of `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SNELLEN_IMPORT(library, name) decltype(::name)* name = library.find_function<decltype(::name)>(#name)
