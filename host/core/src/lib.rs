//! The rules of actiond, with no I/O: what a proposal is, what policy says of it, what a grant
//! signs, which requests an action may send, and how an outcome is judged. Time is an argument.

pub mod action;
pub mod address;
pub mod audit;
pub mod authority;
pub mod canary;
pub mod digest;
mod evidence;
pub mod expr;
pub mod glob;
pub mod grant;
pub mod intent;
pub mod json;
pub mod keys;
pub mod lifecycle;
pub mod login;
pub mod manifest;
pub mod outcome;
pub mod params;
pub mod parsed;
pub mod pause;
pub mod people;
pub mod percent;
pub mod policy;
pub mod proposal;
mod prune;
pub mod refusal;
pub mod room;
pub mod scope;
pub mod sent;
pub mod source;
pub mod template;
pub mod text;
pub mod units;
pub mod upstream;
mod validator;
pub mod work;
