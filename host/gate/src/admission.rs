//! Holds each agent to its rates, before any work is done for it.

use std::fmt::Display;
use std::time::{Duration, Instant};

use serde_json::Value;

use actiond_core::weight::Weight;

use crate::computing::Payer;
use crate::rate::Counted;
use crate::{Caller, Code, Gate, Refusal};

/// How much costly work an agent may have waiting.
const LONGEST_QUEUE: Duration = Duration::from_secs(2);
const SECOND: Duration = Duration::from_secs(1);

fn too_fast(limit: &str, rate: impl Display, wait: Duration) -> Refusal {
    let detail = format!("the limit `{limit}` of {rate} is reached; slow down");
    Refusal::new(Code::RateLimited, detail).retry_after(Duration::from_secs(wait.as_secs_f64().ceil() as u64))
}

impl Gate {
    /// Counts a proposal or a cancellation. A server calls it before it even reads the body.
    pub fn admit(&self, caller: &Caller) -> Result<(), Refusal> {
        self.admit_weight(&caller.agent)?;
        let rate = self.snapshot().settings.gate.proposals_per_second;
        if self.rates.admit(&caller.agent, Counted::Proposals, rate.get(), Instant::now()) {
            return Ok(());
        }
        Err(too_fast("proposals_per_second", rate, SECOND))
    }

    /// Each step of a plan counts as a proposal. [`Gate::admit`] has counted the first.
    pub(crate) fn charge_steps(&self, agent: &str, steps: usize) {
        let rate = self.snapshot().settings.gate.proposals_per_second.get();
        self.rates.charge(agent, Counted::Proposals, steps.saturating_sub(1), rate, Instant::now());
    }

    /// Counts any other request.
    pub fn admit_poll(&self, caller: &Caller) -> Result<(), Refusal> {
        let rate = self.snapshot().settings.gate.polls_per_second;
        if self.rates.admit(&caller.agent, Counted::Polls, rate.get(), Instant::now()) {
            return Ok(());
        }
        let refusal = too_fast("polls_per_second", rate, SECOND);
        Err(Refusal {
            detail: format!("{}, and use `wait` to be told when a proposal ends", refusal.detail),
            ..refusal
        })
    }

    /// Reads a body with `parse`, and counts its bytes and values.
    pub async fn parse_from<B: AsRef<[u8]> + Send + 'static, E: Send + 'static>(
        &self,
        caller: &Caller,
        body: B,
        parse: impl FnOnce(&[u8]) -> Result<Value, E> + Send + 'static,
    ) -> Result<Result<Value, E>, Refusal> {
        let size = Weight::of_bytes(body.as_ref().len());
        if size.is_large() {
            self.admit_weight(&caller.agent)?;
        }
        self.charge(&caller.agent, size);
        let read = move || parse(body.as_ref()).map(|value| (Weight::of(&value).values, value));
        Ok(self.turns.compute(Payer::Agent(&caller.agent), size.is_large(), read).await?.map(|(values, value)| {
            self.charge(&caller.agent, Weight { bytes: 0, values });
            value
        }))
    }

    /// Writes an answer with `write`, in the agent's own turn if it is large, and then counts its bytes.
    pub async fn write_for(
        &self,
        caller: &Caller,
        is_large: bool,
        write: impl FnOnce() -> serde_json::Result<Vec<u8>> + Send + 'static,
    ) -> Result<Vec<u8>, Refusal> {
        if is_large {
            self.admit_weight(&caller.agent)?;
        }
        let answer =
            self.turns.compute(Payer::Agent(&caller.agent), is_large, write).await?.map_err(Refusal::internal)?;
        if is_large {
            self.charge(&caller.agent, Weight::of_bytes(answer.len()));
        }
        Ok(answer)
    }

    /// Refuses an agent that has yet to pay off what it sent or read.
    pub(crate) fn admit_weight(&self, agent: &str) -> Result<(), Refusal> {
        self.admit_bytes(agent)?;
        self.admit_unless_in_debt(
            agent,
            Counted::Values,
            "values_per_second",
            self.snapshot().settings.gate.values_per_second,
        )?;
        if self.turns.wait_of(agent) > LONGEST_QUEUE {
            let detail = "the limit of one processor for each agent is reached: earlier proposals are still being \
                judged; slow down, or send less in each";
            return Err(Refusal::new(Code::RateLimited, detail).retry_after(LONGEST_QUEUE));
        }
        Ok(())
    }

    pub(crate) fn admit_bytes(&self, agent: &str) -> Result<(), Refusal> {
        self.admit_unless_in_debt(
            agent,
            Counted::Bytes,
            "bytes_per_second",
            self.snapshot().settings.gate.bytes_per_second,
        )
    }

    fn admit_unless_in_debt(
        &self,
        agent: &str,
        counted: Counted,
        limit: &str,
        rate: impl Display,
    ) -> Result<(), Refusal> {
        let debt = self.rates.debt(agent, counted, Instant::now());
        if debt.is_zero() { Ok(()) } else { Err(too_fast(limit, rate, debt)) }
    }

    pub(crate) fn charge(&self, agent: &str, weight: Weight) {
        let settings = &self.snapshot().settings.gate;
        let now = Instant::now();
        self.rates.charge(agent, Counted::Bytes, weight.bytes, settings.bytes_per_second.0, now);
        self.rates.charge(agent, Counted::Values, weight.values, settings.values_per_second.get(), now);
    }
}
