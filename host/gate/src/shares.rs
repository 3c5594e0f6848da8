//! Something of which a gate has only so many, such as waits. No agent may hold more than three quarters
//! of what the others have left, so there is always some for the next.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) struct Shares {
    total: usize,
    held: Arc<Mutex<HashMap<String, usize>>>,
}

/// It is given back when it is dropped.
pub(crate) struct Share {
    agent: String,
    held: Arc<Mutex<HashMap<String, usize>>>,
}

impl Shares {
    pub fn new(total: usize) -> Self {
        Self { total, held: Arc::default() }
    }

    pub fn take(&self, agent: &str) -> Option<Share> {
        let mut held = self.held.lock();
        let own = held.get(agent).copied().unwrap_or(0);
        let left_by_others = self.total - (held.values().sum::<usize>() - own);
        if own >= left_by_others - left_by_others / 4 {
            return None;
        }
        held.insert(agent.into(), own + 1);
        Some(Share { agent: agent.into(), held: self.held.clone() })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut held = self.held.lock();
        match held.get_mut(&self.agent) {
            Some(own) if *own > 1 => *own -= 1,
            _ => _ = held.remove(&self.agent),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_greedy_agent_leaves_a_quarter_and_the_total_is_never_passed() {
        let shares = Shares::new(64);
        let take_all = |agent| std::iter::from_fn(|| shares.take(agent)).collect::<Vec<_>>();
        let taken = ["a", "b", "c", "d", "e"].map(take_all);
        assert_eq!(taken.each_ref().map(Vec::len), [48, 12, 3, 1, 0]);
        drop(taken);
        assert_eq!(take_all("e").len(), 48);
    }
}
