// The one unit that is compiled with OpenMP.
#include <functional>

#include "snellen/runtime/fork_join.hpp"

namespace snellen::detail {

// NOLINTNEXTLINE(misc-use-internal-linkage): workspace.hpp declares it.
void run_openmp_tasks(int count, const std::function<void(int)>& task) {
  // The lambda's type keeps this copy of fork_join apart from those that were compiled without OpenMP.
  fork_join(Threads{count}, count, [&](int index) { task(index); });
}

}  // namespace snellen::detail
