//! How fast each agent may propose.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const BURST: Duration = Duration::from_secs(1);

/// For each agent, when its allowance will be whole again.
#[derive(Default)]
pub(crate) struct Rates(Mutex<HashMap<String, Instant>>);

impl Rates {
    pub fn admit(&self, agent: &str, per_second: NonZeroUsize, now: Instant) -> bool {
        let mut agents = self.0.lock();
        let whole_at = agents.entry(agent.into()).or_insert(now);
        let after = (*whole_at).max(now) + BURST / per_second.get().try_into().unwrap_or(u32::MAX);
        let admitted = after <= now + BURST;
        if admitted {
            *whole_at = after;
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agent_gets_one_second_of_burst_and_then_its_rate() {
        let rates = Rates::default();
        let start = Instant::now();
        let four = NonZeroUsize::new(4).unwrap();
        let admitted =
            |agent, millis| (0..9).filter(|_| rates.admit(agent, four, start + Duration::from_millis(millis))).count();
        assert_eq!([admitted("a", 0), admitted("b", 0), admitted("a", 500), admitted("a", 9000)], [4, 4, 2, 4]);
    }
}
