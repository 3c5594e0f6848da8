//! One installation, with its agent, its people and an executor whose handler does as it likes.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::configuration::{ACTIONS, BASE_URL, Configuration, STAFF};
use super::oracle::Oracle;
use super::row_edits;
use crate::authority::{VerifiedWork, WorkVerifier};
use crate::digest::Digest;
use crate::keys::SigningKey;
use crate::lifecycle::{
    Advice, Approval, Command, Context, Edit, InMemoryRecords, Reply, Submission, apply, draft, restore,
};
use crate::lookup::{LookupWork, Reading};
use crate::outcome::{Call, ErrorCode, Failure, WriteStatus};
use crate::pause::{Pause, PauseScope};
use crate::people::{Caller, Person, Reviewer};
use crate::proposal::{Proposal, State};
use crate::scope::{Answer, LookupRun, Request};
use crate::units::{Size, Timestamp};
use crate::work::{Abilities, Lease, Run, Work};

const EXECUTOR: &str = "local";

#[derive(Clone, Default)]
struct Store {
    rows: Vec<Proposal>,
    records: InMemoryRecords,
}

pub struct World<'a> {
    pub oracle: Oracle,
    rng: Rng,
    edits_rows: bool,
    configurations: &'a [Configuration],
    configuration: &'a Configuration,
    now: Timestamp,
    /// The state of the target, which the action `watched` looks up.
    level: i64,
    key: SigningKey,
    store: Store,
    backup: Store,
    past_rows: Vec<Proposal>,
    verifier: WorkVerifier,
    /// Reports that are on their way, by proposal id. They may come late, or twice.
    reports: Vec<(String, Command)>,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, configurations: &'a [Configuration], edits_rows: bool) -> Self {
        let mut oracle = Oracle::default();
        oracle.seed = seed;
        Self {
            oracle,
            rng: Rng::with_seed(seed),
            edits_rows,
            configurations,
            configuration: &configurations[0],
            now: Timestamp(1_000_000),
            level: 0,
            key: SigningKey::hmac(&[7; 32]),
            store: Store::default(),
            backup: Store::default(),
            past_rows: Vec::new(),
            verifier: WorkVerifier::default(),
            reports: Vec::new(),
        }
    }

    pub fn step(&mut self) {
        let rows = &self.store.rows;
        let has_work = rows.iter().any(|row| !row.state.has_ended());
        if rows.is_empty() || self.rng.u8(..if has_work { 20 } else { 3 }) == 0 {
            return self.propose();
        }
        if self.rng.u8(..8) == 0 {
            self.level = self.rng.choice([0, 0, 1, 2]).unwrap();
        }
        let row = self.rng.usize(rows.len().saturating_sub(2)..rows.len());
        match self.rng.u8(..40) {
            0..9 => self.approve(row),
            9..18 => self.claim(row),
            18..24 => self.deliver_report(),
            24..27 => self.move_clock(row),
            27..29 => self.change_surroundings(),
            29..33 => {
                let command = self.other_command(row);
                self.run(row, command);
            }
            _ if self.edits_rows => {
                let Store { rows, records } = &mut self.store;
                let action = &self.configuration.actions[&rows[row].intent.action];
                row_edits::edit(&mut self.rng, &mut rows[row], action, &self.past_rows, records, self.now);
            }
            _ => self.crash(row),
        }
    }

    fn propose(&mut self) {
        let caller = Caller {
            agent: "bot".into(),
            user: None,
            user_aliases: Vec::new(),
            claims: Default::default(),
            actions: None,
            ..Caller::default()
        };
        let amount = self.rng.choice([5, 5, 20, 50, 70, 95]).unwrap();
        let submission = Submission {
            action: self.rng.choice(ACTIONS).unwrap().into(),
            params: json!({ "amount": amount }),
            ..Submission::default()
        };
        let proposal =
            draft(self.rng.u64(..).to_string(), &caller, submission, self.configuration.rules(), &self.key).unwrap();
        let submit = |reading| Command::Submit { advice: Advice::NoObjection, reading };
        let mut submitted = self.commit(proposal.clone(), submit(None));
        if let Some((_, Some(Reply::NeedsFacts(work)))) = &submitted {
            submitted = self.commit(proposal, submit(self.look_up(work)));
        }
        self.store.rows.extend(submitted.map(|(proposal, _)| proposal));
    }

    fn look_up(&self, work: &LookupWork) -> Option<Reading> {
        let action = self.configuration.actions.get(&work.intent.action);
        let run = self.verifier.verify_lookup(work, action, &self.key.verifying_key(), self.now).unwrap();
        Some(Reading { intent_hash: work.intent.hash(), at: self.now, outcome: Ok(self.read_target(run)) })
    }

    fn read_target(&self, mut run: LookupRun) -> Map<String, Value> {
        assert_eq!(run.next_request().unwrap().unwrap().method, "GET");
        run.answered(&Answer { status: 200, headers: Vec::new(), body: self.level.to_string().into() }).unwrap();
        run.facts(Size::kib(1)).unwrap()
    }

    /// Gives the command again with a reading, if it asks for one.
    fn run_with_facts(&mut self, row: usize, command: impl Fn(Option<Reading>) -> Command) {
        if let Some(Reply::NeedsFacts(work)) = self.run(row, command(None)) {
            self.run(row, command(self.look_up(&work)));
        }
    }

    /// They may have logged in under another configuration.
    fn reviewer(&mut self) -> Reviewer {
        self.configurations[0].people.reviewer(&Person::named(self.rng.choice(STAFF).unwrap())).unwrap()
    }

    fn approve(&mut self, row: usize) {
        let params = (self.rng.u8(..8) == 0).then(|| json!({ "amount": self.rng.i64(1..100) }));
        let reviewer = self.reviewer();
        if self.rng.u8(..10) == 0 {
            return self.run_with_facts(row, |reading| Command::Refresh { reviewer: reviewer.clone(), reading });
        }
        let intent_hash = self.store.rows[row].intent_hash;
        let facts_hash = self.store.rows[row].facts_hash();
        self.run_with_facts(row, |reading| {
            let edit = params.clone().map(|params| Edit { params, reading });
            let approval = Approval { intent_hash, facts_hash, note: None, edit, standing: None };
            Command::Approve { reviewer: reviewer.clone(), approval: approval.into() }
        });
    }

    fn other_command(&mut self, row: usize) -> Command {
        let grant_id = self.store.rows[row].grant.as_ref().map(|grant| grant.id.clone()).unwrap_or_default();
        match self.rng.u8(..8) {
            0 => Command::Cancel,
            1 => Command::Deny { reviewer: self.reviewer(), intent_hash: None, facts_hash: None, note: None },
            2 => {
                Command::Resolve { reviewer: self.reviewer(), state: self.rng.choice(State::ALL).unwrap(), note: None }
            }
            3 => Command::MarkIncident { reviewer: self.reviewer(), note: Some("harm".into()) },
            4 => Command::RenewLease {
                executor: EXECUTOR.into(),
                lease: Lease { proposal_id: String::new(), grant_id, facts_hold: false },
            },
            5 => Command::EndIfIneligible,
            6 => Command::AddEscalations,
            _ => Command::MeetDeadline,
        }
    }

    fn move_clock(&mut self, row: usize) {
        self.now = self.now + Duration::from_secs(self.rng.choice([1, 1, 20, 20, 20, 400, 4000]).unwrap());
        self.run(row, Command::MeetDeadline);
    }

    fn change_surroundings(&mut self) {
        self.configuration = self.rng.choice(self.configurations).unwrap();
        let pause = Pause { scope: PauseScope::Everything, by: "ann".into(), note: None, at: self.now, until: None };
        self.store.records.pause = (self.rng.u8(..8) == 0).then_some(pause);
    }

    /// An executor that has forgotten its grants trusts the ledger, so this never comes together with edits.
    fn crash(&mut self, row: usize) {
        match self.rng.u8(..8) {
            0 => self.backup = self.store.clone(),
            1 => {
                self.store = self.backup.clone();
                self.store.rows = self.backup.rows.iter().map(|row| restore(row.clone(), self.now).proposal).collect();
            }
            _ => {
                self.verifier = WorkVerifier::default();
                self.run(row, Command::LoseExecutor);
            }
        }
    }

    fn claim(&mut self, row: usize) {
        let Some(Reply::Work(work)) =
            self.run(row, Command::Claim { executor: EXECUTOR.into(), abilities: Abilities::ALL, is_at_once: false })
        else {
            return;
        };
        let run = self.attempt(row, &work);
        if self.rng.u8(..6) > 0 {
            let report = Command::Report {
                executor: EXECUTOR.into(),
                grant_id: work.lease.grant_id,
                run: run.into(),
                advice: Advice::NoObjection,
            };
            self.reports.push((work.lease.proposal_id, report));
        }
    }

    fn attempt(&mut self, row: usize, work: &Work) -> Run {
        let action = self.configuration.actions.get(&work.intent.action);
        match self.verifier.verify(work, action, &self.key.verifying_key(), self.now) {
            Ok(mut verified) => {
                if let Some(lookups) = verified.due_lookups() {
                    self.oracle.note_reading(verified.grant(), self.level);
                    if let Err(found) = verified.take_facts(self.read_target(lookups)) {
                        return Run {
                            facts: Some(found),
                            ..Run::never_started(Failure::new(ErrorCode::FactsChanged, ""))
                        };
                    }
                    let lease = Lease { facts_hold: true, ..work.lease.clone() };
                    self.run(row, Command::RenewLease { executor: EXECUTOR.into(), lease });
                }
                self.run_handler(verified)
            }
            Err(error) => {
                self.oracle.seen.insert("grant refused by the executor");
                Run::never_started(error.into())
            }
        }
    }

    fn run_handler(&mut self, work: VerifiedWork) -> Run {
        let grant = work.grant();
        let mut scope = work.scope(0);
        let mut run = Run::never_started(Failure::new(ErrorCode::Transient, "try again"));
        if self.rng.u8(..3) == 0 {
            run.ending = Ok(json!({}));
        }
        for _ in 0..self.rng.choice([0, 1, 1, 1, 1, 2]).unwrap() {
            let url = format!("{BASE_URL}{}", self.rng.choice(["/a", "/a", "/b"]).unwrap());
            let body = format!("amount={}", work.intent().params["amount"]);
            let request =
                Request { method: "POST".into(), url: url.clone(), headers: Vec::new(), body: body.clone().into() };
            let Ok(admitted) = scope.admit(&request) else {
                self.oracle.seen.insert("write stopped");
                run.ending = Err(Failure::new(ErrorCode::ScopeViolation, "out of scope"));
                break;
            };
            let status = self.rng.choice([200, 200, 402, 500]).unwrap();
            let write = scope.answered(&admitted, &Answer { status, ..Answer::default() });
            if write != WriteStatus::Refused {
                self.oracle.note_write(
                    grant,
                    format!("{} {url} {body}", admitted.key),
                    work.action().manifest.idempotent,
                );
            }
            run.write_records.extend(scope.write_record(&admitted, run.calls.len()));
            run.calls.push(Call {
                upstream: admitted.upstream,
                method: admitted.method,
                url,
                body_sha256: Digest::of(&body),
                body,
                key: admitted.key,
                status: Some(status),
                write: Some(write),
                location: None,
                answer: None,
                error: None,
                duration_ms: 0,
            });
        }
        Run { exhausted: scope.writes_are_exhausted(), ..run }
    }

    fn deliver_report(&mut self) {
        let recent = self.reports.len().saturating_sub(2)..self.reports.len();
        let Some((id, report)) = self.rng.choice(&self.reports[recent]).cloned() else { return };
        if let Some(row) = self.store.rows.iter().position(|row| row.id == id) {
            self.run(row, report);
        }
    }

    fn run(&mut self, row: usize, command: Command) -> Option<Reply> {
        let (proposal, reply) = self.commit(self.store.rows[row].clone(), command)?;
        self.store.rows[row] = proposal;
        reply
    }

    /// `None` if the gate crashed before the transition was stored.
    fn commit(&mut self, proposal: Proposal, command: Command) -> Option<(Proposal, Option<Reply>)> {
        let before = proposal.state;
        let new_id = &mut || self.rng.u64(..).to_string();
        let context = Context {
            now: self.now,
            rules: self.configuration.rules(),
            key: &self.key,
            records: &mut self.store.records,
            new_id,
        };
        let transition = apply(proposal, command.clone(), context);
        assert!(transition.is_ok(), "seed {}: {transition:?}", self.oracle.seed);
        let transition = transition.ok().filter(|_| self.rng.u8(..20) > 0)?;
        if !matches!(command, Command::Submit { .. }) {
            self.oracle.check_states(before, &transition);
        }
        self.oracle.check_grants(&command, &transition, self.configuration, &self.key.verifying_key());
        if !self.edits_rows {
            self.oracle.check_ending(&transition);
        }
        self.store.records.store(&transition);
        self.past_rows.push(transition.proposal.clone());
        Some((transition.proposal, transition.outcome.ok()))
    }
}
