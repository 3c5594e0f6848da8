//! Talking to a person. Results go to standard output, and everything else to standard error.

use std::io::{BufRead, ErrorKind, IsTerminal, Write};
use std::sync::OnceLock;

use actiond_core::text::{Inert, is_hidden};
use actiond_server::LineQueue;

/// `println!`, except that a closed pipe, as after `| head`, is not a crash.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        $crate::terminal::note_output(writeln!(std::io::stdout(), $($text)*));
    }};
}

static LOST_OUTPUT: OnceLock<std::io::Error> = OnceLock::new();

pub fn note_output(written: std::io::Result<()>) {
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        _ = LOST_OUTPUT.set(error);
    }
}

/// A token or a checkpoint that never reached its file must not pass for one that did.
pub fn check_output() -> anyhow::Result<()> {
    LOST_OUTPUT.get().map_or(Ok(()), |error| anyhow::bail!("the command ran, but its output was not written: {error}"))
}

/// Like [`say!`], on standard error.
macro_rules! note {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stderr(), $($text)*);
    }};
}

static ERROR_QUEUE: OnceLock<&LineQueue> = OnceLock::new();

/// A service's last words follow its log, and must not keep it from stopping.
pub fn send_errors_to(queue: &'static LineQueue) {
    _ = ERROR_QUEUE.set(queue);
}

pub fn report(error: &anyhow::Error) {
    for (at, line) in format!("{error:#}").lines().enumerate() {
        let line = format!("{} {}", if at == 0 { "error:" } else { "      " }, Inert(line));
        match ERROR_QUEUE.get() {
            Some(queue) => queue.push(format!("{line}\n").as_bytes()),
            None => note!("{line}"),
        }
    }
}

pub fn say_json(value: &impl serde::Serialize) {
    say!("{}", inert_json(&format!("{:#}", serde_json::json!(value))));
}

/// JSON is read in terminals too, so characters that would act on one are written as escapes.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && is_hidden(c) {
            inert.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")))
        } else {
            inert.push(c)
        }
    }
    inert
}

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal()
}

/// Anything but a yes is a no.
pub fn confirm(question: &str) -> anyhow::Result<bool> {
    write!(std::io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().lock().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Reads one line without showing it.
pub fn read_hidden(prompt: &str) -> anyhow::Result<String> {
    use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
    let input = std::io::stdin();
    let usual = tcgetattr(&input)?;
    let mut hidden = usual.clone();
    hidden.local_modes = (hidden.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    tcsetattr(&input, OptionalActions::Now, &hidden)?;
    let mut line = String::new();
    let read = write!(std::io::stderr(), "{prompt}").and_then(|()| input.lock().read_line(&mut line));
    tcsetattr(&input, OptionalActions::Now, &usual)?;
    Ok(read.map(|_| line)?)
}
