//! The little that the store needs of a database.

use actiond_core::units::Timestamp;

use crate::{Result, corrupt};

pub(crate) trait Database: Send + Sync {
    fn connect(&self, writable: bool) -> Result<Box<dyn Connection>>;

    /// Drops any copies that it still keeps of data which has been overwritten.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

/// Statements number their parameters `?1`, `?2` and so on, and hold no other question mark.
pub(crate) trait Connection: Send {
    /// Starts a transaction that excludes every other writer, and returns the database's time.
    fn begin(&mut self) -> Result<Timestamp>;

    /// What runs from here on can be undone alone.
    fn start_change(&mut self) -> Result<()>;

    /// If it fails, the change is yet to be undone.
    fn keep_change(&mut self) -> Result<()>;

    /// If it fails, the whole transaction is lost.
    fn undo_change(&mut self) -> Result<()>;

    /// With `wakes_others`, any other gate is told to look at what has changed.
    fn commit(&mut self, wakes_others: bool) -> Result<()>;

    /// Returns how many rows changed.
    fn execute(&mut self, statement: &str, params: &[Param]) -> Result<usize>;

    /// Like `execute`, but it may be held back to share a round trip with a later statement, which
    /// then fails if this one does.
    fn defer(&mut self, statement: &str, params: &[Param]) -> Result<()> {
        self.execute(statement, params).map(drop)
    }

    fn query(&mut self, statement: &str, params: &[Param]) -> Result<Vec<Row>>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Param<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Param::from($value)),*] };
}
pub(crate) use params;

macro_rules! param_from {
    ($($kind:ty => |$value:ident| $param:expr;)*) => {$(
        impl<'a> From<$kind> for Param<'a> {
            fn from($value: $kind) -> Self {
                $param
            }
        }
    )*};
}
param_from! {
    i64 => |number| Self::Int(Some(number));
    usize => |count| Self::Int(Some(count.try_into().unwrap_or(i64::MAX)));
    Timestamp => |time| Self::Int(Some(time.0));
    Option<Timestamp> => |time| Self::Int(time.map(|time| time.0));
    &'a str => |text| Self::Text(Some(text));
    &'a String => |text| Self::Text(Some(text));
    Option<&'a str> => |text| Self::Text(text);
}

#[derive(Debug, PartialEq)]
pub(crate) enum Cell {
    Null,
    Int(i64),
    Text(String),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Row(pub Vec<Cell>);

impl Row {
    pub fn int(&self, column: usize) -> Result<i64> {
        self.optional_int(column).ok_or_else(|| corrupt(format_args!("column {column} is not a number")))
    }

    pub fn optional_int(&self, column: usize) -> Option<i64> {
        if let Some(Cell::Int(number)) = self.0.get(column) { Some(*number) } else { None }
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        self.optional_text(column).ok_or_else(|| corrupt(format_args!("column {column} is not text")))
    }

    pub fn optional_text(&self, column: usize) -> Option<&str> {
        if let Some(Cell::Text(text)) = self.0.get(column) { Some(text) } else { None }
    }
}
