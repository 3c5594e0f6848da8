//! Lines on their way to a stream that may stall, such as a pipe that nobody reads.
//!
//! `tracing-appender` would start its thread before an executor can be confined, bounds lines and not
//! bytes, and prints to standard output when it cannot finish.

use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

const MOST_WAITING_BYTES: usize = 4 << 20;
/// A pipe keeps a write of this size whole, so processes that share one do not cut into each other's lines.
const LARGEST_WRITE: usize = 4096;
/// Lines gather for this long after a write, so that a busy gate does not wake the writer for each.
const GATHER: Duration = Duration::from_millis(10);
/// At exit, a stream that takes nothing for this long is given up on.
const STALLED_AFTER: Duration = Duration::from_secs(2);
const LONGEST_FLUSH: Duration = Duration::from_secs(10);

/// The log of this process.
pub static LOG: LineQueue = LineQueue::new();

pub struct LineQueue {
    state: Mutex<State>,
    has_lines: Condvar,
    has_written: Condvar,
    dropped: AtomicU64,
}

struct State {
    waiting: Vec<u8>,
    is_writing: bool,
}

impl LineQueue {
    #[expect(clippy::new_without_default, reason = "a queue is only ever a static")]
    pub const fn new() -> Self {
        let state = Mutex::new(State { waiting: Vec::new(), is_writing: false });
        Self { state, has_lines: Condvar::new(), has_written: Condvar::new(), dropped: AtomicU64::new(0) }
    }

    /// Takes whole lines, and never waits for the stream.
    pub fn push(&self, lines: &[u8]) {
        let mut state = self.state.lock();
        if state.waiting.len() >= MOST_WAITING_BYTES {
            return self.count_dropped(lines);
        }
        state.waiting.extend_from_slice(lines);
        self.has_lines.notify_one();
    }

    /// Lines that did not fit, or that the stream refused.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    /// Starts the thread that writes. Lines wait until then. `report_dropped` is told how many lines
    /// were lost once the stream takes lines again.
    pub fn start(&'static self, mut stream: impl Write + Send + 'static, report_dropped: fn(u64)) -> io::Result<()> {
        let mut reported = 0;
        let write_forever = move || {
            loop {
                let lines = self.take();
                if self.write_out(&lines, &mut stream) {
                    // The queue is emptied first, so that the report has room and stands where the gap is.
                    let lines = std::mem::take(&mut self.state.lock().waiting);
                    let dropped = self.dropped();
                    if dropped > reported {
                        report_dropped(dropped - std::mem::replace(&mut reported, dropped));
                    }
                    self.write_out(&lines, &mut stream);
                }
                std::thread::sleep(GATHER);
            }
        };
        std::thread::Builder::new().name("lines".into()).spawn(write_forever).map(drop)
    }

    /// Returns once every line is written, or the stream has stalled.
    pub fn flush(&self) {
        let started = Instant::now();
        let mut state = self.state.lock();
        while (state.is_writing || !state.waiting.is_empty()) && started.elapsed() < LONGEST_FLUSH {
            if self.has_written.wait_for(&mut state, STALLED_AFTER).timed_out() {
                return;
            }
        }
    }

    fn take(&self) -> Vec<u8> {
        let mut state = self.state.lock();
        state.is_writing = false;
        self.has_written.notify_all();
        self.has_lines.wait_while(&mut state, |state| state.waiting.is_empty());
        state.is_writing = true;
        std::mem::take(&mut state.waiting)
    }

    /// Says whether the stream took the last of them.
    fn write_out(&self, mut lines: &[u8], stream: &mut impl Write) -> bool {
        let mut is_taken = true;
        while !lines.is_empty() {
            let is_end = |byte: &u8| *byte == b'\n';
            let last_end = lines[..lines.len().min(LARGEST_WRITE)].iter().rposition(is_end);
            let end = last_end.or_else(|| lines.iter().position(is_end)).map_or(lines.len(), |at| at + 1);
            let unwritten = write_patiently(&lines[..end], stream);
            self.count_dropped(unwritten);
            self.has_written.notify_all();
            is_taken = unwritten.is_empty();
            lines = &lines[end..];
        }
        is_taken
    }

    fn count_dropped(&self, lines: &[u8]) {
        self.dropped.fetch_add(lines.iter().filter(|byte| **byte == b'\n').count() as u64, Ordering::Relaxed);
    }
}

/// Returns what the stream refused. One that was handed to us as non-blocking is only full, so it is tried again.
fn write_patiently<'a>(mut bytes: &'a [u8], stream: &mut impl Write) -> &'a [u8] {
    while !bytes.is_empty() {
        match stream.write(bytes) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                std::thread::sleep(GATHER);
            }
            _ => break,
        }
    }
    bytes
}

impl Write for &LineQueue {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.push(lines);
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
