//! PostgreSQL: one database, any number of gates.
//!
//! Every write transaction starts by taking one advisory lock. The audit chain needs its entries in
//! one order anyway, and the state machine then holds across gates exactly as it does within one.

mod errors;
mod follow;
mod import;
mod request;
mod schema;
mod server;
mod session;

use std::sync::Arc;

use actiond_core::units::Timestamp;

pub(crate) use self::follow::follow;
pub use self::import::import_sqlite;
pub use self::server::{Password, Server};
use self::session::Session;
use crate::sql::{Connection, Database};
use crate::{Result, StoreError};

pub(crate) struct Postgres(Arc<Server>);

impl Postgres {
    /// Connects, and makes or migrates the tables.
    pub fn open(server: Arc<Server>) -> Result<Self> {
        let prepare = || schema::migrate(&mut Session::open(server.clone())?);
        prepare().map_err(|error| cannot_open(&server, error))?;
        Ok(Self(server))
    }
}

/// A connection that reads the store as it stands now, and neither makes nor migrates it.
pub(crate) fn snapshot(server: Server) -> Result<Box<dyn Connection>> {
    let server = Arc::new(server);
    let open = || -> Result<Box<dyn Connection>> {
        let mut session = Session::open(server.clone())?;
        session.lift_time_limits()?;
        session.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
        match schema::version(&mut session)? {
            0 => Err(StoreError::CannotOpen("it is empty, so no gate has used it".into())),
            _ => Ok(Box::new(session)),
        }
    };
    open().map_err(|error| cannot_open(&server, error))
}

fn cannot_open(server: &Server, error: StoreError) -> StoreError {
    let (StoreError::Unavailable(why)
    | StoreError::InDoubt(why)
    | StoreError::Corrupt(why)
    | StoreError::CannotOpen(why)) = error;
    StoreError::CannotOpen(format!("cannot open the store {server}: {why}"))
}

impl Database for Postgres {
    fn connect(&self, _writable: bool) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Session::open(self.0.clone())?))
    }

    fn now(&self) -> Timestamp {
        self.0.now()
    }
}
