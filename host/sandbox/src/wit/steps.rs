//! How `builtin:request` asks for its next request.

use wasmtime::component::{HasSelf, Linker};

use self::actiond::builtin::steps;
use crate::egress::{Request, Step};
use crate::guest::Guest;
use crate::limits::Halt;

wasmtime::component::bindgen!({
    path: "../../handlers-wasm/components/request/wit",
    world: "builtin",
    imports: { default: trappable },
});

pub(super) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    Builtin::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

impl steps::Host for Guest {
    fn next(&mut self) -> wasmtime::Result<steps::Step> {
        Ok(match self.outbound.next_step() {
            Step::Send(Request { method, url, headers, body }) => {
                steps::Step::Send(steps::Request { method, url, headers, body: body.into() })
            }
            Step::Refused(reason) => steps::Step::Refused(reason),
            Step::Done => steps::Step::Done,
            Step::Stop => return Err(Halt::Stopped.into()),
        })
    }
}
