//! The functions that charge the meter. Most hand their argument on as it is.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use cel::common::functions::Function;
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelString, CelUInt, DYN_TYPE, Kind};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};

use super::meter::spend;
use super::values::{BYTES_PER_STEP, VALUE_STEPS, Weight};

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) const COPY: &str = "@copy";
pub(super) const READ: &str = "@read";
pub(super) const CONVERT: &str = "@convert";
pub(super) const SIZE: &str = "@size";
pub(super) const SEARCH: &str = "@search";
pub(super) const INDEX: &str = "@index";
pub(super) const SORT: &str = "@sort";
pub(super) const RANGE: &str = "@range";
pub(super) const LOOP: &str = "@loop";
pub(super) const EQUALS: &str = "@equals";
pub(super) const DIFFERS: &str = "@differs";
pub(super) const DISTINCT: &str = "@distinct";
pub(super) const TEXT_CALL: &str = "@text_call";

/// Comparing allocates nothing, so it is this many times cheaper than copying.
const COMPARISONS_PER_COPY: u64 = 4;
/// Our own functions take and give another kind of value, so their arguments are copied on the way.
pub(super) const COPIES_PER_CONVERSION: u64 = 3;
/// `%.100f` can write 400 digits.
const FORMAT_CLAUSE_STEPS: u64 = 100;

/// Each with its number of arguments.
const FUNCTIONS: [(&str, usize, Function); 13] = [
    (COPY, 1, |args| charge(args, |value| Weight::of(value).copy)),
    (READ, 1, |args| charge(args, |value| whole(value) - VALUE_STEPS)),
    (CONVERT, 1, |args| charge(args, |value| (whole(value) - VALUE_STEPS).saturating_mul(COPIES_PER_CONVERSION))),
    (SIZE, 1, |args| charge(args, |value| text(value).len() as u64 / BYTES_PER_STEP / COMPARISONS_PER_COPY)),
    (SEARCH, 1, |args| charge(args, search_steps)),
    (SORT, 1, |args| charge(args, sort_steps)),
    (RANGE, 1, |args| charge(args, |count| natural(count).saturating_mul(2 * VALUE_STEPS))),
    (INDEX, 1, index),
    (LOOP, 2, start_loop),
    (EQUALS, 2, |args| Ok(truth(are_equal(&*args[0], &*args[1])))),
    (DIFFERS, 2, |args| Ok(truth(!are_equal(&*args[0], &*args[1])))),
    (DISTINCT, 1, distinct),
    (TEXT_CALL, 2, text_call),
];

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
pub(super) fn declare(env: &mut Env) {
    for (name, count, function) in FUNCTIONS {
        env.add_overload(name, name, (0..count).map(|_| DYN_TYPE).collect(), function).expect("the name is ours");
    }
}

fn charge<'b, 'v>(mut args: Arguments<'b, 'v>, steps: impl FnOnce(&dyn Val) -> u64) -> Outcome<'b, 'v> {
    let value = args.swap_remove(0);
    spend(steps(&*value));
    Ok(value)
}

fn whole(value: &dyn Val) -> u64 {
    Weight::of(value).whole
}

/// Empty for any other kind of value, which the function that is being priced then refuses.
fn text(value: &dyn Val) -> &str {
    value.downcast_ref::<CelString>().map_or("", |text| text.inner())
}

fn items<'b, 'v>(value: &'b (dyn Val + 'v)) -> &'b [Box<dyn Val + 'v>] {
    value.downcast_ref::<CelList>().map_or(&[], CelList::inner)
}

fn natural(value: &dyn Val) -> u64 {
    value.downcast_ref::<CelInt>().and_then(|number| u64::try_from(*number.inner()).ok()).unwrap_or(0)
}

fn truth<'b, 'v>(holds: bool) -> CowVal<'b, 'v> {
    CowVal::Borrowed(if holds { &CelBool::TRUE } else { &CelBool::FALSE })
}

fn search_steps(container: &dyn Val) -> u64 {
    if container.get_type().kind() == Kind::Map { 0 } else { whole(container) / COMPARISONS_PER_COPY }
}

fn sort_steps(list: &dyn Val) -> u64 {
    let rounds = u64::from(items(list).len().max(1).ilog2());
    whole(list).saturating_mul(COMPARISONS_PER_COPY + rounds) / COMPARISONS_PER_COPY
}

/// The interpreter's own error for a fraction holds a copy of the whole list.
fn index<'b, 'v>(args: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    if args[0].get_type().kind() == Kind::Double {
        return Err(ExecutionError::function_error("index", "an index must be a whole number"));
    }
    charge(args, |key| whole(key) - VALUE_STEPS)
}

/// Takes what a loop goes through, and the steps of its body. A map's keys are put in order, or else
/// the cost of a loop that ends early would vary from one evaluation to the next.
fn start_loop<'b, 'v>(args: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let body = natural(&*args[1]);
    let steps = |list: &dyn Val| items(list).iter().map(|item| body + Weight::of(&**item).copy).sum();
    let Some(map) = args[0].downcast_ref::<CelMap>() else { return charge(args, steps) };
    let mut keys: Vec<_> = map.inner().keys().collect();
    keys.sort_unstable();
    let keys = CelList::from(keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect::<Vec<_>>());
    spend(sort_steps(&keys));
    charge(vec![CowVal::owned(keys)], steps)
}

fn are_equal(left: &dyn Val, right: &dyn Val) -> bool {
    let weights = [Weight::of(left), Weight::of(right)];
    // Weighing goes through what is not shared, and comparing through the lighter of the two.
    let visited = weights[0].copy + weights[1].copy + weights[0].whole.min(weights[1].whole);
    spend(visited / COMPARISONS_PER_COPY);
    left.equals(right)
}

/// The interpreter's own compares every pair.
fn distinct<'b, 'v>(args: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let list = &*args[0];
    if list.get_type().kind() != Kind::List {
        return Err(ExecutionError::no_such_member_overload("distinct", vec![list.get_type().name().into()]));
    }
    spend(whole(list).saturating_mul(COPIES_PER_CONVERSION));
    let mut seen: HashMap<u64, Vec<&dyn Val>> = HashMap::new();
    let mut kept = Vec::new();
    for item in items(list) {
        let alike = seen.entry(fingerprint(&**item)).or_default();
        if !alike.iter().any(|earlier| are_equal(*earlier, &**item)) {
            alike.push(&**item);
            kept.push(item.clone());
        }
    }
    Ok(CowVal::owned(CelList::from(kept)))
}

/// The same for equal values, and in every process.
fn fingerprint(value: &dyn Val) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let number = (value.downcast_ref::<CelInt>().map(|int| *int.inner() as f64))
        .or_else(|| value.downcast_ref::<CelUInt>().map(|uint| *uint.inner() as f64))
        .or_else(|| value.downcast_ref::<CelDouble>().map(|double| *double.inner()));
    if let Some(number) = number {
        // Adding zero makes -0 into 0.
        return (number + 0.0).to_bits();
    }
    if let Some(map) = value.downcast_ref::<CelMap>() {
        let fields = map.inner().iter().map(|(key, field)| (fingerprint(key.inner()), fingerprint(&**field)));
        return fields.fold(0, |sum, field| sum.wrapping_add(hasher.hash_one(field)));
    }
    let start = hasher.hash_one((text(value), value.downcast_ref::<CelBool>().map(CelBool::inner)));
    items(value).iter().fold(start, |hash, item| hasher.hash_one((hash, fingerprint(&**item))))
}

/// Takes a list of a call's target and arguments, and the name of a function whose work or result can
/// be far larger than those.
fn text_call<'b, 'v>(args: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    // The operands are read once here, and once by the function.
    spend(whole(&*args[0]).saturating_mul(2));
    let operands = items(&*args[0]);
    let text_at = |at: usize| operands.get(at).map_or("", |operand| text(&**operand));
    let length_at = |at| text_at(at).len() as u64;
    let occurrences = |pattern| text_at(0).matches(pattern).count() as u64;
    let steps = match text(&*args[1]) {
        "replace" => occurrences(text_at(1)).saturating_mul(2 + 2 * length_at(2) / BYTES_PER_STEP),
        "split" => occurrences(text_at(1)) * 2 * VALUE_STEPS,
        "join" => (items(&*operands[0]).len() as u64).saturating_mul(2 * length_at(1) / BYTES_PER_STEP),
        "format" => occurrences("%") * FORMAT_CLAUSE_STEPS + whole(&*args[0]).saturating_mul(COPIES_PER_CONVERSION),
        // `indexOf` and `lastIndexOf` compare at every place.
        _ => length_at(0).saturating_mul(BYTES_PER_STEP + length_at(1)) / BYTES_PER_STEP / COMPARISONS_PER_COPY,
    };
    charge(args, |_| steps)
}
