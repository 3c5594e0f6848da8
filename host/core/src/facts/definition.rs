//! A manifest's `[facts]`: how each is found, and where it may be used.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::expr::{Expr, ExprError, Reader, Types, UNUSABLE, Vars, Wanted, is_identifier};
use crate::sensitive::SensitiveParams;
use crate::source::Fault;
use crate::template::Template;

/// A value that is taken from the answers to an action's lookups.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FactFile {
    /// What people read beside it. The default is its name.
    label: Option<String>,
    /// An expression on `lookups`, and on the facts that are written before this one.
    value: String,
    /// An expression that must be true for there to be such a fact.
    when: Option<String>,
    /// An expression on `params` and `facts` that gives the value which the action will leave.
    to: Option<String>,
    /// A template that formats it for people.
    show: Option<String>,
    /// With `false`, it is shown but is free to change, and policy does not see it.
    hold: Option<bool>,
    /// Also gives it to the agent.
    #[serde(default)]
    reveal: bool,
    /// Masks it wherever it is shown, and erases it when the proposal ends.
    #[serde(default)]
    pub(crate) sensitive: bool,
}

#[derive(Debug)]
pub struct Fact {
    pub name: String,
    pub label: String,
    /// A change to it stops the run.
    pub is_held: bool,
    pub is_revealed: bool,
    pub is_sensitive: bool,
    value: Expr,
    pub(super) when: Option<Expr>,
    pub(crate) to: Option<Expr>,
    pub(super) show: Option<Template>,
    /// What is known of its type at load.
    schema: Value,
}

/// In the order in which they are written.
#[derive(Debug, Default)]
pub struct FactList(Vec<Fact>);

/// Where an expression stands, which settles the facts that it may name.
#[derive(Clone, Copy)]
pub(crate) enum Usage {
    /// Policy, `require` and egress rules.
    Deciding,
    ForTheAgent,
    Any,
}

impl Fact {
    fn unusable_in(&self, usage: Usage) -> Option<&'static str> {
        match usage {
            Usage::Deciding if !self.is_held => {
                Some(" here: it has `hold = false`, so no approval binds it, and only an egress header may use it")
            }
            Usage::ForTheAgent if !self.is_revealed => {
                Some(" here: the agent reads this, and the fact has no `reveal = true`")
            }
            _ => None,
        }
    }
}

impl FactList {
    /// `with_lookups` is `types` and the lookups' answers.
    pub(crate) fn read(
        files: &BTreeMap<String, FactFile>,
        sensitive: &SensitiveParams,
        reader: &mut Reader,
        types: &Types,
        with_lookups: &Types,
    ) -> Result<Self, Fault> {
        let mut files: Vec<_> = files.iter().collect();
        files.sort_by_key(|(name, _)| reader.source.offset(&["facts", name]));
        let mut list = Self::default();
        for (name, file) in &files {
            let fact = read_fact(name, file, sensitive, reader, &list.add_to(with_lookups, Usage::Any))?;
            list.0.push(fact);
        }
        // The gate works these two out from what an approval binds, so they cannot read the lookups.
        let types = list.add_to(types, Usage::Any);
        for (fact, (name, file)) in list.0.iter_mut().zip(files) {
            if let Some(to) = &file.to {
                fact.to = Some(reader.expression(&["facts", name, "to"], to, &types, Wanted::Json)?);
            }
            if let Some(show) = &file.show {
                fact.show = Some(reader.sentence(&["facts", name, "show"], show, &types)?);
            }
        }
        Ok(list)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fact> {
        self.0.iter()
    }

    /// The type of `facts`.
    pub(crate) fn schema(&self, usage: Usage) -> Value {
        let schema = |fact: &Fact| fact.unusable_in(usage).map_or(fact.schema.clone(), |why| json!({ UNUSABLE: why }));
        let mut table = Types::table(self.iter().map(|fact| (fact.name.as_str(), schema(fact))));
        table["required"] = self.iter().filter(|fact| fact.when.is_none()).map(|fact| fact.name.as_str()).collect();
        table
    }

    pub(crate) fn add_to(&self, types: &Types, usage: Usage) -> Types {
        if self.0.is_empty() { types.clone() } else { types.clone().with("facts", self.schema(usage)) }
    }

    /// Those of `values` whose fact is wanted.
    pub fn pick(&self, values: &Map<String, Value>, is_wanted: impl Fn(&Fact) -> bool) -> Map<String, Value> {
        let wanted = self.iter().filter(|fact| is_wanted(fact));
        wanted.filter_map(|fact| Some((fact.name.clone(), values.get(&fact.name)?.clone()))).collect()
    }

    /// `vars` holds the lookups' answers. An error comes with its fact's name.
    pub(crate) fn evaluate(&self, vars: &mut Vars) -> Result<Map<String, Value>, (&str, ExprError)> {
        let mut values = Map::new();
        for fact in self.iter() {
            if fact.when.iter().chain([&fact.value]).any(|expr| expr.mentions("facts")) {
                vars.set_facts(&values);
            }
            let named = |error| (fact.name.as_str(), error);
            if !fact.when.as_ref().map_or(Ok(true), |when| when.holds(vars)).map_err(named)? {
                continue;
            }
            let Some(value) = fact.value.eval(vars).map_err(named)? else { continue };
            values.insert(fact.name.clone(), value);
        }
        Ok(values)
    }
}

fn read_fact(
    name: &str,
    file: &FactFile,
    sensitive: &SensitiveParams,
    reader: &mut Reader,
    types: &Types,
) -> Result<Fact, Fault> {
    let source = reader.source;
    if !is_identifier(name) {
        let why = format!("`{name}` cannot name a fact; use letters, digits and `_`, starting with a letter");
        return Err(source.fault(&["facts", name], why));
    }
    if file.reveal && file.sensitive {
        return Err(source.fault(&["facts", name, "reveal"], "a sensitive fact cannot be revealed to the agent"));
    }
    if file.show.is_some() && file.sensitive {
        return Err(source.fault(&["facts", name, "show"], "a sensitive fact is shown only as a mask; remove `show`"));
    }
    let value = reader.expression(&["facts", name, "value"], &file.value, types, Wanted::Json)?;
    if sensitive.is_read_by(&value) && !file.sensitive {
        let why = "this reads a sensitive value, so it needs `sensitive = true` too";
        return Err(source.fault(&["facts", name, "value"], why));
    }
    // A time is kept as text.
    let kinds = value.check(types).kinds.into_iter().map(|kind| kind.replace("timestamp", "string"));
    let kinds: Vec<_> = kinds.collect();
    Ok(Fact {
        name: name.into(),
        label: file.label.clone().unwrap_or_else(|| name.into()),
        is_held: file.hold.unwrap_or(true),
        is_revealed: file.reveal,
        is_sensitive: file.sensitive,
        when: file.when.as_ref().map(|when| reader.condition(&["facts", name, "when"], when, types)).transpose()?,
        schema: if kinds.is_empty() { json!({}) } else { json!({ "type": kinds }) },
        value,
        to: None,
        show: None,
    })
}
