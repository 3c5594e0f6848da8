//! The options of commands that reach a registry or a URL, and their progress.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use actiond_core::text::Inert;
use actiond_package::pack::Network;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// A smaller layer is done at once.
const SMALLEST_SHOWN: usize = 10_000;

#[derive(clap::Args)]
pub struct NetworkArgs {
    /// Certificates to trust for a registry or a URL, beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Reach a registry or a URL beyond loopback by plain http
    #[arg(long)]
    allow_http: bool,
}

impl NetworkArgs {
    pub fn open(&self) -> anyhow::Result<Network> {
        let last_shown = Cell::new(Instant::now());
        let progress = move |title: &str, done: usize, total: Option<usize>| {
            let is_due = done == 0 || Some(done) == total || last_shown.get().elapsed() >= PROGRESS_EVERY;
            if is_due && total.unwrap_or(done) >= SMALLEST_SHOWN {
                last_shown.set(Instant::now());
                let of_total = total.map(|total| format!(" of {}", total.div_ceil(1000))).unwrap_or_default();
                note!("  {}: {}{of_total} kB", Inert(title), done.div_ceil(1000));
            }
        };
        Ok(Network::new(self.ca_file.as_deref(), self.allow_http, Box::new(progress))?)
    }
}
