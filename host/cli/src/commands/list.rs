//! `actiond list`.

use actiond_core::proposal::State;
use actiond_core::text::Inert;
use actiond_core::units::{Span, Timestamp};
use actiond_gate::views::{PauseList, ProposalDetail, ProposalPage, ProposalView};

use super::plans;
use crate::client::{Client, Listener};
use crate::global::Global;
use crate::{render, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Only these states
    #[arg(long, value_delimiter = ',', default_value = "pending,unknown")]
    state: Vec<State>,
    /// Every state, newest first
    #[arg(long, conflicts_with = "state")]
    all: bool,
    #[arg(long)]
    agent: Option<String>,
    #[arg(long)]
    action: Option<String>,
    /// Continue after this proposal
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// At most 200
    #[arg(long, default_value_t = 50)]
    limit: usize,
}

pub async fn run(global: &Global, args: Args) -> anyhow::Result<()> {
    let states = args.state.iter().map(|state| state.as_str()).collect::<Vec<_>>().join(",");
    let which = if args.all { ("newest_first", Some("true".into())) } else { ("state", Some(states.clone())) };
    let fields = [
        which,
        ("agent", args.agent),
        ("action", args.action),
        ("after", args.after),
        ("limit", Some(args.limit.to_string())),
        // The table shows no large value.
        ("brief", (!global.json).then(|| "true".into())),
    ];
    let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let client = Client::from_env(global, Listener::Review)?;
    let page: ProposalPage = client.get(&format!("/v1/proposals?{query}")).await?;
    // A paused agent needs a person too, and leaves nothing pending to show it.
    // Someone who sees only their own proposals is refused this.
    for pause in client.get::<PauseList>("/v1/pauses").await.map_or(Vec::new(), |list| list.pauses) {
        note!("{} is paused by {}; `actiond resume` lifts a pause.", pause.scope.in_words(), Inert(&pause.by));
    }
    if global.json {
        terminal::say_json(&page);
    } else if page.proposals.is_empty() {
        say!(
            "{}",
            if args.all {
                "There are no proposals.".into()
            } else {
                format!("Nothing is {}.", states.replace(',', " or "))
            }
        );
    } else {
        let row = |ProposalDetail { proposal: it, .. }: ProposalDetail| {
            vec![
                it.proposal_id,
                it.state.to_string(),
                Span::roughly(Timestamp::now().since(it.created_at)),
                it.intent.agent,
                it.summary,
            ]
        };
        let head = ["ID", "STATE", "AGE", "AGENT", "ACTION"].map(String::from).to_vec();
        let mut rows = vec![head];
        for detail in page.proposals {
            // A plan is decided as a whole, so its pending steps take one line.
            match detail.proposal.plan_id.clone().filter(|_| detail.proposal.state == State::Pending) {
                Some(id) if rows.iter().any(|row| row[0] == id) => {}
                Some(id) if let Some(plan) = plans::find(&client, &id).await? => {
                    let summary = format!("Plan {:?}: {}", plan.head.title, plan.totals_in_words().join("; "));
                    rows.push(row(ProposalDetail {
                        proposal: ProposalView { proposal_id: id, summary, ..detail.proposal },
                        ..detail
                    }));
                }
                _ => rows.push(row(detail)),
            }
        }
        render::table(&rows);
        if let Some(next) = &page.next {
            note!("There are more: add --after {}", Inert(next));
        }
    }
    Ok(())
}
