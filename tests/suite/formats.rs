//! Published formats: the generated schemas, and the bytes that are hashed and signed.

use std::sync::Arc;

use actiond_core::action::Action;
use actiond_core::intent::Intent;
use actiond_core::keys::SigningKey;
use actiond_core::manifest::Manifest;
use actiond_core::source::Source;

use crate::refunds::{REFUND, refund};
use crate::support::*;

#[test]
fn committed_schemas_are_current() {
    let site = Site::empty();
    let files = std::fs::read_dir(repository().join("schema")).unwrap().map(|entry| entry.unwrap().path());
    let generated = |path: &std::path::PathBuf| {
        [".schema.json", ".openapi.json"].iter().any(|end| path.to_str().unwrap().ends_with(end))
    };
    let files: Vec<_> = files.filter(generated).collect();
    assert!(files.len() >= 5);
    for path in files {
        let name = path.file_prefix().unwrap().to_str().unwrap();
        let current = site.run(&["schema", name]).success();
        assert!(std::fs::read_to_string(&path).unwrap() == current, "{name} is stale; run schema/update");
    }
}

#[tokio::test]
async fn answers_fit_the_openapi_description() {
    let site = Site::with_refunds(&Upstream::stripe());
    let gate = site.serve().await;
    let detail = gate.run(REFUND, refund(100)).await;
    let (agent, review) = (gate.as_agent("bot", "GET /openapi.json"), gate.as_reviewer("lead", "GET /openapi.json"));
    let (agent, review) = (Answer::to(agent).await.expect(200), Answer::to(review).await.expect(200));
    for (api, schema, answer) in [
        (&agent, "ProposalView", gate.propose(REFUND, refund(7500)).await),
        (&agent, "Problem", gate.post(json!({ "action": REFUND })).await.json),
        (&review, "ProposalDetail", detail),
    ] {
        let schema = json!({ "$ref": format!("#/components/schemas/{schema}"), "components": api["components"] });
        jsonschema::validate(&schema, &answer).unwrap();
        assert!(!jsonschema::is_valid(&schema, &json!({})));
    }
}

#[test]
fn hashes_and_grants_match_their_test_vectors() {
    let vectors: Value =
        serde_json::from_slice(&std::fs::read(repository().join("schema/vectors.json")).unwrap()).unwrap();
    let text = |pointer| vectors.pointer(pointer).unwrap().as_str().unwrap();
    let intent: Intent = serde_json::from_value(vectors["intent"]["input"].clone()).unwrap();
    assert_eq!(intent.hash().to_string(), text("/intent/sha256"));

    let manifest = Manifest::parse(&Source::new("a.toml", text("/action/manifest")).unwrap()).unwrap();
    let upstreams = Source::new("actiond.toml", text("/action/upstreams")).unwrap().parse().unwrap();
    assert_eq!(Action::new(Arc::new(manifest), &upstreams).unwrap().digest.to_string(), text("/action/sha256"));

    let key = SigningKey::hmac(&hex::decode(text("/grant/key")).unwrap().try_into().unwrap());
    let grant = key.verifying_key().verify(text("/grant/token")).unwrap();
    assert_eq!(json!(grant.claims()), vectors["grant"]["claims"]);
}
