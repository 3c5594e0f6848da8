//! How often strangers may make something happen. It is one count for all of them, so it keeps
//! nothing about any, and no change of address gets round it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const BURST: u32 = 10;
const REFILL: Duration = Duration::from_secs(6);

#[derive(Default)]
pub(crate) struct Allowance(Mutex<State>);

#[derive(Default)]
struct State {
    whole_at: Option<Instant>,
    refused: u64,
}

impl Allowance {
    /// Gives how many were refused since the last that was not, or else how long until there is room.
    pub fn take(&self, now: Instant) -> Result<u64, Duration> {
        let mut state = self.0.lock();
        let after = state.whole_at.map_or(now, |whole_at| whole_at.max(now)) + REFILL;
        let wait = after.saturating_duration_since(now + BURST * REFILL);
        if !wait.is_zero() {
            state.refused += 1;
            return Err(wait);
        }
        state.whole_at = Some(after);
        Ok(std::mem::take(&mut state.refused))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_and_then_ten_a_minute() {
        let allowance = Allowance::default();
        let start = Instant::now();
        assert_eq!((0..25).filter(|_| allowance.take(start).is_ok()).count(), 10);
        assert_eq!(allowance.take(start + Duration::from_secs(2)), Err(Duration::from_secs(4)));
        assert_eq!(allowance.take(start + Duration::from_secs(6)), Ok(16));
    }
}
