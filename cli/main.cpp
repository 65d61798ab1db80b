#include <csignal>
#include <exception>
#include <new>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "arguments.hpp"
#include "errors.hpp"
#include "interrupt.hpp"
#include "output/console.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): only if printing the error message itself fails.
int main(int argc, char** argv) {
  namespace cli = snellen::cli;

  // With these ignored, a closed pipe or a file size limit is a write error, and destructors still run.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  cli::install_interrupt_handlers();

#ifdef __GLIBC__
  // By default glibc raises this threshold to the size of a model file that was freed, and then keeps a
  // decoder's buffers resident during inference.
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
#endif

  cli::Console console;
  try {
    cli::Options options;
    if (const cli::Command command = cli::parse_arguments(argc, argv, options, console)) {
      command(options, console);
    }
  } catch (const cli::UsageError& error) {
    console.print_error(error.what());
    return cli::kExitUsageError;
  } catch (const std::bad_alloc&) {
    console.print_error("out of memory");
  } catch (const std::exception& error) {
    console.print_error(error.what());
  }
  return console.get_error_count() == 0 ? cli::kExitSuccess : cli::kExitFailure;
}
