//! Secrets from the environment, from any file and from Vault, and settings that cannot be written.

mod read_only;
mod vault;

use crate::support::*;

/// A site whose action `pay` sends one request with the secret `api_key`, which is not in the folder.
fn site(api: &Upstream) -> Site {
    let site = Site::new(api);
    site.allowed_without_code("pay", &egress("POST /pay", ""));
    std::fs::remove_file(site.path("secrets/api_key")).unwrap();
    site
}

/// The credential with which `pay` is sent now, if it is sent.
async fn sent(gate: &Gate, api: &Upstream) -> Option<String> {
    let before = api.count();
    let ended = gate.run("pay", json!({})).await;
    assert_eq!(api.count() > before, ended["state"] == "succeeded", "{ended:#}");
    api.seen().get(before).map(|seen| seen.header("authorization").replace("Bearer ", ""))
}

#[tokio::test]
async fn a_variable_supplies_a_credential_and_nothing_leaves_without_it() {
    let api = Upstream::ok();
    let site = site(&api);
    site.append("actiond.toml", "[secrets.api_key]\nenv = 'PAY_KEY'").write("secrets/api_key", "passed-over");
    assert_says(site.run(&["check"]).failure(), "the variable PAY_KEY is missing");
    assert_says(site.run(&["secret", "set", "api_key"]).failure(), "comes from the variable PAY_KEY");
    assert_eq!(sent(&site.serve().await, &api).await, None);

    let mut command = site.command(&["serve", "--json"]);
    command.env("PAY_KEY", "from-the-environment\n");
    assert_eq!(sent(&Gate::start(command).await, &api).await.unwrap(), "from-the-environment");
}

#[tokio::test]
async fn a_confined_executor_follows_a_mounted_file_as_it_is_swapped() {
    let (api, mount) = (Upstream::ok(), Site::empty());
    let site = site(&api);
    let swap = |version: &str| {
        mount.write(&format!("{version}/key"), version);
        std::os::unix::fs::symlink(version, mount.path("next")).unwrap();
        std::fs::rename(mount.path("next"), mount.path("..data")).unwrap();
    };
    swap("first-key");
    std::os::unix::fs::symlink("..data/key", mount.path("key")).unwrap();
    let own = site.write("secrets/api_key", "passed-over").executor("own", &site.split());
    own.append("actiond.toml", &format!("[secrets.api_key]\nfile = {:?}", mount.path("key")));
    let (gate, _executor) = (site.serve_as("gate").await, own.serve_as("executor").await);

    assert_eq!(sent(&gate, &api).await.unwrap(), "first-key");
    swap("second-key");
    assert_eq!(sent(&gate, &api).await.unwrap(), "second-key");
}

#[tokio::test]
async fn the_signing_key_cannot_be_named_as_a_credential() {
    let api = Upstream::ok();
    let site = site(&api);
    site.append("actiond.toml", "[secrets.api_key]\nfile = 'secrets/grant_key'");
    assert_says(site.run(&["check"]).failure(), "signing key");
    assert_eq!(sent(&site.serve().await, &api).await, None);
}

#[test]
fn a_table_that_cannot_be_right_is_refused_and_a_pasted_value_is_not_repeated() {
    let vault = "vault = { url = 'https://vault.example', field = 'key', ";
    for (keys, expected) in [
        ("env = 'sk_live_pasted'".to_owned(), "the name of a variable"),
        ("env = 'A'\nfile = 'b'".into(), "exactly one of"),
        (format!("{vault}path = 'stripe', token_secret = 't' }}"), "with its mount"),
        (format!("{vault}path = 'secret/stripe' }}"), "one of `token_secret` and `kubernetes_role`"),
        (format!("{vault}path = 'secret/stripe', token_secret = 'api_key' }}"), "cannot come from Vault"),
    ] {
        let site = site(&Upstream::ok());
        let report = site.append("actiond.toml", &format!("[secrets.api_key]\n{keys}")).run(&["check"]).failure();
        assert_says(&report, expected);
        assert!(!report.contains("sk_live"), "{report}");
    }
}

#[test]
fn two_users_files_never_differ_only_by_case() {
    let site = Site::new(&Upstream::ok());
    site.set("upstreams.api", "per_user = true");
    for user in ["Clerk", "clerk"] {
        Output::of(&mut site.command(&["secret", "set", "api_key", "--user", user]), user).success();
    }
    assert_eq!(site.read("secrets/api_key@%43lerk"), "Clerk\n");
    assert_eq!(site.read("secrets/api_key@clerk"), "clerk\n");
}
