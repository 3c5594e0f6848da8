//! Cheap signs that a folder has changed, so that a large one need not be gone through at every poll.
//! Some changes give no sign, such as an edit to the target of a link.

use std::path::Path;

use crate::catalog::{Stamp, stamp};

#[derive(Default)]
pub(crate) struct FolderChanges {
    /// It moves when a file is added, renamed or removed, on nearly any file system.
    stamp: Stamp,
    /// These also tell of a file that is written in place.
    notifications: Option<Notifications>,
}

impl FolderChanges {
    /// Whether there has been a sign since the last call.
    pub fn take(&mut self, folder: &Path) -> bool {
        let stamp = stamp(folder);
        if std::mem::replace(&mut self.stamp, stamp) != stamp {
            // It may be another folder now.
            self.notifications = Notifications::open(folder);
            return true;
        }
        self.notifications.as_ref().is_some_and(Notifications::take)
    }
}

#[cfg(target_os = "linux")]
struct Notifications(std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl Notifications {
    fn open(folder: &Path) -> Option<Self> {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
        let events = init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
        add_watch(&events, folder, WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB).ok()?;
        Some(Self(events))
    }

    fn take(&self) -> bool {
        rustix::io::read(&self.0, &mut vec![0; 64 << 10][..]).is_ok()
    }
}

#[cfg(not(target_os = "linux"))]
struct Notifications;

#[cfg(not(target_os = "linux"))]
impl Notifications {
    fn open(_: &Path) -> Option<Self> {
        None
    }

    fn take(&self) -> bool {
        false
    }
}
