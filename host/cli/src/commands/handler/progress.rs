//! What the author is told while a handler is opened and compiled.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use actiond_core::units::Size;
use actiond_package::Package;

const PROGRESS_EVERY: Duration = Duration::from_secs(3);

pub fn open(name: &str, limit: Size) -> anyhow::Result<Package> {
    let package = Package::open(name, limit)?;
    if let Some(source) = package.stale_source() {
        note!("warning: {source} is newer than the component; `actiond handler build` brings it up to date");
    }
    Ok(package)
}

/// Shows that the compiler is still at work, until what this returns is dropped.
pub fn compiling(package: &Package) -> impl Sized + use<> {
    note!("Compiling {} ({} kB)…", package.manifest.action, package.component.len().div_ceil(1000));
    let started = Instant::now();
    let (working, done) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        while done.recv_timeout(PROGRESS_EVERY) == Err(RecvTimeoutError::Timeout) {
            note!("  still compiling, {} s", started.elapsed().as_secs());
        }
    });
    working
}
