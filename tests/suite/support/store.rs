//! A site's store, of either kind. With `ACTIOND_TEST_POSTGRES` set to the folder of a running
//! `examples/cluster/postgres`, each new site keeps its store in a schema of its own there.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rusqlite::types::Value as Cell;

use serde_json::Value;

use super::{Output, Site, repository};

const DICTIONARY: &[u8] = include_bytes!("../../../schema/dictionary.txt");

pub fn pack(text: &str) -> Vec<u8> {
    zstd::bulk::Compressor::with_dictionary(1, DICTIONARY).unwrap().compress(text.as_bytes()).unwrap()
}

/// The text of the frame that `bytes` start with.
pub fn unpack(bytes: &[u8]) -> Option<String> {
    std::io::read_to_string(zstd::Decoder::with_dictionary(bytes, DICTIONARY).ok()?.single_frame()).ok()
}

/// A server of one test's own, which it may stop or change.
pub struct Postgres(tempfile::TempDir);

fn control(verb: &str, folder: &Path) -> Command {
    let mut command = Command::new(repository().join("examples/cluster/postgres"));
    command.arg(verb).arg(folder);
    command
}

impl Postgres {
    pub fn start() -> Self {
        let server = Self(tempfile::tempdir().unwrap());
        server.order("start");
        server
    }

    /// `verb` is `start`, `stop` or `crash`.
    pub fn order(&self, verb: &str) {
        Output::of(&mut control(verb, self.folder()), "").success();
    }

    pub fn sql(&self, statements: &str) {
        Output::of(&mut control("sql", self.folder()), statements).success();
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = control("crash", self.folder()).output();
    }
}

/// Keeps every gate from writing until it is dropped.
pub enum StoreLock {
    Sqlite(rusqlite::Connection),
    Postgres(std::process::Child),
}

impl Drop for StoreLock {
    fn drop(&mut self) {
        match self {
            Self::Sqlite(connection) => drop(connection.execute_batch("ROLLBACK")),
            // Waiting closes its input, which ends its session.
            Self::Postgres(psql) => drop(psql.wait()),
        }
    }
}

impl Site {
    pub(super) fn choose_store(&self) {
        std::env::var_os("ACTIOND_TEST_POSTGRES").iter().for_each(|folder| _ = self.on_postgres(folder.as_ref()));
    }

    pub fn on_postgres(&self, folder: &Path) -> &Self {
        let schema = format!("site_{}", fastrand::u64(..));
        Output::of(&mut control("sql", folder), &format!("CREATE SCHEMA {schema} AUTHORIZATION actiond")).success();
        let url = format!("postgres://actiond@/actiond?host={}&options=-csearch_path%3D{schema}", folder.display());
        self.on_sqlite().set("gate", &format!("store = '{url}'"))
    }

    /// For tests of the SQLite file itself.
    pub fn on_sqlite(&self) -> &Self {
        let settings = self.read("actiond.toml");
        let others = settings.split_inclusive('\n').filter(|line| !line.starts_with("store = 'postgres"));
        self.write("actiond.toml", others.collect::<String>())
    }

    pub fn psql(&self) -> Option<Command> {
        let settings = self.read("actiond.toml");
        let (folder, rest) = settings.split_once("actiond?host=")?.1.split_once("&options=-csearch_path%3D")?;
        let mut psql = control("sql", &PathBuf::from(folder));
        psql.args(["--quiet", "--no-align", "--tuples-only", "--field-separator", "\x1f"]);
        psql.args(["--command", &format!("SET search_path = {}", rest.split_once('\'')?.0), "--file", "-"]);
        Some(psql)
    }

    /// Runs one statement as someone who can write the store. `?1` stands for the first parameter, and `?z1` for
    /// it compressed. Every cell comes back as plain text, and NULL is empty.
    pub fn sql(&self, statement: &str, params: &[&str]) -> Vec<Vec<String>> {
        let psql = self.psql();
        let mut parts = statement.split('?');
        let mut statement = parts.next().unwrap().to_owned();
        for part in parts {
            let (number, rest) = part.trim_start_matches('z').split_at(1);
            let param = params[number.parse::<usize>().unwrap() - 1];
            statement += &match (part.starts_with('z'), &psql) {
                (true, Some(_)) => format!("'\\x{}'{rest}", hex::encode(pack(param))),
                (true, None) => format!("x'{}'{rest}", hex::encode(pack(param))),
                (false, _) => format!("'{}'{rest}", param.replace('\'', "''")),
            };
        }
        if let Some(mut psql) = psql {
            if statement.contains(" audit") {
                // This gives the newest entries their places.
                self.run(&["audit", "checkpoint"]);
            }
            let text = |cell: &str| {
                cell.strip_prefix("\\x").and_then(|it| unpack(&hex::decode(it).ok()?)).unwrap_or(cell.into())
            };
            let rows = Output::of(&mut psql, &statement).success();
            return rows.lines().map(|row| row.split('\x1f').map(text).collect()).collect();
        }
        let store = self.store();
        // Or an edit would itself leave old text in free pages.
        store.pragma_update(None, "secure_delete", true).unwrap();
        let mut statement = store.prepare(&statement).unwrap();
        let columns = statement.column_count();
        let text = |cell| match cell {
            Cell::Text(text) => text,
            Cell::Blob(frame) => unpack(&frame).unwrap(),
            Cell::Integer(number) => number.to_string(),
            _ => String::new(),
        };
        let rows = statement.query_map([], |row| (0..columns).map(|at| row.get(at).map(text)).collect());
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// The first cell of the answer.
    pub fn sql_value(&self, query: &str, params: &[&str]) -> String {
        self.sql(query, params).remove(0).remove(0)
    }

    /// A proposal's record, without its large values.
    pub fn record(&self, id: &str) -> Value {
        let read = |table: &str| self.sql(&format!("SELECT record FROM {table} WHERE id = ?1"), &[id]).concat().pop();
        serde_json::from_str(&read("open_proposals").or_else(|| read("closed_proposals")).unwrap()).unwrap()
    }

    /// Replaces the record, and leaves the columns beside it.
    pub fn set_record(&self, id: &str, record: &Value) {
        self.sql("UPDATE open_proposals SET record = ?2 WHERE id = ?1", &[id, &record.to_string()]);
        self.sql("UPDATE closed_proposals SET record = ?z2 WHERE id = ?1", &[id, &record.to_string()]);
    }

    /// Makes a proposal open again, as `record` has it, with a deadline that has passed if it is running.
    pub fn plant(&self, record: &Value, grant_token: &str, is_spent: bool) {
        let text = |pointer: &str| record.pointer(pointer).unwrap().as_str().unwrap();
        let id = text("/id");
        let due_at = if text("/state") == "running" { "1" } else { "NULL" };
        let insert = format!(
            "INSERT INTO open_proposals (id, state, agent, action, action_digest, proposed_hash, distinct_as, not_before,
                due_at, grant_token, grant_spent, record)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?1, 1, {due_at}, nullif(?7, ''), {}, ?8)",
            u8::from(is_spent)
        );
        self.sql("DELETE FROM open_proposals WHERE id = ?1", &[id]);
        let columns = ["/id", "/state", "/intent/agent", "/intent/action", "/action/digest", "/intent_hash"].map(text);
        self.sql(&insert, &[&columns[..], &[grant_token, &record.to_string()]].concat());
    }

    /// PostgreSQL clears its own files in its own time, so there only the rows are looked at.
    pub fn has_on_disk(&self, text: &str) -> bool {
        let in_rows = |tables: &str| {
            let tables = self.sql(tables, &[]).concat();
            tables.iter().any(|table| self.sql(&format!("SELECT * FROM {table}"), &[]).concat().concat().contains(text))
        };
        if !self.path("state/actiond.db").exists() {
            return in_rows("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()");
        }
        let files =
            ["state/actiond.db", "state/actiond.db-wal"].map(|file| std::fs::read(self.path(file)).unwrap_or_default());
        let bytes = files.concat();
        let frames = (0..bytes.len()).map(|at| &bytes[at..]).filter(|rest| rest.starts_with(&[0x28, 0xb5, 0x2f, 0xfd]));
        String::from_utf8_lossy(&bytes).contains(text)
            || frames.filter_map(unpack).any(|unpacked| unpacked.contains(text))
            || in_rows("SELECT name FROM sqlite_schema WHERE type = 'table'")
    }

    pub fn lock_store(&self) -> StoreLock {
        let Some(mut psql) = self.psql() else {
            let store = self.store();
            store.execute_batch("BEGIN IMMEDIATE").unwrap();
            return StoreLock::Sqlite(store);
        };
        let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lock = "BEGIN; LOCK TABLE actiond_version; SELECT 'held';";
        writeln!(psql.stdin.as_ref().unwrap(), "{lock}").unwrap();
        let answer = BufReader::new(psql.stdout.as_mut().unwrap()).lines().next();
        assert!(answer.unwrap().unwrap().starts_with("held"));
        StoreLock::Postgres(psql)
    }
}
