//! Parameters such as passwords. An intent holds a mask in place of each, and a salted hash of them all.
//! The values are kept encrypted beside it, and only until the proposal ends.

use std::collections::BTreeMap;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::binary;
use crate::digest::Digest;
use crate::expr::{Expr, ParamPath};
use crate::intent::Intent;
use crate::keys::SigningKey;

pub const MASK: &str = "[sensitive]";

/// Which of an action's parameters are sensitive.
#[derive(Clone, Debug, Default)]
pub struct SensitiveParams {
    paths: Vec<ParamPath>,
    /// The names of its sensitive facts, which no expression may publish either.
    pub(crate) facts: Vec<String>,
}

/// The values of an intent's sensitive parameters.
#[derive(Clone, Serialize, Deserialize)]
pub struct SensitiveValues {
    /// It is as secret as the values, so that no hash that is made with it lets anyone test a guess.
    pub(crate) salt: Digest,
    /// By JSON pointer into the parameters.
    values: BTreeMap<String, Value>,
}

impl std::fmt::Debug for SensitiveValues {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(MASK)
    }
}

impl SensitiveParams {
    pub(crate) fn new(paths: Vec<ParamPath>) -> Self {
        Self { paths, facts: Vec::new() }
    }

    /// All that any of these name.
    pub(crate) fn union<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let paths: std::collections::BTreeSet<_> = all.flat_map(|params| &params.paths).collect();
        Self::new(paths.into_iter().cloned().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.facts.is_empty()
    }

    /// As a manifest writes them.
    pub fn names(&self) -> Vec<String> {
        self.paths.iter().map(|path| path.join(".")).collect()
    }

    /// Whether the value at `path` is sensitive, is inside one that is, or holds one.
    pub fn touches(&self, path: &[impl AsRef<str>]) -> bool {
        self.paths.iter().any(|sensitive| sensitive.iter().zip(path).all(|(own, other)| own == other.as_ref()))
    }

    pub(crate) fn is_read_by(&self, expr: &Expr) -> bool {
        (!self.paths.is_empty() && expr.param_paths().iter().any(|path| self.touches(path)))
            || self.facts.iter().any(|name| expr.may_read("facts", name))
    }

    /// Puts the mask in place of each value, and returns the values.
    pub(crate) fn mask(&self, params: &mut Value) -> BTreeMap<String, Value> {
        let mut values = BTreeMap::new();
        for path in &self.paths {
            each_at(params, path, "", &mut |pointer, value| {
                values.insert(pointer, std::mem::replace(value, MASK.into()));
            });
        }
        values
    }

    /// Masks the intent, and gives its values as they are stored. `None` if it has none.
    pub(crate) fn conceal(&self, intent: &mut Intent, key: &SigningKey) -> Option<Concealed> {
        let values = self.mask(&mut intent.params);
        if values.is_empty() {
            return None;
        }
        // The same intent gets the same salt, so that a repeat is still recognised by its hash.
        let secret = key.sealing_keys()[0];
        let values = SensitiveValues::salted(values, intent, secret);
        intent.sensitive_hash = Some(values.hash());
        Some(Concealed { sealed: values.seal(secret).unwrap_or_default(), values })
    }

    /// In an edit, a mask stands for the value that it hides. Returns the place of a mask that hides none.
    pub(crate) fn unmask_edit(&self, edit: &mut Value, earlier: &Value) -> Option<String> {
        let mut stray = None;
        for path in &self.paths {
            each_at(edit, path, "", &mut |pointer, value| match earlier.pointer(&pointer) {
                _ if *value != MASK => {}
                Some(hidden) => *value = hidden.clone(),
                None => stray = Some(pointer),
            });
        }
        stray
    }
}

pub(crate) struct Concealed {
    pub sealed: String,
    pub values: SensitiveValues,
}

/// Calls `visit` with each value that `path` leads to, and its pointer.
pub(crate) fn each_at(value: &mut Value, path: &[String], pointer: &str, visit: &mut dyn FnMut(String, &mut Value)) {
    match (path, value) {
        ([], value) => visit(pointer.into(), value),
        (_, Value::Array(items)) => {
            for (at, item) in items.iter_mut().enumerate() {
                each_at(item, path, &format!("{pointer}/{at}"), visit);
            }
        }
        ([name, rest @ ..], value) => {
            if let Some(field) = value.get_mut(name) {
                each_at(field, rest, &format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")), visit);
            }
        }
    }
}

impl SensitiveValues {
    /// `intent` is masked, and has no `sensitive_hash` yet.
    fn salted(values: BTreeMap<String, Value>, intent: &Intent, secret: Digest) -> Self {
        Self { salt: Digest::of_json(&("actiond.salt.1", secret, intent, &values)), values }
    }

    /// The hashes that `intent` would have had while each of the other keys signed.
    pub fn intent_hashes_under_other_keys(&self, intent: &Intent, key: &SigningKey) -> Vec<Digest> {
        let unsalted = Intent { sensitive_hash: None, ..intent.clone() };
        let hash_under = |secret| {
            let sensitive_hash = Some(Self::salted(self.values.clone(), &unsalted, secret).hash());
            Intent { sensitive_hash, ..unsalted.clone() }.hash()
        };
        key.sealing_keys().into_iter().skip(1).map(hash_under).collect()
    }

    pub(crate) fn hash(&self) -> Digest {
        Digest::of_json(&("actiond.sensitive.1", self))
    }

    /// The intent with these values in place of its masks.
    pub(crate) fn unmask(&self, intent: &Intent) -> Intent {
        let mut intent = intent.clone();
        for (pointer, value) in &self.values {
            if let Some(mask) = intent.params.pointer_mut(pointer) {
                *mask = value.clone();
            }
        }
        intent
    }

    /// Each value under its name, such as `users.0.password`.
    pub fn by_name(&self) -> BTreeMap<String, Value> {
        let name = |pointer: &str| pointer[1..].replace('/', ".").replace("~1", "/").replace("~0", "~");
        self.values.iter().map(|(pointer, value)| (name(pointer), value.clone())).collect()
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.values.values()
    }

    fn seal(&self, secret: Digest) -> Option<String> {
        let mut bytes = serde_json::to_vec(self).ok()?;
        let (key, nonce) = cipher(secret, self.hash())?;
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut bytes).ok()?;
        Some(binary::to_base64(&bytes))
    }

    /// `None` unless one of the keys sealed it, for an intent with this hash.
    pub(crate) fn open(sealed: &str, hash: Digest, key: &SigningKey) -> Option<Self> {
        let sealed = binary::from_base64(sealed)?;
        let open = |secret| {
            let (key, nonce) = cipher(secret, hash)?;
            serde_json::from_slice::<Self>(key.open_in_place(nonce, Aad::empty(), &mut sealed.clone()).ok()?).ok()
        };
        key.sealing_keys().into_iter().find_map(open).filter(|values| values.hash() == hash)
    }
}

/// The nonce comes from the hash of what is sealed, so no two different texts share one.
fn cipher(secret: Digest, hash: Digest) -> Option<(LessSafeKey, Nonce)> {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, secret.bytes()).ok()?);
    Some((key, Nonce::try_assume_unique_for_key(&hash.bytes()[..NONCE_LEN]).ok()?))
}
