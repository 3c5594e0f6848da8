use serde_json::json;

use super::*;
use crate::intent::Intent;
use crate::manifest::Manifest;
use crate::source::Source;
use crate::units::Timestamp;

pub(super) fn manifest(action: &str, effect: &str) -> Manifest {
    let text = format!(
        "action = '{action}'\ndescription = ''\neffect = '{effect}'\ncomponent = 'a.wasm'\nsha256 = '{}'\n\
         [params]\nrequired = ['amount']\nproperties.amount.type = 'integer'\nproperties.note.type = 'string'",
        "0".repeat(64)
    );
    Manifest::parse(&Source::new("a.toml", &text).unwrap()).unwrap()
}

pub(super) fn rule(name: &str, action: &str, when: &str, decision: &str) -> String {
    format!("[[rule]]\nname = '{name}'\naction = '{action}'\nwhen = \"{when}\"\ndecision = '{decision}'\n")
}

pub(super) fn policy(text: &str) -> Policy {
    let mut policy = Policy::default();
    policy.add(&Source::new("policy.toml", text).unwrap()).unwrap();
    policy
}

pub(super) fn payout(amount: i64) -> Intent {
    let params = json!({ "amount": amount });
    Intent { agent: "bot".into(), action: "pay.out".into(), target: "t".into(), params, ..Intent::default() }
}

fn evaluate(text: &str, effect: &str, amount: i64) -> Evaluation {
    let intent = payout(amount);
    policy(text).evaluate(&Question {
        facts: Some(&Default::default()),
        intent: &intent,
        manifest: &manifest("pay.out", effect),
        now: Timestamp(0),
        session: None,
        flags: &[],
        claims: &Default::default(),
        history: History::default(),
    })
}

fn check(text: &str) -> Result<String, String> {
    let manifest = manifest("pay.out", "irreversible");
    let groups = ["finance".to_owned()];
    let installed = Installed { manifests: vec![&manifest], approvers: vec![("lead", &groups)], ..Default::default() };
    let join = |faults: Vec<crate::source::Fault>| faults.iter().map(ToString::to_string).collect();
    policy(text).check(&installed).map(join).map_err(join)
}

#[test]
fn the_strictest_matching_rule_wins_in_any_order() {
    let mut rules = [
        rule("any", "pay.out", "true", "allow"),
        rule("large", "pay.*", "params.amount > 10", "escalate"),
        rule("larger", "pay.*", "params.amount > 20", "escalate"),
        rule("huge", "*", "params.amount > 30", "block"),
    ];
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..10 {
        rng.shuffle(&mut rules);
        let found = [10, 20, 30, 31].map(|amount| evaluate(&rules.concat(), "irreversible", amount));
        let expected = [
            (DecisionKind::Allow, 0),
            (DecisionKind::Escalate, 1),
            (DecisionKind::Escalate, 2),
            (DecisionKind::Block, 0),
        ];
        assert_eq!(found.map(|it| (it.decision.outcome, it.escalations.len())), expected);
    }
}

#[test]
fn a_rule_that_cannot_be_evaluated_blocks_and_is_named() {
    let rules = rule("any", "pay.out", "true", "allow") + &rule("noted", "pay.out", "params.note == 'x'", "allow");
    let decision = evaluate(&rules, "reversible", 1).decision;
    assert_eq!((decision.outcome, decision.rule.as_deref()), (DecisionKind::Block, Some("noted")));
}

#[test]
fn a_glob_cannot_allow_an_irreversible_action() {
    let glob = rule("any", "pay.*", "true", "allow");
    assert_eq!(evaluate(&glob, "irreversible", 1).decision.outcome, DecisionKind::Escalate);
    assert_eq!(evaluate(&glob, "reversible", 1).decision.outcome, DecisionKind::Allow);
}

#[test]
fn a_read_is_allowed_by_default_only_until_an_allow_rule_names_it() {
    let default = "[default]\ndecision = 'block'\n";
    assert_eq!(evaluate(default, "read", 9).decision.outcome, DecisionKind::Allow);
    assert_eq!(evaluate(default, "reversible", 9).decision.outcome, DecisionKind::Block);
    let narrowed = rule("small", "pay.*", "params.amount < 5", "allow") + default;
    assert_eq!(evaluate(&narrowed, "read", 9).decision.outcome, DecisionKind::Block);
}

#[test]
fn misspelt_names_are_errors_with_line_and_nearest_name() {
    let error = |text: &str| check(text).unwrap_err();
    assert!(
        error(&rule("r", "pay.otu", "true", "block"))
            .starts_with("policy.toml:3: no action matches `pay.otu`; did you mean `pay.out`?")
    );
    assert_eq!(
        error(&rule("r", "*", "params.ammount > 1", "block")),
        "policy.toml:4: `params` has no field `ammount`; did you mean `amount`?"
    );
    let escalate = rule("r", "pay.out", "true", "escalate");
    assert!(error(&format!("{escalate}approvers = ['finnace']")).contains("did you mean `finance`?"));
    assert!(error(&format!("{escalate}quorum = 2")).contains("cannot be met"));
    assert_eq!(check(&(rule("r", "later", "params.x", "block") + "if_present = true")), Ok(String::new()));
}

#[test]
fn suspect_rules_are_warnings() {
    assert!(check(&rule("r", "pay.out", "params.amount == '1'", "block")).unwrap().contains("compared with"));
    assert!(check(&rule("r", "pay.out", "params.note == 'x'", "block")).unwrap().contains("has(params.note)"));
    assert!(check(&rule("r", "pay.*", "true", "allow")).unwrap().contains("name it exactly"));
}
