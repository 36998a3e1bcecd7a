// The parts of linux.cpp that tests give another machine's files or calls. `root` holds proc/ and sys/.
#pragma once

#include <sched.h>

#include <vector>

#include "base/system.h"

namespace sprat {

// Of these processors, those that are not little: that have over half the capacity of the fastest.
std::vector<int> big_processors(const std::filesystem::path& root, std::vector<int> processors);

std::optional<std::string> arm_cpu_name(const std::filesystem::path& root);

// The tightest CPU quota of this process's cgroup and its ancestors, in cores.
std::optional<double> cgroup_quota(const std::filesystem::path& root);

// The move that leave_processor makes.
struct AffinityCalls {
  int (*get)(pid_t, size_t, cpu_set_t*) = sched_getaffinity;
  int (*set)(pid_t, size_t, const cpu_set_t*) = sched_setaffinity;
};
void move_off(int processor, const AffinityCalls& calls = {});

}  // namespace sprat
