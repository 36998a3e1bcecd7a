// Everything that only Linux offers, with a plain answer elsewhere.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace sprat {

// Physical cores that this process may use, within its affinity mask and its cgroup's quota.
int usable_cores();

// The tightest CPU quota of this process's cgroup and its ancestors, in cores. `root` holds proc/ and sys/.
std::optional<double> cgroup_quota(const std::filesystem::path& root);

// Of the level 1 data cache or the level 2 cache of one core.
std::optional<size_t> cache_bytes(int level);

void prefer_huge_pages(void* start, size_t size);

}  // namespace sprat
