//! The limit on what an expression may cost. It counts steps and not time, so that every gate and
//! executor gives the same verdict.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// A step stands for about 20 ns of work, or 16 bytes of memory.
pub const MOST_STEPS: u64 = 10_000_000;

thread_local! {
    /// The steps that have been spent, while a limit is in force.
    static SPENT: Cell<Option<u64>> = const { Cell::new(None) };
    static LIMIT: Cell<u64> = const { Cell::new(MOST_STEPS) };
}

/// What an evaluation unwinds with when it passes its limit.
pub(super) struct OverLimit;

/// The expressions that `work` evaluates share one limit, as those of a `for_each`'s items must.
pub(crate) fn under_one_limit<T>(work: impl FnOnce() -> T) -> T {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            SPENT.set(None);
        }
    }
    if SPENT.get().is_some() {
        return work();
    }
    SPENT.set(Some(0));
    LIMIT.set(MOST_STEPS);
    let _reset = Reset;
    work()
}

/// For work other than an expression that charges the meter. Gives `None` if it passes the limit.
pub(crate) fn within_limit<T>(work: impl FnOnce() -> T) -> Option<T> {
    match under_one_limit(|| catch_unwind(AssertUnwindSafe(work))) {
        Ok(value) => Some(value),
        Err(cause) if cause.is::<OverLimit>() => None,
        Err(cause) => resume_unwind(cause),
    }
}

/// Raises the limit that is in force, and returns it.
pub(super) fn allow(further_steps: u64) -> u64 {
    LIMIT.set(LIMIT.get().max(MOST_STEPS.saturating_add(further_steps)));
    LIMIT.get()
}

pub(crate) fn is_over_limit() -> bool {
    SPENT.get().is_some_and(|spent| spent > LIMIT.get())
}

/// Past the limit it unwinds to the start of the evaluation. An error would not do, since `||`, `&&`,
/// `all` and `exists` absorb errors and go on.
pub(crate) fn spend(steps: u64) {
    SPENT.set(SPENT.get().map(|spent| spent.saturating_add(steps)));
    if is_over_limit() {
        resume_unwind(Box::new(OverLimit));
    }
}
