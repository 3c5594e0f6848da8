//! What an approver's edit would make of a proposal. A preview and the edit itself both come through here, so
//! they cannot disagree.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use crate::action::Action;
use crate::authority::{
    Ineligible, LookupPermission, Memory, NotBlocked, RecordsError, Rules, eligibility, permission_to_look_up,
};
use crate::keys::SigningKey;
use crate::lookup::Reading;
use crate::manifest::Accepted;
use crate::params::FieldError;
use crate::proposal::{Proposal, State};
use crate::refusal::Refused;
use crate::sensitive::MASK;
use crate::units::Timestamp;

/// New parameters, with the facts for them once those have been looked up.
#[derive(Clone, Debug)]
pub struct Edit {
    pub params: Value,
    pub reading: Option<Reading>,
}

pub enum Edited {
    /// The parameters come to the same intent.
    Unchanged,
    /// Look the facts up, and ask again.
    NeedsFacts(Box<LookupPermission>),
    Changed(Box<Proposal>, Box<NotBlocked>),
}

/// The proposal's action, if the proposal can still be edited.
pub fn editable<'a>(proposal: &Proposal, rules: Rules<'a>) -> Result<&'a Arc<Action>, Refused> {
    proposal.check_stands_alone()?;
    if proposal.state != State::Pending {
        return Err(Refused::NotEditable(proposal.state));
    }
    rules.action_of(proposal).ok_or(Refused::ActionChanged)
}

/// As the edit itself, but it takes no sensitive value. The proposal has the decision that policy would give.
pub fn preview_edit(
    proposal: &Proposal,
    edit: Edit,
    rules: Rules,
    key: &SigningKey,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Result<Edited, Refused>, RecordsError> {
    // The preview's hash would say whether a guess was right.
    let sensitive = rules.action_of(proposal).map(|action| action.manifest.sensitive.mask(&mut edit.params.clone()));
    if let Some((place, _)) = sensitive.into_iter().flatten().find(|(_, value)| *value != MASK) {
        return Ok(Err(invalid_at(&place, &format!("is sensitive, so a preview takes only `{MASK}` for it"))));
    }
    let mut edited = edited(proposal, edit, rules, key, memory, now)?;
    if let Ok(Edited::Changed(proposal, policy)) = &mut edited {
        proposal.decision = policy.evaluation().decision.clone();
    }
    Ok(edited)
}

pub(super) fn edited(
    proposal: &Proposal,
    Edit { params, reading }: Edit,
    rules: Rules,
    key: &SigningKey,
    memory: &mut dyn Memory,
    now: Timestamp,
) -> Result<Result<Edited, Refused>, RecordsError> {
    let (action, accepted) = match accept(proposal, params, rules, key) {
        Ok(Some(accepted)) => accepted,
        unchanged => return Ok(unchanged.map(|_| Edited::Unchanged)),
    };
    let mut edited = proposal.clone();
    edited.apply_edit(action, accepted, key);
    if action.manifest.has_lookups() {
        let Some(found) = reading.and_then(|reading| reading.facts_for(&edited)) else {
            let permission = permission_to_look_up(&edited, rules, key, memory, now)?;
            return Ok(permission.map(|it| Edited::NeedsFacts(it.into())).map_err(refusal));
        };
        let taken = found.and_then(|found| {
            edited.take_facts(action, found, true, key);
            // Another target's facts are no earlier state of this one.
            let drift = edited.facts.as_mut().and_then(|facts| facts.drift.as_mut());
            if let Some(drift) = drift.filter(|_| edited.intent.target != proposal.intent.target) {
                drift.previous.clear();
            }
            edited.check_against_facts(action, key).map_err(Refused::InvalidParams)
        });
        if let Err(refused) = taken {
            return Ok(Err(refused));
        }
    }
    edited.describe_permits(action, key);
    Ok(eligibility(&edited, rules, key, memory, now)?.map_err(refusal).map(|policy| {
        edited.escalations = policy.evaluation().escalations.clone();
        if !edited.escalations.is_empty() {
            edited.decision = policy.evaluation().decision.clone();
        }
        Edited::Changed(edited.into(), policy.into())
    }))
}

/// `None` if the parameters come to the same intent.
fn accept<'a>(
    proposal: &Proposal,
    mut params: Value,
    rules: Rules<'a>,
    key: &SigningKey,
) -> Result<Option<(&'a Arc<Action>, Accepted)>, Refused> {
    let intent = proposal.unmasked_intent(key).unwrap_or(Cow::Borrowed(&proposal.intent));
    let action = editable(proposal, rules)?;
    if let Some(stray) = action.manifest.sensitive.unmask_edit(&mut params, &intent.params) {
        return Err(invalid_at(&stray, "had no value for the mask to stand for"));
    }
    let edit = action.manifest.accept(&proposal.id, &intent.agent, intent.user.as_deref(), params, None);
    let edit = edit.map_err(Refused::InvalidParams)?;
    Ok((edit.intent.params != intent.params || edit.intent.target != intent.target).then_some((action, edit)))
}

fn invalid_at(pointer: &str, why: &str) -> Refused {
    Refused::InvalidParams(vec![FieldError::new(&format!("params{}", pointer.replace('/', ".")), why)])
}

fn refusal(ineligible: Ineligible) -> Refused {
    match ineligible {
        Ineligible::Blocked(decision) => Refused::EditBlocked(decision.reason),
        Ineligible::ActionChanged => Refused::ActionChanged,
    }
}
