//! `builtin:request`: sends the requests that the host fills in from the manifest, one after another.
//! The host makes the result, from the answers that it saw.

use actiond_sdk::{Call, Failure, Request, Response, Result};
use serde::de::IgnoredAny;

use self::actiond::builtin::steps::{self, Step};

wit_bindgen::generate!({ path: "wit", world: "builtin" });
actiond_sdk::handler!(send_all);

fn send_all(_call: &Call, _params: IgnoredAny) -> Result<()> {
    let mut last: Option<Response> = None;
    loop {
        match steps::next() {
            Step::Send(request) => last = Some(send(request)?),
            Step::Refused(reason) => {
                return Err(last.map_or_else(|| Failure::Rejected(reason.clone()), |last| last.failure(&reason)));
            }
            Step::Done => return Ok(()),
        }
    }
}

fn send(filled: steps::Request) -> Result<Response> {
    let mut request = Request::new(&filled.method, &filled.url).body(filled.body);
    for (name, value) in &filled.headers {
        request = request.header(name, value);
    }
    request.send()
}
