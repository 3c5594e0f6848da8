//! What is found before anything runs, and what loads as other tools write it.

use super::*;

fn site_with(rest: &str) -> Site {
    let site = Site::new(&Upstream::ok());
    let schema = "params.required = ['n']\nparams.additionalProperties = false\n\
        params.properties = { n.type = 'integer', note.type = 'string', hidden = { type = 'boolean', default = false } }\n";
    site.write("handlers/a.toml", no_code("a", &(schema.to_owned() + rest)));
    site
}

#[test]
fn check_fails_on_what_is_sure_to_fail() {
    let post = |rest: &str| egress("POST /", rest);
    for (rest, why) in [
        (post("json.a = '{{ params.nope }}'"), "nope"),
        (post("json.a = \"{{ params.n + 'x' }}\""), "does not take these types"),
        (post("json.a = \"{{ params.n.startsWith('x') }}\""), "does not take these types"),
        (post("when = 'params.n'"), "true or false"),
        (post("for_each = 'params.n'"), "list"),
        (post("json.a = '{{ responses.later[0].json }}'") + &egress("GET /", "name = 'later'"), "responses"),
        (egress("GET /", ""), "no rule writes"),
        (post("otherwise = 'No'"), "`otherwise` needs a `when`"),
        (egress("GET /", "query.page = '{{ pages.cursor }}'\npages.max = 2"), "the first page has no cursor"),
        (format!("result = 'response.body'\n{}", post("")), "body"),
        (format!("sensitive = ['nott']\n{}", post("")), "did you mean `note`"),
        (format!("sensitive = ['note']\nsummary = '{{{{ params }}}}'\n{}", post("")), "sensitive"),
    ] {
        let report = site_with(&rest).run(&["check"]).failure();
        assert!(report.contains(why) && report.contains("a.toml:"), "{rest}\n{report}");
    }
    let site = site_with(&post("json.a = '{{ params.n + 1 }}'"));
    site.run(&["check"]).success();
    assert_says(site.rule("r", "a", "allow", "when = \"params.n > 'x'\"").run(&["check"]).failure(), "policy.toml:");
}

#[test]
fn check_warns_of_what_is_likely_a_slip() {
    for (binding, warning) in
        [("params.?hidden", Some("always sent")), ("params.note", Some("is optional")), ("params.?note", None)]
    {
        let checked = site_with(&egress("PATCH /", &format!("json.a = '{{{{ {binding} }}}}'"))).run(&["check"]);
        let report = format!("{}{}", checked.stdout, checked.stderr);
        checked.success();
        assert!(warning.map_or(!report.contains("a.toml:"), |it| report.contains(it)), "{binding}: {report}");
    }
}

#[test]
fn a_name_is_suggested_only_when_it_is_near() {
    for (key, hint) in [("max_call", true), ("attachment", false)] {
        let report = site_with(&egress("POST /", &format!("{key} = 1"))).run(&["check"]).failure();
        assert_eq!(report.contains("did you mean"), hint, "{report}");
    }
}

#[tokio::test]
async fn schemas_load_as_other_tools_write_them_and_nulls_and_defaults_are_settled_at_any_depth() {
    let api = Upstream::ok();
    let schema = "params.properties.id = { type = 'integer', format = 'int64', example = 7 }\n\
        params.properties.phone = { type = 'string', format = 'phone-number', nullable = true }\n\
        params.properties.rows = { type = 'array', items.'$ref' = '#/$defs/Row' }\n\
        [params.'$defs'.Row]\ntype = 'object'\ndiscriminator.propertyName = 'kind'\n\
        properties = { kind = { type = 'string', default = 'mug' }, note.type = 'string' }\n";
    let (_site, gate) =
        serving(&api, &(schema.to_owned() + &egress("LIST /", "") + &egress("POST /", "json = '{{ params }}'"))).await;
    refused(&gate, "a", json!({ "id": "7" })).await;
    gate.run("a", json!({ "id": 7, "phone": null, "rows": [{ "note": null }] })).await;
    assert_eq!(api.lines(), ["LIST /", "POST /"]);
    assert_eq!(last_body(&api), r#"{"id":7,"phone":null,"rows":[{"kind":"mug"}]}"#);
}

#[test]
fn slips_in_commands_and_files_are_taken_or_named() {
    let site = site_with(&egress("POST /", ""));
    assert_says(site.write("x.tgz", b"\x1f\x8b").run(&["handler", "add", "x.tgz"]).failure(), "archive");
    let case = "[[case]]\nname = 'a'\naction = 'a'\nparams.n = 1\nnow = 2026-12-01T09:30:00Z\nexpect = 'escalate'";
    site.write("cases.toml", case).run(&["policy", "test", "cases.toml"]).success();
    assert_says(site.set("limits", "runs = '3'").run(&["check"]).failure(), "quotes");
}

#[test]
fn an_empty_installation_takes_a_scaffolded_action_that_has_no_code() {
    let site = Site::empty();
    site.run(&["init", "--no-stripe"]).success();
    assert!(!site.read("actiond.toml").to_lowercase().contains("stripe"));
    site.share_compile_cache();
    site.run(&["check"]).success();
    site.run(&["handler", "new", "note", "--lang", "none"]).success();
    let in_scaffold =
        |args: &[&str]| Output::of(site.command(args).env("XDG_CACHE_HOME", site.path("state")), "").success();
    assert_says(in_scaffold(&["handler", "test", "note"]), "ok ");
    assert_says(site.read("note/manifest.toml"), "builtin:request");
}
