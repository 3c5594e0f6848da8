//! Being let in, and the ways to a database that a gate refuses at start.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::refund_site;
use crate::refunds::{REFUND, refund};
use crate::support::split::own_address;
use crate::support::store::Postgres;
use crate::support::*;

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_password_comes_from_the_secrets_folder_and_goes_only_over_verified_tls() {
    let (postgres, site, host) = (Postgres::start(), Site::new(&Upstream::ok()), own_address());
    let identity = rcgen::generate_simple_self_signed([host.clone()]).unwrap();
    let (data, access) = (postgres.folder().join("data"), "hostssl all all 127.0.0.0/8 scram-sha-256".into());
    let key = identity.signing_key.serialize_pem();
    postgres.sql(&format!(
        "ALTER ROLE actiond PASSWORD 'hunter2'; ALTER SYSTEM SET ssl = on; ALTER SYSTEM SET listen_addresses = '{host}';
         ALTER SYSTEM SET port = 7004"
    ));
    postgres.order("stop");
    for (file, text) in [("server.crt", identity.cert.pem()), ("server.key", key), ("pg_hba.conf", access)] {
        actiond_config::files::write_atomically(&data.join(file), text.as_bytes(), 0o600).unwrap();
        std::os::unix::fs::chown(data.join(file), Some(data.metadata().unwrap().uid()), None).unwrap();
    }
    postgres.order("start");

    let url = format!("postgres://actiond@{host}:7004/actiond?sslmode=verify-full");
    for (bad, expected) in [
        (url.replace('@', ":hunter2@"), "secret set store_password"),
        (format!("{url}&password=hunter2"), "secret set store_password"),
        (format!("{url}&sslcert=client.pem"), "`sslcert` and `sslkey` are not supported"),
        (format!("{url}&colour=red"), "not a usable PostgreSQL URL"),
    ] {
        let refusal = site.on_sqlite().set("gate", &format!("store = '{bad}'")).run(&["check"]).failure();
        assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{refusal}");
    }
    assert_says(site.on_sqlite().set("gate", &format!("store = '{url}'")).run(&["serve"]).failure(), "store_ca_file");
    site.write("ca.pem", identity.cert.pem()).set("gate", "store_ca_file = 'ca.pem'");
    assert_says(site.run(&["serve"]).failure(), "secret set store_password");
    let refusal = site.write("secrets/store_password", "hunter3").run(&["serve"]).failure();
    assert!(refusal.contains("authentication failed") && !refusal.contains("hunter3"), "{refusal}");
    let gate = site.write("secrets/store_password", "hunter2\n").serve().await;
    assert_eq!(gate.post(json!({ "action": "odd" })).await.expect(403)["state"], "blocked");
    assert!(!gate.log().contains("hunter2"));

    // The URLs that providers hand out name the issuer themselves.
    site.replace("actiond.toml", "store_ca_file = 'ca.pem'", "");
    site.replace("actiond.toml", "sslmode=verify-full", "sslmode=verify-ca&sslrootcert=ca.pem");
    site.serve().await.post(json!({ "action": "odd" })).await.expect(403);
    site.write("ca.pem", rcgen::generate_simple_self_signed([host]).unwrap().cert.pem());
    assert_says(site.run(&["serve"]).failure(), "certificate");
}

/// PgBouncer in front of `postgres`, reached by a Unix socket. It is killed when dropped.
struct Pooler {
    folder: tempfile::TempDir,
    process: std::process::Child,
}

impl Pooler {
    async fn start(postgres: &Postgres, mode: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
        let settings = format!(
            "[databases]\nactiond = host={} user=actiond\n\
             [pgbouncer]\nunix_socket_dir = {}\nlisten_port = 5432\nauth_type = any\npool_mode = {mode}\n",
            postgres.folder().display(),
            folder.path().display()
        );
        std::fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
        // Like PostgreSQL, it refuses to run as root.
        let mut command = Command::new("pgbouncer");
        command.arg("pgbouncer.ini").current_dir(folder.path()).uid(postgres.folder().metadata().unwrap().uid());
        let pooler = Self { process: command.stderr(Stdio::null()).spawn().unwrap(), folder };
        eventually("PgBouncer", async || pooler.folder.path().join(".s.PGSQL.5432").exists().then_some(())).await;
        pooler
    }

    fn setting(&self) -> String {
        format!("store = 'postgres://actiond@/actiond?host={}'", self.folder.path().display())
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn pgbouncer_works_in_session_mode_and_is_refused_by_name_in_transaction_mode() {
    let (postgres, api, site) = refund_site();
    let pooler = Pooler::start(&postgres, "transaction").await;
    assert_says(site.on_sqlite().set("gate", &pooler.setting()).run(&["serve"]).failure(), "pool_mode = session");
    let pooler = Pooler::start(&postgres, "session").await;
    let gate = site.on_sqlite().set("gate", &pooler.setting()).serve().await;
    assert_eq!(gate.run(REFUND, refund(1)).await["state"], "succeeded");
    assert_eq!(api.writes().len(), 1);
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_database_clock_that_is_far_behind_is_refused_by_name_and_any_other_works() {
    let (postgres, api, site) = refund_site();
    // With the catalog last on its path, the gate finds this function in place of PostgreSQL's own.
    postgres.sql("ALTER ROLE actiond SET search_path = public, pg_catalog");
    let set_clock = |offset: &str| {
        postgres.sql(&format!(
            "CREATE OR REPLACE FUNCTION public.clock_timestamp() RETURNS timestamptz
             RETURN pg_catalog.clock_timestamp() + interval '{offset}'"
        ));
    };
    site.on_sqlite()
        .set("gate", &format!("store = 'postgres://actiond@/actiond?host={}'", postgres.folder().display()));
    set_clock("-10 minutes");
    assert_says(site.run(&["serve"]).failure(), "the database's clock is");
    for (amount, offset) in [(1, "-1 minute"), (2, "10 minutes")] {
        set_clock(offset);
        assert_eq!(site.serve().await.run(REFUND, refund(amount)).await["state"], "succeeded");
    }
    assert_eq!(api.writes().len(), 2);
}
