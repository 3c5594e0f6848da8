//! The files of a description, and the references between them. Nothing outside its folder is read.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use actiond_config::files;
use actiond_core::source::Fault;
use actiond_core::text::excerpt;
use actiond_core::units::Size;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::error::{ImportError, Skip};
use super::yaml;

pub const LARGEST_DESCRIPTION: Size = Size::mib(64);
const MOST_FILES: usize = 20_000;
const MOST_HOPS: usize = 32;

/// The first file is the root.
pub struct Documents {
    files: Vec<File>,
}

struct File {
    value: Value,
    /// For each file name in its references, that file's number or why it was not read.
    links: HashMap<String, Result<usize, String>>,
}

/// A value, with the file that its references start from.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub value: &'a Value,
    file: usize,
    documents: &'a Documents,
}

impl Documents {
    /// A description with no folder, whose references can only point inside it.
    pub fn of_bytes(name: &str, bytes: &[u8]) -> Result<Self, ImportError> {
        Ok(Self::of_value(parse(name, bytes)?))
    }

    pub(super) fn of_value(value: Value) -> Self {
        Self { files: vec![File { value, links: HashMap::new() }] }
    }

    /// `path` is a file, or a folder that holds one root file.
    pub fn read(path: &Path) -> Result<Self, ImportError> {
        let root = if path.is_dir() { root_in(path)? } else { path.to_owned() };
        let value = parse(&root.display().to_string(), &read_bytes(&root)?)?;
        let folder = files::folder_of(&root).canonicalize().map_err(|why| Fault::in_file(root.display(), why))?;
        let root = folder.join(root.file_name().unwrap_or_default());
        let numbers = HashMap::from([(root.clone(), Ok(0))]);
        let mut loader = Loader { folder, paths: vec![root], numbers, documents: Self::of_value(value), bytes: 0 };
        loader.follow_links()?;
        Ok(loader.documents)
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node { value: &self.files[0].value, file: 0, documents: self }
    }
}

struct Loader {
    folder: PathBuf,
    /// Of each of the documents' files.
    paths: Vec<PathBuf>,
    numbers: HashMap<PathBuf, Result<usize, String>>,
    documents: Documents,
    bytes: usize,
}

impl Loader {
    fn follow_links(&mut self) -> Result<(), ImportError> {
        let mut next = 0;
        while next < self.paths.len() {
            for name in linked_names(&self.documents.files[next].value) {
                let number = self.locate(next, &name).and_then(|path| self.load(path));
                self.documents.files[next].links.insert(name, number);
                if self.bytes > LARGEST_DESCRIPTION.0 || self.paths.len() > MOST_FILES {
                    return Err(ImportError::TooLarge(LARGEST_DESCRIPTION));
                }
            }
            next += 1;
        }
        Ok(())
    }

    fn locate(&self, from: usize, name: &str) -> Result<PathBuf, String> {
        if name.contains(':') || name.starts_with("//") {
            return Err("is a URL, and nothing is fetched".into());
        }
        let outside = || "is outside the description's folder".to_owned();
        let mut path = files::folder_of(&self.paths[from]).to_owned();
        for step in Path::new(&*percent_decode_str(name).decode_utf8_lossy()).components() {
            match step {
                Component::ParentDir => _ = path.pop(),
                step => path.push(step),
            }
        }
        // It is checked before the disk is asked, and again once links are followed.
        if !path.starts_with(&self.folder) {
            return Err(outside());
        }
        let path = path.canonicalize().map_err(|why| format!("cannot be read: {why}"))?;
        if !path.starts_with(&self.folder) {
            return Err(outside());
        }
        // The folder may be an installation's, and hold its secrets too.
        if !has_description_ending(&path) {
            return Err("is not a .json, .yaml or .yml file".into());
        }
        Ok(path)
    }

    fn load(&mut self, path: PathBuf) -> Result<usize, String> {
        if let Some(known) = self.numbers.get(&path) {
            return known.clone();
        }
        let value = read_bytes(&path).and_then(|bytes| {
            self.bytes += bytes.len();
            parse(&path.display().to_string(), &bytes)
        });
        let number = value.map_err(|fault| format!("cannot be read: {fault}")).map(|value| {
            self.documents.files.push(File { value, links: HashMap::new() });
            self.paths.push(path.clone());
            self.paths.len() - 1
        });
        self.numbers.insert(path, number.clone());
        number
    }
}

fn has_description_ending(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["json", "yaml", "yml"].iter().any(|it| ending.eq_ignore_ascii_case(it)))
}

fn root_in(folder: &Path) -> Result<PathBuf, ImportError> {
    let entries = std::fs::read_dir(folder).map_err(|why| Fault::in_file(folder.display(), why))?;
    let is_root = |path: &PathBuf| {
        let value = read_bytes(path).and_then(|bytes| parse("", &bytes)).unwrap_or_default();
        value.get("openapi").or(value.get("swagger")).is_some()
    };
    let files = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let mut roots: Vec<_> = files.map(|it| it.path()).filter(|it| has_description_ending(it)).filter(is_root).collect();
    roots.sort();
    match &roots[..] {
        [] => Err(ImportError::NotADescription(format!("each file in {}", folder.display()))),
        [root] => Ok(root.clone()),
        several => {
            let names: Vec<_> = several.iter().filter_map(|path| path.file_name()?.to_str()).collect();
            Err(ImportError::SeveralRoots(folder.into(), names.join(", ")))
        }
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, Fault> {
    files::read_bytes(path, LARGEST_DESCRIPTION).map_err(|why| Fault::in_file(path.display(), why))
}

fn parse(name: &str, bytes: &[u8]) -> Result<Value, Fault> {
    let text = files::decode(bytes).ok_or_else(|| Fault::in_file(name, "this is not UTF-8 text; save it as UTF-8"))?;
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(&text).map_err(|why| Fault::in_file(name, format!("this is not JSON: {why}")));
    }
    yaml::parse(&text).map_err(|why| Fault::in_file(name, format!("this is neither JSON nor YAML: {why}")))
}

/// The other files that a document refers to, each once.
fn linked_names(document: &Value) -> Vec<String> {
    let mut names = Vec::new();
    let mut open = vec![document];
    while let Some(value) = open.pop() {
        match value {
            Value::Array(items) => open.extend(items),
            Value::Object(keys) => open.extend(keys.values()),
            _ => {}
        }
        names.extend(value["$ref"].as_str().map(|it| split(it).0).filter(|name| !name.is_empty()));
    }
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(String::from).collect()
}

fn split(reference: &str) -> (&str, &str) {
    reference.split_once('#').unwrap_or((reference, ""))
}

impl<'a> Node<'a> {
    /// A key that is missing gives `null`.
    pub fn get(self, key: &str) -> Self {
        Self { value: &self.value[key], ..self }
    }

    pub fn has(self, key: &str) -> bool {
        !self.value[key].is_null()
    }

    pub fn text(self, key: &str) -> Option<&'a str> {
        self.value[key].as_str()
    }

    pub fn is_set(self, key: &str) -> bool {
        self.value[key] == true
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.value.as_array().into_iter().flatten().map(move |value| Self { value, ..self })
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.as_object().into_iter().flatten().map(move |(key, value)| (key.as_str(), Self { value, ..self }))
    }

    /// It tells two nodes apart although their values are equal.
    pub fn identity(self) -> usize {
        std::ptr::from_ref(self.value).addr()
    }

    /// What its own `$ref` points at, if it has one.
    pub fn referent(self) -> Result<Option<Self>, Skip> {
        let Some(reference) = self.text("$ref") else { return Ok(None) };
        let broken = |why: &str| Skip::Reference { reference: excerpt(reference, 200).into(), why: why.into() };
        let (name, pointer) = split(reference);
        let file = match self.documents.files[self.file].links.get(name) {
            _ if name.is_empty() => self.file,
            Some(link) => *link.as_ref().map_err(|why| broken(why))?,
            None => return Err(broken("is in another file, and only a description in a folder can have those")),
        };
        let value = self.documents.files[file].value.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        Ok(Some(Self { value: value.ok_or_else(|| broken("points at nothing"))?, file, ..self }))
    }

    /// The end of its chain of references.
    pub fn resolved(self) -> Result<Self, Skip> {
        let mut node = self;
        for _ in 0..MOST_HOPS {
            match node.referent()? {
                Some(next) => node = next,
                None => return Ok(node),
            }
        }
        let reference = excerpt(self.text("$ref").unwrap_or_default(), 200).into();
        Err(Skip::Reference { reference, why: "leads round in a circle".into() })
    }
}
