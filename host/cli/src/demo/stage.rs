//! What the demo runs on: a real installation in a temporary folder, and a real gate.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use actiond_config::{Installation, edit};
use actiond_core::proposal::State;
use actiond_gate::views::{ProposalDetail, ProposalView};
use actiond_secrets::{SecretFolder, SecretString, random_key};
use actiond_service::Service;
use serde_json::{Value, json};

use super::payments::Payments;
use crate::client::Client;
use crate::commands::{init, people};

pub const APPROVER: &str = "finance-lead";

pub struct Stage {
    pub payments: Payments,
    pub payments_address: SocketAddr,
    pub agent: Client,
    pub approver: Client,
    pub approver_token: String,
    pub service: Service,
    folder: tempfile::TempDir,
}

impl Stage {
    pub async fn open() -> anyhow::Result<Self> {
        let (payments, payments_address) = Payments::start((Ipv4Addr::LOCALHOST, 0).into(), false).await?;
        let folder = tempfile::Builder::new().prefix("actiond-demo-").tempdir()?;
        let file = folder.path().join("actiond.toml");
        init::create(&file, init::Stripe::StandIn(&format!("http://{payments_address}").parse()?))?;
        edit::settings(&file, |_, document| {
            ["agent_listen", "review_listen"]
                .iter()
                .for_each(|key| edit::set(&mut document["gate"][key], "127.0.0.1:0"));
            anyhow::Ok(())
        })?;
        let secrets = SecretFolder::at(folder.path().join("secrets"));
        secrets.write("stripe_key", &SecretString::from(format!("sk_test_{}", random_key())))?;
        let agent = people::add(&file, "agent", "support-bot", [])?;
        let approver = people::add(&file, "approver", APPROVER, [])?;
        let service = Service::start(Installation::open(&file)?, secrets).await?;
        Ok(Self {
            agent: Client::new(&format!("http://{}", service.agent_address), agent)?,
            approver: Client::new(&format!("http://{}", service.review_address), approver.clone())?,
            approver_token: approver,
            payments,
            payments_address,
            service,
            folder,
        })
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub async fn propose(&self, body: Value) -> anyhow::Result<ProposalView> {
        self.agent.post("/v1/proposals", &body).await
    }

    pub async fn approve(&self, proposal: &ProposalView) -> anyhow::Result<ProposalDetail> {
        let route = format!("/v1/proposals/{}/approve", proposal.proposal_id);
        self.approver.post(&route, &json!({ "intent_hash": proposal.intent_hash })).await
    }

    pub async fn detail(&self, proposal: &ProposalView) -> anyhow::Result<ProposalDetail> {
        self.approver.get(&format!("/v1/proposals/{}", proposal.proposal_id)).await
    }

    /// Returns once an approved proposal has ended, or has gone back to people.
    pub async fn after_run(&self, proposal: &ProposalView) -> anyhow::Result<ProposalDetail> {
        loop {
            let detail = self.detail(proposal).await?;
            if !matches!(detail.proposal.state, State::Approved | State::Running) {
                return Ok(detail);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn outcome(&self, proposal: &ProposalView) -> anyhow::Result<ProposalView> {
        self.agent.get(&format!("/v1/proposals/{}?wait=60", proposal.proposal_id)).await
    }

    pub async fn close(self) {
        self.service.drain().await;
    }
}
