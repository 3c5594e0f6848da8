//! What every list is asked with: states, and the size of a page.

use actiond_core::proposal::State;
use actiond_gate::{Code, Refusal};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;

pub(super) fn read_states(list: Option<&str>) -> Result<Vec<State>, Refusal> {
    let states: Result<_, _> = list.iter().flat_map(|list| list.split(',')).map(str::parse).collect();
    states.map_err(|why| Refusal::new(Code::InvalidRequest, why))
}

pub(super) fn page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE)
}
