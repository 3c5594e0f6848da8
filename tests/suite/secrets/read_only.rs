//! An installation that the service cannot write.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

#[tokio::test]
#[ignore = "needs root, to act as two users"]
async fn as_two_users_one_serves_the_others_read_only_settings_with_a_cache_of_its_own() {
    const USER: u32 = 54323;
    let (api, home) = (Upstream::ok(), Site::empty());
    let site = Site::new(&api);
    site.on_sqlite()
        .allowed_without_code("pay", &egress("POST /pay", ""))
        .set("gate", &format!("store = {:?}", home.path("store.db")));
    std::fs::remove_dir_all(site.path("state")).unwrap();
    let script = format!(
        "install {:?} actiond && chmod -R a+rX . && chown {USER} {:?}",
        env!("CARGO_BIN_EXE_actiond"),
        home.path("")
    );
    Output::of(Command::new("sh").args(["-c", &script]).current_dir(site.path("")), "").success();
    let as_user = |args: &[&str]| {
        let mut command = Command::new(site.path("actiond"));
        command.args(args).current_dir(site.path("")).uid(USER).gid(USER).env_clear().env("HOME", home.path(""));
        command
    };

    assert_says(Output::of(&mut as_user(&["agent", "add", "late"]), "").failure(), "--print");
    let printed = Output::of(&mut as_user(&["agent", "add", "late", "--print", "--json"]), "").success();
    let printed: Value = serde_json::from_str(&printed).unwrap();
    site.append("actiond.toml", printed["settings"].as_str().unwrap());

    let gate = Gate::start(as_user(&["serve", "--json"])).await;
    let request = gate.as_agent(printed["token"].as_str().unwrap(), "POST /v1/proposals?wait=60");
    assert_eq!(Answer::to(request.json(&json!({ "action": "pay" }))).await.expect(200)["state"], "succeeded");
    assert!(!gate.log().contains("cache is off"), "{}", gate.log());
    assert!(home.path(".cache/actiond").read_dir().unwrap().next().is_some());
}
