//! What only PostgreSQL has to get right.

use std::process::Command;
use std::sync::Arc;

use crate::postgres::Server;
use crate::sql::{Value, statement};
use crate::{Store, StoreError};

pub(crate) fn server(url: &str) -> Server {
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_root_certificates(rustls::RootCertStore::empty());
    Server::new(url, Box::new(|| Ok(None)), tls.with_no_client_auth()).unwrap()
}

pub struct Throwaway(tempfile::TempDir);

impl Throwaway {
    pub fn start() -> Self {
        let database = Self(tempfile::tempdir().unwrap());
        assert!(database.control("start"), "PostgreSQL did not start");
        database
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cluster/postgres"));
        command.arg(verb).arg(self.0.path());
        command
    }

    fn control(&self, verb: &str) -> bool {
        let output = self.command(verb).output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success()
    }

    fn sql(&self, statement: &str) {
        assert!(self.command("sql").args(["--command", statement]).output().unwrap().status.success());
    }

    async fn open(&self) -> Result<Store, StoreError> {
        Store::open_postgres(server(&format!("postgres://actiond@/actiond?host={}", self.0.path().display()))).await
    }

    /// At the same moment, so that they race to make the tables.
    pub async fn open_two(&self) -> [Arc<Store>; 2] {
        <[_; 2]>::from(tokio::join!(self.open(), self.open())).map(|store| store.unwrap().into())
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        self.control("stop");
    }
}

async fn texts(store: &Store, query: &'static str) -> Vec<String> {
    let rows = store.look_up(statement!(query)).await.unwrap();
    let mut texts: Vec<_> = rows.iter().map(|row| row.text(0).unwrap().to_owned()).collect();
    texts.sort();
    texts
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that ./tests/run installs"]
async fn both_stores_have_the_same_tables_columns_and_indexes() {
    let (sqlite, _folder) = super::store();
    let database = Throwaway::start();
    let postgres = database.open().await.unwrap();
    let ours = "SELECT t.name || '.' || c.name || ' ' || c.type || ' ' || (c.\"notnull\" OR c.pk > 0)
        FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'";
    let theirs = "SELECT table_name || '.' || column_name || ' ' || CASE WHEN data_type = 'bigint' THEN 'INTEGER'
            WHEN data_type = 'bytea' THEN 'BLOB'
            WHEN data_type = 'text' AND collation_name = 'C' THEN 'TEXT' END || ' ' || (is_nullable = 'NO')::int
        FROM information_schema.columns WHERE table_schema = 'public' 
            AND table_name NOT IN ('actiond_version', 'unsealed_audit') AND column_name <> 'taken_until'";
    let columns = texts(&sqlite, ours).await;
    assert!(columns.contains(&"audit.seq INTEGER 1".to_owned()));
    assert_eq!(columns, texts(&postgres, theirs).await);
    let ours = "SELECT name FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL";
    let theirs = "SELECT indexname FROM pg_indexes WHERE schemaname = 'public' AND indexname NOT LIKE '%pkey'";
    assert_eq!(texts(&sqlite, ours).await, texts(&postgres, theirs).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that ./tests/run installs"]
async fn a_restart_goes_unnoticed_and_a_newer_or_foreign_database_is_refused() {
    let database = Throwaway::start();
    let [store, other] = database.open_two().await;
    let run = async |store: &Store, sql: &'static str| store.execute(statement!(sql)).await;
    run(&store, "ALTER DATABASE actiond SET synchronous_commit = off").await.unwrap();
    assert_eq!(texts(&store, "SELECT 'before'").await, ["before"]);
    assert!(database.control("crash") && database.control("start"));
    assert_eq!(texts(&store, "SELECT 'after'").await, ["after"]);
    assert_eq!(run(&store, "SHOW synchronous_commit").await.unwrap()[0].0, [Value::Text("on".into())]);

    run(&other, "UPDATE actiond_version SET version = 999").await.unwrap();
    assert!(run(&store, "SELECT 1").await.unwrap_err().to_string().contains("upgrade this gate"));
    assert!(database.open().await.err().unwrap().to_string().contains("newer actiond"));
    database.sql("DROP TABLE actiond_version");
    assert!(database.open().await.err().unwrap().to_string().contains("something else"));
}
