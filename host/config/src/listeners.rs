//! A gate's listeners, as one list.

use crate::roles::Tls;
use crate::settings::{GateSettings, Listen};

/// One of a gate's listeners. `name` is `agent`, `review` or `executor`.
pub struct ListenerSettings<'a> {
    pub name: &'static str,
    pub listen: Listen,
    pub tls: Option<&'a Tls>,
}

impl GateSettings {
    pub fn listeners(&self) -> impl Iterator<Item = ListenerSettings<'_>> {
        let all = [
            ("agent", Some(self.agent_listen), &self.agent_tls),
            ("review", Some(self.review_listen), &self.review_tls),
            ("executor", self.executor_listen, &self.executor_tls),
        ];
        all.into_iter()
            .filter_map(|(name, listen, tls)| Some(ListenerSettings { name, listen: listen?, tls: tls.as_ref() }))
    }
}
