//! Finds the proposal that an id, or the start of one, names.

use actiond_core::text::Inert;
use actiond_gate::views::ProposalPage;
use anyhow::{bail, ensure};

use crate::client::Client;

const WHOLE_ID: usize = 32;
const SHORTEST_PREFIX: usize = 8;

/// Nothing is returned unless each names exactly one proposal.
pub async fn resolve(client: &Client, given: &[String]) -> anyhow::Result<Vec<String>> {
    let mut ids = Vec::new();
    for text in given {
        let id = complete(client, text.trim()).await?;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

async fn complete(client: &Client, text: &str) -> anyhow::Result<String> {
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
    let page: ProposalPage = client.get(&format!("/v1/proposals?brief=true&limit=2&after={prefix}")).await?;
    let ids = page.proposals.into_iter().map(|it| it.proposal.proposal_id);
    match &ids.filter(|id| id.starts_with(&prefix)).collect::<Vec<_>>()[..] {
        [id] => Ok(id.clone()),
        [] => bail!("no proposal's id starts with `{prefix}`; `actiond list` shows them"),
        several => bail!("`{prefix}` starts more than one id, such as {}; give more of it", several.join(" and ")),
    }
}
