//! `matches`. CEL's own compiles the pattern on each call, whatever that costs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::LazyLock;

use cel::common::ast::{Expr as Node, IdedExpr, LiteralValue};
use cel::common::types::{CelBool, CelString, DYN_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};
use parking_lot::RwLock;
use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::error::SyntaxError;
use super::meter::spend;
use super::tree::children_mut;

/// For a pattern that is written in the expression.
pub(super) const PRECOMPILED_MATCHES: &str = "@precompiled_matches";
/// For a pattern that comes from a value.
pub(super) const MATCHES: &str = "@matches";

/// For each byte of a pattern. Three bytes can name a class of 700 ranges.
const PARSE_STEPS: u64 = 200;
/// Folding the case of a wide class goes through every character in it.
const FOLD_STEPS: u64 = 400_000;
const COMPILE_STEPS: u64 = 5000;
/// For each character or range in a pattern, once its repetitions are written out.
const STATE_STEPS: u64 = 50;
/// How many of a pattern's states are tried on a byte in one step.
const STATES_PER_STEP: u64 = 4;

/// Holds only patterns written in the operator's files, so an agent cannot grow it.
static WRITTEN: LazyLock<RwLock<HashMap<String, Regex>>> = LazyLock::new(RwLock::default);

thread_local! {
    /// The patterns that this evaluation has compiled, each with its width.
    static COMPILED: RefCell<HashMap<String, (Regex, u64)>> = RefCell::default();
}

#[expect(clippy::expect_used, reason = "fixed declarations, which every test of this module makes")]
pub(super) fn declare(env: &mut Env) {
    let two = || vec![DYN_TYPE, DYN_TYPE];
    env.add_overload(MATCHES, MATCHES, two(), |args| apply(&args, matches_value)).expect("the name is ours");
    env.add_overload(PRECOMPILED_MATCHES, PRECOMPILED_MATCHES, two(), |args| apply(&args, matches_written))
        .expect("the name is ours");
}

pub(super) fn precompile(tree: &mut IdedExpr) -> Result<(), SyntaxError> {
    if let Node::Call(call) = &mut tree.expr
        && call.func_name == "matches"
        && call.args.len() + usize::from(call.target.is_some()) == 2
        && let Some(Node::Literal(LiteralValue::String(pattern))) = call.args.last().map(|arg| &arg.expr)
    {
        let pattern = pattern.inner();
        let regex = Regex::new(pattern).map_err(|cause| SyntaxError::Pattern { pattern: pattern.into(), cause })?;
        WRITTEN.write().insert(pattern.to_owned(), regex);
        call.func_name = PRECOMPILED_MATCHES.into();
        call.args.splice(..0, call.target.take().map(|target| *target));
    }
    children_mut(&mut tree.expr).into_iter().try_for_each(precompile)
}

/// Call it after each evaluation, so that the cost of the next does not depend on this one.
pub(super) fn forget_compiled() {
    COMPILED.with_borrow_mut(HashMap::clear);
}

type Matcher = fn(&str, &str) -> Result<bool, ExecutionError>;

fn apply<'b, 'v>(args: &[CowVal<'b, 'v>], matcher: Matcher) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let Some((text, pattern)) = args[0].downcast_ref::<CelString>().zip(args[1].downcast_ref::<CelString>()) else {
        let kinds = args.iter().map(|arg| arg.get_type().name().to_owned());
        return Err(ExecutionError::no_such_member_overload("matches", kinds.collect()));
    };
    spend((text.len() + pattern.len()) as u64 / STATES_PER_STEP);
    matcher(text, pattern).map(|found| CowVal::owned(CelBool::from(found)))
}

fn matches_written(text: &str, pattern: &str) -> Result<bool, ExecutionError> {
    let found = WRITTEN.read().get(pattern).map(|regex| regex.is_match(text));
    found.ok_or_else(|| ExecutionError::function_error("matches", "the pattern was not compiled"))
}

fn matches_value(text: &str, pattern: &str) -> Result<bool, ExecutionError> {
    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains_key(pattern) {
            compiled.insert(pattern.into(), compile(pattern)?);
        }
        let (regex, width) = &compiled[pattern];
        spend((text.len() as u64).saturating_mul(*width) / STATES_PER_STEP);
        Ok(regex.is_match(text))
    })
}

fn compile(pattern: &str) -> Result<(Regex, u64), ExecutionError> {
    let invalid = |cause: String| {
        let cause = cause.lines().last().unwrap_or_default();
        ExecutionError::function_error("matches", format!("the pattern is not a regular expression ({cause})"))
    };
    spend(pattern.len() as u64 * PARSE_STEPS + folded_classes(pattern) * FOLD_STEPS);
    let size = Size::of(&regex_syntax::parse(pattern).map_err(|cause| invalid(cause.to_string()))?);
    spend(size.states.saturating_mul(STATE_STEPS).saturating_add(COMPILE_STEPS));
    Ok((Regex::new(pattern).map_err(|cause| invalid(cause.to_string()))?, size.width))
}

/// No fewer than the wide classes whose case the parser would fold.
fn folded_classes(pattern: &str) -> u64 {
    let sets_flag =
        |group: &str| group.chars().take_while(|c| c.is_ascii_lowercase() || "RU".contains(*c)).any(|c| c == 'i');
    if !pattern.split("(?").skip(1).any(sets_flag) {
        return 0;
    }
    let is_wide = |pair: &&[u8]| match pair {
        [b'\\', letter] => b"pPxuUSWD".contains(letter),
        [b'-', end] => !end.is_ascii(),
        [b'[' | b':', b'^'] => true,
        _ => false,
    };
    pattern.as_bytes().windows(2).filter(is_wide).count() as u64
}

#[derive(Clone, Copy)]
struct Size {
    /// What has to be compiled.
    states: u64,
    /// How many states a search can be in at once.
    width: u64,
}

impl Size {
    fn of(pattern: &Hir) -> Self {
        let sum = |parts: &[Hir]| {
            parts.iter().map(Self::of).fold(Self { states: 1, width: 0 }, |sum, part| Self {
                states: sum.states.saturating_add(part.states),
                width: sum.width.saturating_add(part.width),
            })
        };
        match pattern.kind() {
            HirKind::Literal(text) => Self { states: text.0.len() as u64, width: text.0.len() as u64 },
            HirKind::Class(Class::Unicode(class)) => Self { states: class.ranges().len() as u64, width: 1 },
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => Self { states: 1, width: 1 },
            HirKind::Capture(group) => Self::of(&group.sub),
            HirKind::Repetition(repeated) => {
                let times = repeated.max.unwrap_or(repeated.min).max(1).into();
                let once = Self::of(&repeated.sub);
                Self { states: once.states.saturating_mul(times), width: once.width.saturating_mul(times) }
            }
            // Plain words are compiled into one tree, of which a search follows one branch from each start.
            HirKind::Alternation(words) if pattern.properties().is_alternation_literal() => {
                Self { width: words.iter().map(|word| Self::of(word).width).max().unwrap_or(1), ..sum(words) }
            }
            HirKind::Concat(parts) | HirKind::Alternation(parts) => sum(parts),
        }
    }
}
