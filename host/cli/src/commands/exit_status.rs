//! How long a command waits for a proposal, and what it then exits with.

use std::process::ExitCode;
use std::time::Duration;

use actiond_core::proposal::State;

/// 3 when a proposal has ended other than in success, so that scripts can tell it from an error.
pub fn exit_code(state: State) -> ExitCode {
    if state.has_ended() && state != State::Succeeded { ExitCode::from(3) } else { ExitCode::SUCCESS }
}

/// How long `approve` stays to see the run's outcome.
pub(super) const PATIENCE: Duration = Duration::from_secs(35);
