//! Finds the proposal or plan that an id, or the start of one, names.

use actiond_core::text::Inert;
use actiond_gate::views::{PlanPage, ProposalPage};
use anyhow::{bail, ensure};

use crate::client::Client;

const WHOLE_ID: usize = 32;
const SHORTEST_PREFIX: usize = 8;
/// To see past all the steps of one plan.
const ENOUGH: usize = actiond_core::plan::MOST_STEPS + 2;

/// Nothing is returned unless each names exactly one proposal.
pub async fn resolve(client: &Client, given: &[String]) -> anyhow::Result<Vec<String>> {
    let mut ids = Vec::new();
    for text in given {
        let id = complete(client, text).await?;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

pub async fn complete(client: &Client, text: &str) -> anyhow::Result<String> {
    let text = text.trim();
    let digits = text.chars().filter(char::is_ascii_hexdigit).count();
    if digits >= WHOLE_ID || !text.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        return Ok(text.into());
    }
    ensure!(
        digits >= SHORTEST_PREFIX,
        "`{}` is too short; give at least {SHORTEST_PREFIX} digits of the id",
        Inert(text)
    );
    let prefix = text.to_ascii_lowercase();
    // Every state is searched, so that a prefix never passes to another proposal once its own has ended.
    let page: ProposalPage = client.get(&format!("/v1/proposals?brief=true&limit={ENOUGH}&after={prefix}")).await?;
    // Plans are listed newest first, so this starts just past the prefix.
    let plans: PlanPage = client.get(&format!("/v1/plans?limit=2&after={prefix}g")).await?;
    let plans: Vec<_> = plans.plans.into_iter().map(|it| it.plan_id).filter(|id| id.starts_with(&prefix)).collect();
    // A plan's steps are made in the same instant as it is, and are never decided alone.
    let alone = page
        .proposals
        .into_iter()
        .map(|it| it.proposal)
        .filter(|it| it.plan_id.as_ref().is_none_or(|plan| !plans.contains(plan)));
    let mut ids: Vec<_> = alone.map(|it| it.proposal_id).filter(|id| id.starts_with(&prefix)).collect();
    ids.extend(plans);
    match &ids[..] {
        [id] => Ok(id.clone()),
        [] => bail!("no proposal's id starts with `{prefix}`; `actiond list` shows them"),
        [one, other, ..] => bail!("`{prefix}` starts more than one id, such as {one} and {other}; give more of it"),
    }
}
