//! The optional classifier. It is asked only about what policy would allow, and all that it can do
//! is send that to a person.

use actiond_config::settings::AdvisorSettings;
use actiond_core::json;
use actiond_core::lifecycle::Advice;
use actiond_core::proposal::{Origin, Proposal};
use actiond_core::text::excerpt;
use actiond_core::units::Span;
use actiond_net::{NetError, read_success};
use actiond_secrets::{ExposeSecret, SecretError};
use serde_json::json;

use crate::Gate;

const LARGEST_ANSWER: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
enum AdvisorError {
    #[error("no answer within {0}")]
    Timeout(Span),
    #[error(transparent)]
    Token(#[from] SecretError),
    #[error(transparent)]
    Network(#[from] NetError),
    #[error("its answer is not strict JSON")]
    NotJson,
    #[error("its answer has no `verdict` of `allow` or `escalate`")]
    NoVerdict,
}

impl Gate {
    /// `words` holds the reason and evidence, which for a plan are on its first step.
    pub(crate) async fn consult(&self, advisor: &AdvisorSettings, proposal: &Proposal, words: &Origin) -> Advice {
        let answer = tokio::time::timeout(advisor.timeout.0, self.ask(advisor, proposal, words)).await;
        answer.unwrap_or(Err(AdvisorError::Timeout(advisor.timeout))).unwrap_or_else(|error| {
            let words = error.to_string();
            tracing::warn!(proposal_id = proposal.id, cause = words, "the advisor was not heard");
            Advice::Escalate { reason: "The advisor gave no usable answer", words }
        })
    }

    async fn ask(
        &self,
        advisor: &AdvisorSettings,
        proposal: &Proposal,
        words: &Origin,
    ) -> Result<Advice, AdvisorError> {
        let mut question = json!(proposal.intent);
        question["proposal_id"] = json!(proposal.id);
        question["summary"] = json!(proposal.summary);
        question["reason"] = json!(words.reason);
        question["evidence"] = json!(words.evidence);
        question["session"] = json!(proposal.origin.session);
        question["flags"] = json!(proposal.flags);
        if let Some(plan) = &proposal.plan {
            question["plan"] = json!({ "title": plan.title, "step": plan.position + 1, "steps": plan.count });
        }
        if let Some(facts) = &proposal.facts {
            question["facts"] = json!(facts.values);
        }
        let mut request =
            self.client(&advisor.url, advisor.ca_file.as_deref())?.post(advisor.url.clone()).json(&question);
        let secret = advisor.secret.as_ref().map(|name| self.secrets.advisor_token(name)).transpose()?;
        if let Some(secret) = &secret {
            request = request.bearer_auth(secret.expose_secret());
        }
        let answer = json::parse_wide(&read_success(request, LARGEST_ANSWER).await?, json::MAX_DEPTH);
        let answer = answer.map_err(|_| AdvisorError::NotJson)?;
        let words = answer["reason"].as_str().unwrap_or("It gave no reason.");
        let words = secret.map_or(words.into(), |secret| words.replace(secret.expose_secret(), "[redacted]"));
        match answer["verdict"].as_str() {
            Some("allow") => Ok(Advice::NoObjection),
            Some("escalate") => {
                Ok(Advice::Escalate { reason: "The advisor asked for a review", words: excerpt(&words, 2000).into() })
            }
            _ => Err(AdvisorError::NoVerdict),
        }
    }
}
