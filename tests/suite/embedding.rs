//! The gate as a library.

#[expect(dead_code, reason = "its `main` only reads the arguments")]
#[path = "../../examples/embed.rs"]
mod example;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_embedding_example_runs_what_policy_allows_and_nothing_else() {
    let api = Upstream::ok();
    let site = Site::new(&api);
    site.allowed_without_code("post", &egress("POST /{{ params.path }}", ""));
    site.rule("closed", "post", "block", "when = \"params.path == 'closed'\"");
    let settings = site.path("actiond.toml");
    assert_says(example::propose(&settings, "bot", "post", r#"{"path": "closed"}"#).await.unwrap(), "Blocked");
    assert_says(example::propose(&settings, "bot", "post", r#"{"path": "open"}"#).await.unwrap(), "Done");
    assert_eq!(api.lines(), ["POST /open"]);
}
