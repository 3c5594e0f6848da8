//! How much each agent may ask in a second.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Proposals,
    Polls,
    Bytes,
    Values,
}

impl Counted {
    /// An idle agent saves up this much of its allowance.
    fn burst(self) -> Duration {
        Duration::from_secs(match self {
            Self::Proposals => 1,
            Self::Bytes | Self::Values => 4,
            // After a restart, every wait is taken up again at once.
            Self::Polls => 10,
        })
    }
}

/// For each agent and each thing that is counted, when its allowance will be whole again.
#[derive(Default)]
pub(crate) struct Rates(Mutex<HashMap<String, [Instant; 4]>>);

impl Rates {
    /// Counts one, unless that would be too many.
    pub fn admit(&self, agent: &str, counted: Counted, per_second: usize, now: Instant) -> bool {
        self.with(agent, counted, now, |whole_at| {
            let after = *whole_at + cost(1, per_second);
            let admitted = after <= now + counted.burst();
            if admitted {
                *whole_at = after;
            }
            admitted
        })
    }

    /// Counts what has been taken already. So one input of any legal size gets through, and is then paid off.
    pub fn charge(&self, agent: &str, counted: Counted, amount: usize, per_second: usize, now: Instant) {
        self.with(agent, counted, now, |whole_at| *whole_at += cost(amount, per_second));
    }

    /// How long until the agent has paid off what it took beyond its allowance.
    pub fn debt(&self, agent: &str, counted: Counted, now: Instant) -> Duration {
        self.with(agent, counted, now, |whole_at| whole_at.saturating_duration_since(now + counted.burst()))
    }

    fn with<T>(&self, agent: &str, counted: Counted, now: Instant, act: impl FnOnce(&mut Instant) -> T) -> T {
        let mut agents = self.0.lock();
        let whole_at = &mut agents.entry(agent.into()).or_insert([now; 4])[counted as usize];
        *whole_at = now.max(*whole_at);
        act(whole_at)
    }
}

fn cost(amount: usize, per_second: usize) -> Duration {
    Duration::from_nanos((amount as u128 * 1_000_000_000 / per_second.max(1) as u128) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agent_gets_one_second_of_burst_and_then_its_rate() {
        let rates = Rates::default();
        let start = Instant::now();
        let admitted = |agent, millis| {
            (0..9).filter(|_| rates.admit(agent, Counted::Proposals, 4, start + Duration::from_millis(millis))).count()
        };
        assert_eq!([admitted("a", 0), admitted("b", 0), admitted("a", 500), admitted("a", 9000)], [4, 4, 2, 4]);
    }

    #[test]
    fn what_is_taken_beyond_the_burst_is_a_debt_of_that_agent_alone() {
        let rates = Rates::default();
        let start = Instant::now();
        rates.charge("a", Counted::Bytes, 400, 100, start);
        assert_eq!(rates.debt("a", Counted::Bytes, start), Duration::ZERO);
        rates.charge("a", Counted::Bytes, 300, 100, start);
        assert_eq!(rates.debt("a", Counted::Bytes, start), Duration::from_secs(3));
        assert_eq!(rates.debt("a", Counted::Bytes, start + Duration::from_secs(3)), Duration::ZERO);
        assert_eq!(rates.debt("a", Counted::Values, start), Duration::ZERO);
        assert_eq!(rates.debt("b", Counted::Bytes, start), Duration::ZERO);
    }
}
