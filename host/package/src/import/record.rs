//! What the last import wrote, by which the next tells the operator's edits from the description's changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use actiond_config::files;
use actiond_core::source::Fault;
use actiond_core::units::Size;
use serde::{Deserialize, Serialize};

use crate::error::{Result, cannot};
use crate::project;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    /// By action.
    pub actions: BTreeMap<String, Imported>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Imported {
    /// Before any edit.
    pub manifest: String,
    /// From `--set`.
    pub fixed: BTreeMap<String, String>,
    /// It had to be named exactly, and was.
    #[serde(default)]
    pub was_named: bool,
}

fn path(handlers: &Path, name: &str) -> PathBuf {
    handlers.join(".imported").join(format!("{name}.json"))
}

impl Record {
    pub fn read(handlers: &Path, name: &str) -> Result<Self> {
        let path = path(handlers, name);
        if !path.exists() {
            return Ok(Self::default());
        }
        let bytes = files::read_bytes(&path, Size::mib(1024)).map_err(cannot("read", &path))?;
        let damaged =
            |why| Fault::in_file(path.display(), format!("this is damaged ({why}); restore it, or delete it"));
        Ok(serde_json::from_slice(&bytes).map_err(damaged)?)
    }

    pub fn write(&self, handlers: &Path, name: &str) -> Result<()> {
        project::write(&path(handlers, name), format!("{:#}\n", serde_json::json!(self)).as_bytes())
    }
}
