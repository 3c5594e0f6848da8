//! When to go through the `handlers/` folder.

use std::path::Path;

use crate::folder_changes::FolderChanges;

/// With no sign of a change, the folder is gone through so seldom that a poll stamps this many manifests on average.
const MANIFESTS_PER_POLL: usize = 100;
/// A file is read on the second poll that sees it, and one more covers a change within the clock's tick.
const POLLS_AFTER_A_SIGN: usize = 3;

#[derive(Default)]
pub(crate) struct Schedule {
    changes: FolderChanges,
    eager_polls: usize,
    idle_polls: usize,
}

impl Schedule {
    /// Call it at each poll. `is_unsettled` says that the last scan saw a change that it has not yet read.
    pub fn is_due(&mut self, folder: &Path, manifests: usize, is_unsettled: bool) -> bool {
        if self.changes.take(folder) {
            self.eager_polls = POLLS_AFTER_A_SIGN;
        }
        self.idle_polls += 1;
        let is_due = is_unsettled || self.eager_polls > 0 || self.idle_polls * MANIFESTS_PER_POLL >= manifests;
        if is_due {
            self.eager_polls = self.eager_polls.saturating_sub(1);
            self.idle_polls = 0;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_folder_is_gone_through_seldom_but_at_once_after_a_change() {
        let folder = tempfile::tempdir().unwrap();
        let mut schedule = Schedule::default();
        let mut scans =
            |polls, manifests| (0..polls).filter(|_| schedule.is_due(folder.path(), manifests, false)).count();
        assert_eq!(scans(10, 100), 10);
        assert_eq!(scans(100, 5000), 2);
        std::fs::write(folder.path().join("a.toml"), "added").unwrap();
        assert_eq!(scans(10, 5000), POLLS_AFTER_A_SIGN);
        if cfg!(target_os = "linux") {
            std::fs::write(folder.path().join("a.toml"), "written in place").unwrap();
            assert_eq!(scans(10, 5000), POLLS_AFTER_A_SIGN);
        }
    }
}
