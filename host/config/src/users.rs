//! Letting in the people for whom agents act, who are no approvers.

use actiond_core::people::folded;
use actiond_core::policy::Policy;
use actiond_core::source::{Fault, Source};

use crate::settings::Settings;

impl Settings {
    /// Anyone at the provider can sign on as a user, but only once there is something for a user to do.
    pub(crate) fn admit_users(&mut self, policy: &Policy, source: &Source) -> Result<(), Fault> {
        let has_connections = self.has_connections();
        let Some(sign_on) = &mut self.people.sign_on else { return Ok(()) };
        sign_on.admits_users = policy.asks_users() || has_connections;
        if sign_on.groups.is_empty() && sign_on.read_only_groups.is_empty() && !sign_on.admits_users {
            return Err(source.fault(&["sso"], "nobody could log in; list `groups` or `read_only_groups`"));
        }
        Ok(())
    }

    /// Why a user might be unable to confirm a proposal, or to connect an account.
    pub(crate) fn unreachable_users(&self, policy: &Policy, source: &Source) -> Option<Fault> {
        let need = match (policy.asks_users(), self.has_connections()) {
            (true, _) => "policy asks `$user`",
            (false, true) => "users connect their own accounts",
            (false, false) => return None,
        };
        if let Some(sso) = &self.sso {
            let user_claim = self.oauth.as_ref()?.user_claim();
            let why = format!(
                "{need}, but [oauth] names users by `{user_claim}` and [sso] by `{}`; a person is recognised only under the same name, so set both to one claim",
                sso.name_claim
            );
            return (sso.name_claim != user_claim).then(|| source.fault(&["oauth"], why));
        }
        let has_entry = |user: &str| self.approvers.keys().any(|name| folded(name) == folded(user));
        let mut users = self.agents.iter().filter_map(|(name, agent)| Some((name, agent.user.as_ref()?)));
        let (agent, user) = users.find(|(_, user)| !has_entry(user))?;
        let why = format!(
            "{need}, and `{user}` cannot log in; set up [sso], or run `actiond approver add {user} --own-only`"
        );
        Some(source.fault(&["agents", agent, "user"], why))
    }
}
