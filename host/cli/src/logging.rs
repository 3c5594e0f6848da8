//! The log of `actiond serve`. Lines go through a queue, so that nothing waits for standard error.

use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::AsFd;

use actiond_server::LOG;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Only actiond's own events are logged. Libraries' debug output can hold URLs and headers, and so
/// credentials.
pub fn start_collecting(level: tracing::Level, json: bool) {
    let lines = tracing_subscriber::fmt::layer().with_writer(|| &LOG).with_target(false).log_internal_errors(false);
    let lines = if json {
        lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
    } else {
        lines.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed()
    };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("actiond", level)).init();
}

/// It starts a thread, so an executor must be confined first.
pub fn start_writing() -> std::io::Result<()> {
    // With a handle of its own, a stalled write does not hold the lock of `std::io::stderr`.
    let stream = File::from(std::io::stderr().as_fd().try_clone_to_owned()?);
    LOG.start(stream, |lines| {
        tracing::error!(lines, "log lines were dropped, because standard error did not take them")
    })?;
    std::panic::set_hook(Box::new(|panic| {
        LOG.push(format!("{panic}\n").as_bytes());
        let backtrace = std::backtrace::Backtrace::capture();
        if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
            LOG.push(backtrace.to_string().as_bytes());
        }
        // A panic on this thread ends the process.
        if std::thread::current().name() == Some("main") {
            LOG.flush();
        }
    }));
    crate::terminal::send_errors_to(&LOG);
    Ok(())
}
