use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::FactValues;
use crate::intent::Intent;
use crate::manifest::Manifest;
use crate::policy::{DecisionKind, History, Policy, Question};
use crate::source::{Fault, Source};
use crate::units::Timestamp;

const LOOKUP: &str = "[[lookup]]\nname = 'app'\nupstream = 'api'\npath = '/apps/{{ params.app }}'\n";
const FACTS: &str = "[facts.owner]\nvalue = 'lookups.app.json.owner'\n\
    [facts.size]\nvalue = 'lookups.app.json.size'\nreveal = true\n\
    [facts.etag]\nvalue = 'lookups.app.headers.etag'\nhold = false\n\
    [facts.key]\nvalue = 'lookups.app.json.key'\nsensitive = true\n";

/// `keys` come before the tables, and `rule` continues the one egress rule.
fn manifest(keys: &str, tables: &str, rule: &str) -> Result<Manifest, Fault> {
    let text = format!(
        "action = 'a'\ndescription = ''\neffect = 'reversible'\ncomponent = 'builtin:request'\nparams.type = 'object'\n\
         {keys}\n{LOOKUP}{FACTS}{tables}\n[[egress]]\nupstream = 'api'\nmethod = 'PUT'\npath = '/a'\n{rule}"
    );
    Manifest::parse(&Source::new("a.toml", &text).unwrap())
}

fn table(value: Value) -> Map<String, Value> {
    serde_json::from_value(value).unwrap()
}

#[test]
fn a_fact_is_usable_only_where_its_reader_may_see_it_and_an_approval_binds_it() {
    let undo = |fact: &str| format!("[undo]\naction = 'a'\nparams.x = '{{{{ facts.{fact} }}}}'");
    for (keys, tables, rule, expected) in [
        ("summary = '{{ facts.size }}'", "", "", Some("there is no `facts`")),
        ("target = '{{ facts.size }}'", "", "", Some("there is no `facts`")),
        ("result = 'facts.size'", "", "", None),
        ("result = 'facts.owner'", "", "", Some("reveal = true")),
        ("result = 'facts'", "", "", Some("name each fact")),
        ("result = 'facts[params.x]'", "", "", Some("name each fact")),
        ("result = 'lookups.app.json'", "", "", Some("there is no `lookups`")),
        ("require = [{ that = 'facts.ownr == user', message = '' }]", "", "", Some("did you mean `owner`")),
        ("require = [{ that = 'has(facts.etag)', message = '' }]", "", "", Some("hold = false")),
        ("link = 'https://a.test/{{ facts.key }}'", "", "", Some("sensitive")),
        ("link = '{{ params.url }}'", "", "", Some("no agent chooses")),
        ("link = 'javascript:{{ params.app }}'", "", "", Some("no agent chooses")),
        ("", "", "headers.If-Match = '{{ facts.etag }}'", None),
        ("", "", "json.etag = '{{ facts.?etag }}'", Some("hold = false")),
        ("", "", "json.key = '{{ facts.key }}'", None),
        ("", "", "when = 'false'\notherwise = '{{ facts.owner }}'", Some("reveal = true")),
        ("", &undo("owner"), "", None),
        ("", &undo("key"), "", Some("sensitive")),
        ("", "[facts.copy]\nvalue = 'facts.key'", "", Some("needs `sensitive = true`")),
        ("", "[facts.one]\nvalue = 'facts.two'\n[facts.two]\nvalue = '1'", "", Some("has no field `two`")),
        ("", "[facts.x]\nvalue = '1'\nreveal = true\nsensitive = true", "", Some("cannot be revealed")),
        ("", "[facts.'a b']\nvalue = '1'", "", Some("cannot name a fact")),
        ("", "[[lookup]]\nname = 'b'\nupstream = 'api'\npath = '/b'\nmethod = 'POST'", "", Some("must be a read")),
        ("", "[[lookup]]\nname = 'b'\nupstream = 'api'\npath = '/b'\nmethod = 'POST'\nreads = true", "", None),
        ("", "[[lookup]]\nname = 'b'\nupstream = 'api'\npath = '/*'", "", Some("wildcards")),
        ("", "[[lookup]]\nname = 'app'\nupstream = 'api'\npath = '/b'", "", Some("an earlier lookup")),
    ] {
        let fault = manifest(keys, tables, rule).err().map(|fault| fault.message);
        let is_as_expected = match (&fault, expected) {
            (Some(fault), Some(expected)) => fault.contains(expected),
            (fault, expected) => fault.is_none() && expected.is_none(),
        };
        assert!(is_as_expected, "{keys}{tables}{rule} gave {fault:?}");
    }
}

#[test]
fn a_value_in_a_link_stays_one_part_of_it() {
    let link = |template: &str, app: &str, owner: &str| {
        let intent = Intent { params: json!({ "app": app }), ..Intent::default() };
        let manifest = manifest(&format!("link = '{template}'"), "", "").unwrap();
        manifest.link(&intent, &table(json!({ "owner": owner })), "id")
    };
    let fixed = "https://a.test/apps/{{ params.app }}";
    assert_eq!(link(fixed, "x/../?y#z", "").unwrap(), "https://a.test/apps/x%2F..%2F%3Fy%23z");
    assert_eq!(link(fixed, "..", ""), None);
    assert_eq!(link("{{ facts.owner }}", "", "https://b.test/1").unwrap(), "https://b.test/1");
    assert_eq!(link("{{ facts.owner }}", "", "javascript:alert(1)"), None);
    assert_eq!(link("{{ facts.owner }}", "", "https://a.test@b.test/"), None);
}

#[test]
fn the_hash_follows_each_held_fact_and_no_other() {
    let manifest = manifest("", "", "").unwrap();
    let hash = |facts: Value| FactValues { by_name: table(facts), salt: None }.hash(&manifest.facts);
    assert_eq!(hash(json!({ "size": 1, "etag": "a" })), hash(json!({ "size": 1, "etag": "b" })));
    assert_ne!(hash(json!({ "size": null })), hash(json!({})));
    assert_ne!(hash(json!({ "size": 9_007_199_254_740_993_u64 })), hash(json!({ "size": 9_007_199_254_740_992_u64 })));
}

fn random_policy(rng: &mut Rng) -> Policy {
    let conditions = [
        "facts.size > 1",
        "params.n > 1",
        "params.n > 1 && facts.size > 1",
        "params.n > 1 || facts.size > 1",
        "has(facts.owner)",
        "facts.?owner.orValue(0) == 0",
        "params.missing > 1",
    ];
    let mut text = format!("default.decision = '{}'\n", rng.choice(["block", "escalate"]).unwrap());
    for at in 0..rng.usize(..4) {
        let decision = rng.choice(["'allow'", "'block'", "'escalate'", "'escalate'\ntighten = true"]).unwrap();
        let when = rng.choice(conditions).unwrap();
        text += &format!("[[rule]]\nname = 'r{at}'\naction = 'a'\nwhen = '{when}'\ndecision = {decision}\n");
    }
    let mut policy = Policy::default();
    policy.add(&Source::new("policy.toml", &text).unwrap()).unwrap();
    policy
}

#[test]
fn a_block_that_comes_before_the_lookups_would_have_come_with_any_facts() {
    let manifest = Arc::new(manifest("", "", "").unwrap());
    let mut rng = Rng::with_seed(15);
    let mut early_blocks = 0;
    for _ in 0..500 {
        let policy = random_policy(&mut rng);
        let intent = Intent { action: "a".into(), params: json!({ "n": rng.u8(..4) }), ..Intent::default() };
        let ask = |facts: Option<&Map<String, Value>>| {
            let history = History::default();
            let now = Timestamp(0);
            let question = Question {
                intent: &intent,
                manifest: &manifest,
                now,
                session: None,
                flags: &[],
                claims: &Default::default(),
                history,
                facts,
            };
            policy.evaluate(&question).decision.outcome
        };
        if ask(None) != DecisionKind::Block {
            continue;
        }
        early_blocks += 1;
        for facts in [
            json!({ "size": 0 }),
            json!({ "size": 2 }),
            json!({ "size": 0, "owner": 1 }),
            json!({ "size": 2, "owner": 1 }),
        ] {
            assert_eq!(ask(Some(&table(facts))), DecisionKind::Block, "{policy:?}");
        }
    }
    assert!(early_blocks > 50);
}
