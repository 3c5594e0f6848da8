//! How long a command waits for a proposal, and what it then exits with.

use std::process::ExitCode;
use std::time::Duration;

use actiond_core::proposal::State;

/// For a proposal that has ended other than in success, or has gone back to people. Scripts can tell it from an error.
pub const NOT_DONE: u8 = 3;

pub fn exit_code(state: State) -> ExitCode {
    if state.has_ended() && state != State::Succeeded { ExitCode::from(NOT_DONE) } else { ExitCode::SUCCESS }
}

/// How long `approve` stays to see the run's outcome.
pub(super) const PATIENCE: Duration = Duration::from_secs(35);
