//! A secret's text, however it was saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use actiond_config::files;
use secrecy::SecretString;

use crate::error::Problem;

const LARGEST_SECRET: u64 = 64 << 10;

/// Without any byte order mark and surrounding white space. `set_as` is what `actiond secret set` takes to write it.
pub(crate) fn read(opened: io::Result<impl Read>, set_as: Option<String>) -> Result<SecretString, Problem> {
    // With room for most secrets, one read takes them whole.
    let mut bytes = Vec::with_capacity(512);
    match opened.and_then(|file| file.take(LARGEST_SECRET + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Problem::Missing(set_as)),
        Err(error) => return Err(Problem::Unreadable(error)),
        Ok(size) if size as u64 > LARGEST_SECRET => {
            return Err(Problem::Unreadable(io::ErrorKind::FileTooLarge.into()));
        }
        Ok(_) => {}
    }
    match files::decode(&bytes).ok_or(Problem::NotText)?.trim() {
        "" => Err(Problem::Empty(set_as)),
        text => Ok(text.into()),
    }
}

pub(crate) fn of_file(path: &Path) -> Result<SecretString, Problem> {
    read(File::open(path), None)
}

pub(crate) fn of_variable(name: &str) -> Result<SecretString, Problem> {
    let value = std::env::var_os(name).ok_or(Problem::Missing(None))?;
    read(Ok(value.as_encoded_bytes()), None)
}
