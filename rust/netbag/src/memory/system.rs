//! What the operating system says of memory.

use std::path::{Path, PathBuf};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The share of free memory that a job takes unless told otherwise. The host needs some too.
const SAFE_SHARE: f64 = 0.7;

/// The budget for a job without a `memory_limit`.
pub fn default_limit() -> usize {
    let mut system = System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let in_cgroup = free_in_cgroup(Path::new("/sys/fs/cgroup"), &membership);
    (system.available_memory().min(in_cgroup.unwrap_or(u64::MAX)) as f64 * SAFE_SHARE) as usize
}

/// The least headroom among the process's cgroup and those above it.
///
/// sysinfo reads only the root group, which misses the limits that Slurm and systemd set. The page cache is not
/// counted as used, since the kernel drops it before it kills anything. Shared memory, such as a tmpfs, it cannot
/// drop. Past `memory.high` a process is not killed, but is slowed to a crawl.
fn free_in_cgroup(root: &Path, membership: &str) -> Option<u64> {
    let groups = membership.lines().filter_map(|line| match line.split_once(':')?.1.split_once(':')? {
        ("", group) => Some((root.to_owned(), group, &["memory.max", "memory.high"][..], ["anon", "shmem"])),
        ("memory", group) => {
            Some((root.join("memory"), group, &["memory.limit_in_bytes"][..], ["total_rss", "total_shmem"]))
        }
        _ => None,
    });
    let headroom = |(mount, group, limit_files, used_keys): (PathBuf, &str, &[&str], [&str; 2])| {
        let of_one = |group: &Path| {
            let read = |name: &str| std::fs::read_to_string(mount.join(group).join(name)).ok();
            let limit = limit_files.iter().filter_map(|file| read(file)?.trim().parse::<u64>().ok()).min()?;
            let statistics = read("memory.stat")?;
            let used = statistics.lines().filter_map(|line| line.split_once(' '));
            let used =
                used.filter(|(key, _)| used_keys.contains(key)).flat_map(|(_, bytes)| bytes.parse::<u64>());
            Some(limit.saturating_sub(used.sum()))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(of_one).min()
    };
    groups.filter_map(headroom).min()
}

/// The resident size of the whole process.
pub fn resident_bytes() -> Option<u64> {
    let process = sysinfo::get_current_pid().ok()?;
    let mut system = System::new();
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[process]), false, memory);
    Some(system.process(process)?.memory())
}

/// Asks the allocator to hand its free pages back to the system.
pub fn return_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: malloc_trim has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_above_the_process_counts() {
        let root = tempfile::tempdir().unwrap();
        for (group, limit) in [("slurm", "9000"), ("slurm/job", "5000"), ("slurm/job/step", "max")] {
            let folder = root.path().join(group);
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join("memory.max"), format!("{limit}\n")).unwrap();
            std::fs::write(folder.join("memory.stat"), "file 3000\nanon 1000\n").unwrap();
        }
        assert_eq!(free_in_cgroup(root.path(), "0::/slurm/job/step\n"), Some(4000));
        assert_eq!(free_in_cgroup(root.path(), "0::/elsewhere\n"), None);
    }

    #[test]
    fn shared_memory_is_used_and_the_soft_limit_counts() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(root.path().join(name), text).unwrap();
        write("memory.max", "9000\n");
        write("memory.stat", "anon 1000\nfile 3000\nshmem 2000\nshmem_thp 500\n");
        assert_eq!(free_in_cgroup(root.path(), "0::/\n"), Some(6000));
        write("memory.high", "5000\n");
        assert_eq!(free_in_cgroup(root.path(), "0::/\n"), Some(2000));
        write("memory.max", "max\n");
        assert_eq!(free_in_cgroup(root.path(), "0::/\n"), Some(2000));
    }
}
